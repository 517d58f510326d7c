"""The random numbers of one request."""

from collections.abc import Sequence

import numpy as np

from safe_po.ops import Array
from safe_po.policies.actor import Actor

BLOCK = 250


class OwnNoise:
    """A stream for each environment, so that its episodes never depend on which others share its process."""

    def __init__(self, actor: Actor | None, outputs: int, stream: Sequence[int], numbers: Array) -> None:
        """With no `actor`, the noise is zero."""
        self.actor, self.rngs = actor, [np.random.default_rng((*stream, each)) for each in numbers.tolist()]
        self.blocks, self.used = np.zeros((len(numbers), BLOCK, outputs)), np.full(len(numbers), BLOCK)

    def take(self, indices: Array) -> Array:
        for index in indices[self.used[indices] == BLOCK].tolist():
            if self.actor:
                self.blocks[index] = self.actor.noise(self.rngs[index], BLOCK)
            self.used[index] = 0
        used = self.used[indices]
        self.used[indices] = used + 1
        return self.blocks[indices, used]


class SharedNoise:
    """One stream, for a simulator of too many environments to give each its own."""

    def __init__(self, actor: Actor | None, outputs: int, stream: Sequence[int], numbers: Array) -> None:
        self.actor, self.rngs = actor, [np.random.default_rng(stream)] * len(numbers)

    def take(self, indices: Array) -> Array:
        assert self.actor
        return self.actor.noise(self.rngs[0], len(indices))
