"""From a network's outputs to samples, and from samples to actions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from safe_po.ops import Array
from safe_po.policies.layout import Choices, Numbers

_BELOW_ONE = 1 - 2**-24  # ±1, whose sample is infinite, counts as the nearest float32


def is_bound(values: Array) -> Array:
    """Spaces often give float32's largest value for no bound at all."""
    return np.abs(values.astype(np.float64)) < 1e30


class Continuous:
    """A Box. Samples are clipped to [−1, 1], or squashed into it by tanh, and that maps onto the bounds."""

    def __init__(self, low: Array, high: Array, squashed: bool = False) -> None:
        self.low, self.high, self.squashed = low, high, squashed
        self.kind = "squashed" if squashed else "gaussian"
        self.layout = Numbers(shape=low.shape, dtype=low.dtype.name)
        self.dimensions = low.size
        self.bounded = is_bound(low) & is_bound(high)
        bottom, top = np.where(self.bounded, low, -1), np.where(self.bounded, high, 1)
        self.centre, self.half_range = top / 2 + bottom / 2, top / 2 - bottom / 2
        self._needs_mapping = (bottom != -1).any() or (top != 1).any()
        ends = np.array([low, high], np.float64) - self.centre
        self.sample_bounds = (ends / np.where(self.half_range, self.half_range, 1)).reshape(2, -1)

    def noise(self, rng: np.random.Generator, count: int) -> Array:
        return rng.standard_normal((count, self.dimensions), np.float32)

    def samples(self, outputs: Array) -> Array:
        return outputs

    def actions(self, samples: Array) -> Array:
        actions = (np.tanh(samples) if self.squashed else samples).reshape(-1, *self.low.shape)
        if self._needs_mapping:
            actions = self.centre + self.half_range * actions
        return np.minimum(np.maximum(actions.astype(self.low.dtype, copy=False), self.low), self.high)

    def samples_of(self, actions: Array) -> Array:
        """The inverse of `actions`."""
        unit = (actions.astype(np.float64) - self.centre) / np.where(self.half_range, self.half_range, 1)
        samples = np.arctanh(unit.clip(-_BELOW_ONE, _BELOW_ONE)) if self.squashed else unit
        return samples.reshape(len(unit), -1)

    def features(self, samples: Any, xp: Any = np) -> Any:
        """Their actions as a network's inputs: on [−1, 1], wherever there are bounds."""
        if self.squashed:
            return xp.tanh(samples)
        low, high = xp.asarray(self.sample_bounds, dtype=samples.dtype)
        return xp.minimum(xp.maximum(samples, low), high)

    def has_space_of(self, other: "Head") -> bool:
        return isinstance(other, Continuous) and np.array_equal(
            (self.low, self.high), (other.low, other.high)
        )

    def __str__(self) -> str:
        return f"numbers between {self.low} and {self.high}"


@dataclass(frozen=True)
class Discrete:
    """One or more choices. The outputs are logits, and a sample holds each choice's index."""

    layout: Choices
    kind = "categorical"

    @property
    def dimensions(self) -> int:
        return len(self.layout.counts)

    def noise(self, rng: np.random.Generator, count: int) -> Array:
        """With Gumbel noise added, each logit is the largest with its softmax probability."""
        return rng.gumbel(size=(count, self.layout.size))

    def samples(self, outputs: Array) -> Array:
        return self.layout.largest(outputs)

    def actions(self, samples: Array) -> Array:
        return self.layout.values(samples)

    def samples_of(self, actions: Array) -> Array:
        return self.layout.indices(actions, (len(actions),), "action")

    def features(self, samples: Any, xp: Any = np) -> Any:
        """Their actions as a network's inputs: one-hot."""
        parts = (
            samples[:, place : place + 1] == xp.arange(count, dtype=samples.dtype)
            for place, count in enumerate(self.layout.counts)
        )
        return xp.where(xp.concatenate(list(parts), axis=1), xp.ones_like(samples[:, :1]), 0.0)

    def has_space_of(self, other: "Head") -> bool:
        return self == other

    def __str__(self) -> str:
        return str(self.layout)


@dataclass(frozen=True)
class Unchanged:
    """The head of something whose outputs are actions already: an exported file, or a controller."""

    layout: Numbers | Choices
    dimensions: int

    def noise(self, rng: np.random.Generator, count: int) -> Array:
        return np.zeros((count, self.layout.size))

    def actions(self, samples: Array) -> Array:
        return samples.astype(self.layout.dtype)


Head = Continuous | Discrete
