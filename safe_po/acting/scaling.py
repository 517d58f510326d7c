"""Observation scaling."""

from dataclasses import dataclass

import numpy as np

from safe_po.ops import Array
from safe_po.ops.moments import Moments


def constant_features(moments: Moments) -> Array:
    """Features whose spread so far is no more than rounding."""
    return np.sqrt(moments.variance) <= 1e-7 * np.maximum(np.abs(moments.mean), 1.0)


@dataclass(frozen=True)
class Scaling:
    """Affine and unclipped, so that a network's first layer can absorb any change to it exactly."""

    mean: Array
    std: Array

    @classmethod
    def identity(cls, size: int) -> "Scaling":
        return cls(np.zeros(size), np.ones(size))

    @classmethod
    def of(cls, moments: Moments) -> "Scaling":
        return cls(moments.mean, np.where(constant_features(moments), 1.0, np.sqrt(moments.variance)))

    def __call__(self, obs: Array) -> Array:
        return (obs - self.mean) / self.std
