"""From a model's scores and the grammar's choices to the best legal moves of each hypothesis."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from chap.decode.decoders import Candidate, Hypothesis
from chap.decode.step import Scores
from chap.errors import ModelError
from chap.linearize import NO_POINTER, Choices, Grammar, Move, TokenSet

_ROWS = 48  # of the whole vocabulary at a time; larger tables come with page faults
_BLOCK = 128
Options = list[tuple[float, Move]]
"""One hypothesis's moves, best first, each with what it adds to the score."""


class Ranker:
    """Keeps up to `fanout` moves of a hypothesis, none more than `reach` behind its best."""

    def __init__(self, grammar: Grammar, fanout: int, reach: float) -> None:
        self.grammar, self.fanout, self.reach = grammar, fanout, reach
        self._biases: dict[tuple[TokenSet, int], Tensor | None] = {}

    def rank(self, live: Sequence[Hypothesis], scores: Scores) -> list[list[Candidate]]:
        """Most moves are brackets, roles and senses. Where a glance shows that, no sub-word is scored."""
        choices = [self.grammar.choices(hypothesis.prefix) for hypothesis in live]
        pointers = None if scores.pointers is None else scores.pointers.cpu().numpy()
        found: list[Options] = [[] for _ in live]
        rows = list(range(len(live)))
        if scores.glance is not None:
            bounds = scores.glance[:, 0].tolist()
            hopeful = [row for row in rows if bounds[row] < 0]
            for row, own in self._best(scores.glance[hopeful, 1:], hopeful, choices, pointers):
                found[row] = own if own and self._floor(own) > bounds[row] else []
            rows = [row for row in rows if not found[row]]
        for part in (rows[start : start + _ROWS] for start in range(0, len(rows), _ROWS)):
            for row, own in self._best(scores.tokens(part), part, choices, pointers):
                found[row] = own
        return [
            [Candidate(hypothesis.score + gain, row, move, hypothesis.prefix) for gain, move in own]
            for row, (hypothesis, own) in enumerate(zip(live, found, strict=True))
        ]

    def _floor(self, options: Options) -> float:
        """What a further move would have to score, to be kept."""
        return max(options[0][0] - self.reach, options[-1][0] if len(options) == self.fanout else -np.inf)

    def _best(
        self, table: Tensor, rows: list[int], choices: list[Choices], pointers: NDArray[np.float32] | None
    ) -> list[tuple[int, Options]]:
        """The options of some rows, among the last ids of the vocabulary, which the table scores."""
        first = len(self.grammar.vocabulary) - table.shape[1]
        sets: defaultdict[tuple[TokenSet, int], list[int]] = defaultdict(list)
        singles: list[int] = []
        for line, row in enumerate(rows):
            for key in choices[row].sets:
                sets[key].append(line)
            for token, pointer in choices[row].moves:
                if token >= first:
                    singles += line, token - first, pointer

        # Every move worth a look is a column (line, token, pointer), so that one transfer brings them all.
        columns = [torch.from_numpy(np.array(singles, np.int64).reshape(-1, 3).T).to(table.device)]
        gains = [table[columns[0][0], columns[0][1]]]
        for (tokens, pointer), members in sets.items():
            if (bias := self._bias(tokens, first, table)) is not None:
                lines = torch.tensor(members, device=table.device)
                best, ids = _top(table.index_select(0, lines).add_(bias), self.fanout)
                parts = torch.broadcast_tensors(lines[:, None], ids, ids.new_full((), pointer))
                columns.append(torch.stack(parts).flatten(1))
                gains.append(best.flatten())
        moves, gain = torch.cat(columns, dim=1).cpu().numpy(), torch.cat(gains).cpu().numpy()
        if pointers is not None:
            gain += np.where(
                moves[2] == NO_POINTER, 0, pointers[np.array(rows, np.int64)[moves[0]], moves[2]]
            )
        if np.isnan(gain).any():
            raise ModelError("the model's scores are not numbers: its weights are damaged, or have diverged")

        highest = np.full(len(rows), -np.inf, np.float32)
        np.maximum.at(highest, moves[0], gain)
        kept = ((gain >= highest[moves[0]] - self.reach) & (gain > -np.inf)).nonzero()[0]
        kept = kept[np.argsort(-gain[kept], kind="stable")]
        found: list[Options] = [[] for _ in rows]
        for value, line, token, pointer in zip(gain[kept].tolist(), *moves[:, kept].tolist(), strict=True):
            if len(found[line]) < self.fanout:
                found[line].append((value, Move(first + token, pointer)))
        return list(zip(rows, found, strict=True))

    def _bias(self, tokens: TokenSet, first: int, table: Tensor) -> Tensor | None:
        """0 at a set's columns of the table and -inf elsewhere, or `None` if it has no column there."""
        if (tokens, first) not in self._biases:
            own = torch.from_numpy(tokens.ids[tokens.ids >= first] - first).to(table.device)
            bias = table.new_full(table.shape[1:], -torch.inf).index_fill_(0, own, 0)
            self._biases[tokens, first] = bias if len(own) else None
        return self._biases[tokens, first]


def _top(table: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` of each row. It is slow on long rows, so it sees only the blocks with the highest maxima."""
    rows, width = table.shape
    blocks = width // _BLOCK
    if blocks <= 2 * count:
        return table.topk(min(count, width), sorted=False)
    maxima = table[:, : blocks * _BLOCK].unflatten(1, (blocks, _BLOCK)).amax(2)
    starts = maxima.topk(count, sorted=False).indices * _BLOCK
    inside = (starts[:, :, None] + torch.arange(_BLOCK, device=table.device)).flatten(1)
    ids = torch.cat([inside, torch.arange(blocks * _BLOCK, width, device=table.device).expand(rows, -1)], 1)
    best, places = table.gather(1, ids).topk(count, sorted=False)
    return best, ids.gather(1, places)
