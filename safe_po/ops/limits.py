"""The kinds of limit: which figure of the episodes' costs each bounds, and by what."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from safe_po.ops import Array
from safe_po.ops.violations import cvar

Kind = Literal["mean", "chance", "tail"]


@dataclass(frozen=True)
class Limit:
    limit: float | None
    chance: float | None = None  # the share of episodes that may cost more than `limit`
    tail: float | None = None  # the costliest share, whose mean `limit` bounds

    @classmethod
    def of(cls, constraint: Any) -> Self:
        """From anything that has those three, or from a table of config.json."""
        stated = constraint if isinstance(constraint, Mapping) else vars(constraint)
        return cls(*map(stated.get, ("limit", "chance", "tail")))

    @property
    def kind(self) -> Kind:
        return "chance" if self.chance else "tail" if self.tail else "mean"

    @property
    def bound(self) -> float | None:
        """The most that `value` may be."""
        return self.chance or self.limit

    def value(self, costs: Array) -> float:
        """The figure that is bounded, in a sample of episodes."""
        if self.tail:
            return cvar(costs, self.tail)
        return float(self.per_episode(costs).mean())

    def per_episode(self, costs: Array) -> Array:
        """What is averaged: the cost, or under a chance limit whether it is over the limit."""
        return 1.0 * (costs > self.limit) if self.chance else costs

    def column(self, name: str) -> str:
        """Where progress.csv has that figure."""
        return f"{'cost' if self.kind == 'mean' else self.kind}.{name}"

    @property
    def figure(self) -> str:
        """That figure, in words."""
        if self.tail:
            return f"mean of the costliest {100 * self.tail:g}%"
        return f"share over {self.limit:g}" if self.chance else "mean"

    def __str__(self) -> str:
        if self.chance:
            return f"chance limit {self.chance:g} of passing {self.limit:g}"
        if self.tail:
            return f"tail limit {self.limit:g} on the costliest {100 * self.tail:g}%"
        return "no limit" if self.limit is None else f"limit {self.limit:g}"
