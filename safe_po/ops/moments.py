"""Running mean and variance."""

from dataclasses import dataclass

import numpy as np

from safe_po.ops import Array


@dataclass(frozen=True)
class Moments:
    count: int
    mean: Array
    variance: Array

    @classmethod
    def of(cls, rows: Array) -> "Moments":
        return cls(len(rows), rows.mean(axis=0), rows.var(axis=0))

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both samples together."""
        count = self.count + other.count
        share, gap = other.count / count, other.mean - self.mean
        variance = (1 - share) * self.variance + share * other.variance + share * (1 - share) * np.square(gap)
        return Moments(count, self.mean + share * gap, variance)
