"""The network behind the step interface."""

from collections.abc import Sequence

import torch

from chap.decode import Scores, Step
from chap.linearize import Move
from chap.masks import MaskPolicy, unpack
from chap.models import Cache, Memory, Network
from chap.parser.examples import pad_sources, start_rows


class NetworkStepper:
    """Decodes one batch of sources with a cache. A hypothesis stays in its parent's cache row if it can."""

    def __init__(self, network: Network, mask: MaskPolicy, sources: Sequence[Sequence[int]]) -> None:
        self.network, self.mask, self.cache = network, mask, Cache()
        self.memory = network.encode(*(tensor.to(network.device) for tensor in pad_sources(sources)))
        self._rows = list(range(len(sources)))  # the cache row of each of the last steps

    def __call__(self, steps: Sequence[Step]) -> Scores:
        device, parents = self.network.device, [self._rows[step.parent] for step in steps]
        self._rows = _assign_rows(parents)
        order = sorted(range(len(steps)), key=self._rows.__getitem__)
        origins = [parents[i] for i in order]
        length = steps[0].prefix.state.length
        if self.cache.length:
            self.cache.reorder(origins)
            moves = [[steps[i].move] for i in order]
            rows = [self.mask.row(steps[i].prefix.state) for i in order]
        else:
            self.memory = Memory(*(tensor[origins] for tensor in self.memory))
            moves = [[Move(token) for token in steps[0].prefix.tokens]] * len(steps)
            rows = start_rows(length) * len(steps)
        tokens, pointers = torch.tensor(moves, device=device).unbind(-1)
        visible = torch.from_numpy(unpack(rows, length)).to(device).view(len(steps), -1, length)
        states, pointed = self.network.decode(self.memory, tokens, pointers, visible, self.cache)
        free = [row for row, step in zip(self._rows, steps, strict=True) if not step.prefix.forced]
        index = torch.tensor(free, dtype=torch.long, device=device)
        logits = self.network.output(states[index, -1])
        return Scores(logits.log_softmax(-1, torch.float32), None if pointed is None else pointed[index, -1])


def _assign_rows(parents: Sequence[int]) -> list[int]:
    """Rows `0..n-1` for `n` hypotheses, such that as many as possible keep the row of their parent."""
    heirs = {parent: i for i, parent in enumerate(parents) if parent < len(parents)}
    spare = (row for row in range(len(parents)) if row not in heirs)
    return [parent if heirs.get(parent) == i else next(spare) for i, parent in enumerate(parents)]
