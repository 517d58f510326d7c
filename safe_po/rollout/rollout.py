"""What was played, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple, Self

import numpy as np

from safe_po.ops import Array
from safe_po.system.errors import SafePOError


class Episodes(NamedTuple):
    """The totals of episodes that ended."""

    returns: Array
    costs: Array  # [episodes, K], discounted
    undiscounted: Array
    lengths: Array
    metrics: Array


@dataclass(frozen=True)
class Rollout:
    """Whole episodes end to end, by environment and then by time. Any that diverged is left out."""

    obs: Array  # [N, observations], raw; then any further inputs of the policy's, and then of the critics'
    samples: Array  # [N, actions], before clipping and mapping onto the bounds
    signals: Array  # [N, 1 + K]: the reward, then each cost
    lengths: Array  # [episodes]
    terminated: Array  # [episodes]; the others were truncated
    final_obs: Array  # [episodes, observations]
    metrics: Array  # [episodes, metrics]; NaN where an episode never reported one
    diverged_lengths: Array  # of the episodes left out
    masks: Array = field(default=None, kw_only=True)  # type: ignore[arg-type]  # [N, options], or [N, 0]
    applied: Array = field(default=None, kw_only=True)  # type: ignore[arg-type]  # a shield's actions, or [N, 0]
    owners: Array = field(default=None, kw_only=True)  # type: ignore[arg-type]  # each episode's environment

    def __post_init__(self) -> None:
        vars(self)["owners"] = np.zeros_like(self.lengths) if self.owners is None else self.owners
        for name in (name for name in ("masks", "applied") if vars(self)[name] is None):
            vars(self)[name] = np.zeros((len(self.obs), 0), bool)

    def arrays(self) -> dict[str, Array]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            **{name: np.concatenate([vars(part)[name] for part in parts]) for name in parts[0].arrays()}
        )

    @property
    def steps(self) -> int:
        """All that were taken, learnt from or not."""
        return int(self.lengths.sum() + self.diverged_lengths.sum())

    @property
    def starts(self) -> Array:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def t(self) -> Array:
        """Each step's place in its episode."""
        return np.arange(len(self.obs)) - np.repeat(self.starts, self.lengths)

    def require_episodes(self) -> None:
        if not len(self.lengths):
            raise SafePOError(
                "The simulation diverged in every episode of a batch, which leaves nothing to learn from. "
                "Shorten the model's timestep, or weaken its actuators."
            )

    def returns(self) -> Array:
        return np.add.reduceat(self.signals[:, 0], self.starts)

    def time_weights(self, discounts: Sequence[float]) -> Array:
        return np.array(discounts) ** self.t[:, None]

    def episode_costs(self, discounts: Sequence[float] | None = None) -> Array:
        """[episodes, K]."""
        costs = self.signals[:, 1:]
        is_plain = discounts is None or min(discounts, default=1) == 1
        return np.add.reduceat(costs if is_plain else costs * self.time_weights(discounts or ()), self.starts)

    def _episodes(self, discounts: Sequence[float]) -> Episodes:
        costs = self.episode_costs(discounts), self.episode_costs()
        return Episodes(self.returns(), *costs, self.lengths, self.metrics)

    @property
    def _cut(self) -> Array:
        """Whether each goes on after its last step here."""
        return np.zeros(len(self.lengths), bool)
