"""The one search loop. The grammar says what is legal, the model scores it, and a decoder chooses."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

import torch
from torch import Tensor

from chap.decode.decoders import Candidate, Decoder, Hypothesis
from chap.decode.step import Scores, Step, Stepper
from chap.errors import ModelError
from chap.linearize import NO_POINTER, Grammar, Move, TokenSet


def search(
    stepper: Stepper, grammar: Grammar, decoder: Decoder, budgets: Sequence[int], keys: Sequence[str] = ()
) -> list[list[Hypothesis]]:
    """Each sentence's finished hypotheses, best first, none longer than that sentence's budget.

    `keys` identify the sentences to a decoder that draws at random. By default their places do.
    """
    generators = [decoder.generator(str(key)) for key in keys or range(len(budgets))]
    finished: list[list[Hypothesis]] = [[] for _ in budgets]
    owners = [sentence for sentence in range(len(budgets)) for _ in range(decoder.starts)]
    live = [Hypothesis(grammar.start(budgets[sentence])) for sentence in owners]
    steps = [Step(sentence, None, each.prefix) for sentence, each in zip(owners, live, strict=True)]
    ranker = _Ranker(grammar, decoder.fanout)
    while live:
        options = ranker.rank(live, stepper(steps))
        parents, groups = live, groupby(zip(owners, options, strict=True), key=lambda pair: pair[0])
        live, owners, steps = [], [], []
        for sentence, group in groups:
            chosen = decoder.select([own for _, own in group], len(finished[sentence]), generators[sentence])
            for score, parent, move in chosen:
                prefix = grammar.advance(parents[parent].prefix, move)
                hypothesis = Hypothesis(prefix, (*parents[parent].moves, move), score)
                if prefix.state.finished:
                    finished[sentence].append(hypothesis)
                else:
                    live.append(hypothesis)
                    owners.append(sentence)
                    steps.append(Step(parent, move, prefix))
    return [sorted(hypotheses, key=decoder.merit, reverse=True) for hypotheses in finished]


class _Ranker:
    """Finds the best legal moves of every hypothesis, with one top-k for each token set in use."""

    def __init__(self, grammar: Grammar, fanout: int) -> None:
        self.grammar, self.fanout = grammar, fanout
        self._ids: dict[TokenSet, Tensor] = {}  # on the model's device

    def rank(self, live: Sequence[Hypothesis], scores: Scores) -> list[list[Candidate]]:
        options: list[list[Candidate]] = [[] for _ in live]
        free: list[int] = []  # the hypothesis of each row of scores
        sets: defaultdict[tuple[TokenSet, int], list[int]] = defaultdict(list)
        singles: list[tuple[int, int, int]] = []
        for parent, (prefix, _, score) in enumerate(live):
            if prefix.forced:
                options[parent].append(Candidate(score, parent, Move(prefix.forced[0])))
                continue
            choices = self.grammar.choices(prefix)
            for key in choices.sets:
                sets[key].append(len(free))
            singles += [(len(free), *move) for move in choices.moves]
            free.append(parent)
        if not free:
            return options

        # Every move worth a look is a column (row, token, pointer), so that one transfer brings them all.
        device = scores.tokens.device
        columns = [torch.tensor(singles, dtype=torch.long, device=device).view(-1, 3).T]
        for (tokens, pointer), members in sets.items():
            rows = torch.tensor(members, device=device)
            best = self._best(scores.tokens, rows, tokens)
            parts = torch.broadcast_tensors(rows[:, None], best, best.new_full((), pointer))
            columns.append(torch.stack(parts).flatten(1))
        moves = torch.cat(columns, dim=1)
        gains = scores.tokens[moves[0], moves[1]]
        if scores.pointers is not None:
            gains = gains + torch.where(moves[2] == NO_POINTER, 0, scores.pointers[moves[0], moves[2]])
        if gains.isnan().any():
            raise ModelError("the model's scores are not numbers: its weights are damaged, or have diverged")

        for gain, row, token, pointer in zip(gains.tolist(), *moves.tolist(), strict=True):
            parent = free[row]
            options[parent].append(Candidate(live[parent].score + gain, parent, Move(token, pointer)))
        return [sorted(own, key=attrgetter("score"), reverse=True)[: self.fanout] for own in options]

    def _best(self, scores: Tensor, rows: Tensor, tokens: TokenSet) -> Tensor:
        """The best tokens of a set for each of some rows."""
        if tokens not in self._ids:
            self._ids[tokens] = torch.from_numpy(tokens.ids).to(scores.device)
        ids = self._ids[tokens]
        return ids[scores[rows[:, None], ids].topk(min(self.fanout, len(ids)), sorted=False).indices]
