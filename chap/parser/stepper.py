"""The network behind the step interface."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch

from chap.decode import Scores, Step
from chap.linearize import Move
from chap.masks import MaskPolicy, unpack
from chap.models import NO_PARENT, Cache, Memory, Network
from chap.parser.examples import pad_sources, start_rows

_ENCODED_TOGETHER = {"cpu": 512, "cuda": 16_384}  # positions, with padding


class NetworkStepper:
    """Decodes some sources with one cache. `capacity` is a guess at how many positions that will hold."""

    def __init__(
        self, network: Network, mask: MaskPolicy, sources: Sequence[Sequence[int]], capacity: int = 0
    ) -> None:
        self.network, self.mask, self.sources = network, mask, sources
        self.cache = Cache(network.device, capacity, network.rounded)

    def __call__(self, steps: Sequence[Step]) -> Scores:
        network, device = self.network, self.network.device
        moves: list[Move] = []
        rows: list[int] = []
        ends, sources = [], []
        for sentence, parent, path, prefix in steps:
            if parent is None:
                start = prefix.tokens[: len(prefix.tokens) - len(path)]
                moves += map(Move, start)
                rows += start_rows(len(start))
            for move, after in path:
                moves.append(move)
                rows.append(self.mask.row(after.state))
            ends.append(len(moves))
            sources.append(self.sources[sentence] if parent is None else ())
        parents = [NO_PARENT if step.parent is None else step.parent for step in steps]
        self.cache.advance(parents, np.diff(ends, prepend=0).tolist(), [*map(len, sources)])

        length = max(step.prefix.state.length for step in steps)
        flat = torch.from_numpy(np.fromiter(chain(*moves, ends), np.int64)).to(device)
        read, last = flat[: -len(ends)].view(-1, 1, 2), flat[-len(ends) :] - 1
        visible = torch.from_numpy(unpack(rows, length)).to(device)[:, None]
        joined = self._encode([source for source in sources if source])
        states, pointed = network.decode(joined, read[..., 0], read[..., 1], visible, self.cache)
        states = states[last, 0]
        return Scores(
            lambda some: network.output(states[some]).log_softmax(-1, torch.float32),
            None if pointed is None else pointed[last, 0],
            None if network.glance is None else network.glance(states),
        )

    def _encode(self, sources: list[Sequence[int]]) -> Memory:
        """The states of the sources' positions, one after another."""
        network, device = self.network, self.network.device
        parts = [network.embedding.weight[:0]]
        while sources:
            count = max(1, _ENCODED_TOGETHER[device.type] // max(map(len, sources)))
            states, visible = network.encode(*(each.to(device) for each in pad_sources(sources[:count])))
            parts.append(states[visible])
            sources = sources[count:]
        return Memory(torch.cat(parts), self.cache.source_visible)
