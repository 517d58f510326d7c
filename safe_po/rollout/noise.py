"""The random numbers of one request."""

from collections.abc import Sequence

import numpy as np

from safe_po.acting.actor import Actor
from safe_po.ops import Array

BLOCK = 250


class OwnNoise:
    """A stream for each environment, so that its episodes never depend on which others share its process."""

    def __init__(self, actor: Actor | None, outputs: int, stream: Sequence[int], numbers: Array) -> None:
        """With no `actor`, the noise is zero."""
        self._actor, self.rngs = actor, [np.random.default_rng((*stream, each)) for each in numbers.tolist()]
        self.blocks, self.used = np.zeros((len(numbers), BLOCK, outputs)), np.full(len(numbers), BLOCK)

    def refill(self, indices: Array) -> None:
        for index in indices[self.used[indices] == BLOCK].tolist():
            if self._actor:
                self.blocks[index] = self._actor.noise(self.rngs[index], BLOCK)
            self.used[index] = 0

    def take(self, indices: Array) -> Array:
        self.refill(indices)
        used = self.used[indices]
        self.used[indices] = used + 1
        return self.blocks[indices, used]


class SharedNoise:
    """One stream, for a simulator of too many environments to give each its own."""

    def __init__(self, actor: Actor | None, outputs: int, stream: Sequence[int], numbers: Array) -> None:
        self._actor, self.rngs = actor, [np.random.default_rng(stream)] * len(numbers)

    def take(self, indices: Array) -> Array | float:
        return self._actor.noise(self.rngs[0], len(indices)) if self._actor else 0.0
