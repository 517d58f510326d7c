"""Turning chance and tail limits into limits on a mean, which is all that an algorithm knows.

Each is a limit on the mean of some f(C), with C the episode's cost. A step then costs the rise that it gives
f of the cost so far, which the critics are shown.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.ops.violations import cvar
from safe_po.rollout.rollout import Rollout
from safe_po.rollout.segments import Segments
from safe_po.settings.constraints import CostSpec

_FEWEST_SEEN = 3  # episodes of a batch, in the share that is bounded, for a gradient of their own
_REMEMBERED, _MOST_REMEMBERED = 4, 4000  # episodes in that share; in all
_CAP = 2.0  # in limits: for a chance limit, an episode far over counts no more than this


@dataclass
class RiskLimit:
    """The transform for one chance or tail limit. It also shows the critics the episode's cost so far."""

    spec: CostSpec
    index: int  # among a rollout's costs
    batch_size: int
    longest: int = 1  # episode
    largest_step: float = 0.0
    recent: Array = field(default_factory=lambda: np.zeros(0))  # episodes' costs

    @property
    def reduced(self) -> CostSpec:
        """The limit on a mean that takes its place."""
        return replace(self.spec, limit=Limit.of(self.spec).bound, discount=1.0, chance=None, tail=None)

    def __call__(self, played: Rollout) -> Rollout:
        before, after = spent(played, self.index, self.spec.discount)
        last = after[played.starts + played.lengths - 1]
        self._f = self.function(last[~played._cut], (after - before).max(), played.t.max() + 1)
        return self._reduce(played, self._f, before, after)

    def again(self, played: Rollout) -> Rollout:
        """Transform earlier steps as the last batch was transformed, for an off-policy learner.

        Under a chance limit, an episode that is over has nothing more to lose. Such steps fill a replay
        buffer, and would teach a policy that cannot see its spending to be reckless. So here they still cost.
        """
        unit = max(self.spec.limit or 0, self.largest_step)

        def growing(costs: Array) -> Array:
            return self._f(costs) * np.maximum(costs / unit, 1)

        f = growing if self._is_step and unit > 0 else self._f
        return self._reduce(played, f, *spent(played, self.index, self.spec.discount))

    def _reduce(self, played: Rollout, f: Callable[[Array], Array], before: Array, after: Array) -> Rollout:
        column, unit = 1 + self.index, abs(self.spec.limit or 1)
        last = after[played.starts + played.lengths - 1]
        signals = played.signals.copy()
        signals[:, column] = f(after) - np.where(played.t > 0, f(before), 0)
        obs, final_obs = (
            np.hstack((played.obs, _shown(before / unit))),
            np.hstack((played.final_obs, _shown(last / unit))),
        )
        reduced = replace(played, obs=obs, final_obs=final_obs, signals=signals)
        if isinstance(reduced, Segments):
            earlier = reduced.earlier.copy()
            earlier[:, column] = np.where(reduced.first_t > 0, f(earlier[:, column]), 0)
            return replace(reduced, earlier=earlier)
        return reduced

    def state_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("longest", "largest_step", "recent")}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)

    def function(self, ended: Array, largest_step: float, longest: int) -> Callable[[Array], Array]:
        """f, now that episodes of those costs have `ended`."""
        limit, chance, share = self.spec.limit, self.spec.chance, self.spec.chance or self.spec.tail
        assert limit is not None and share
        self.longest, self.largest_step = max(self.longest, longest), max(self.largest_step, largest_step)
        kept = max(len(ended), min(round(_REMEMBERED / share), _MOST_REMEMBERED))
        self.recent = np.r_[self.recent, ended][-kept:]
        recent = self.recent if len(self.recent) else np.zeros(1)
        is_rare = share * self.batch_size / self.longest < _FEWEST_SEEN and limit > self.largest_step >= 0
        self._is_step = bool(chance) and not is_rare
        if is_rare:
            # Every step's cost teaches then. Recent episodes say how far the tail lies past the mean.
            tail = cvar(np.minimum(recent, _CAP * limit) if chance else recent, share)
            ratio = np.clip(tail / recent.mean(), 1, 1 / share) if recent.mean() > 0 else 1.0
            return lambda costs: ratio * (chance / limit if chance else 1) * costs
        if chance:  # where nearly every episode is over, the better ones must still be told from the worse
            level = np.max(recent[recent < np.median(recent)], initial=limit)
            return lambda costs: 1.0 * (costs > level)
        level = min(np.quantile(recent, 1 - share, method="inverted_cdf"), limit)
        return lambda costs: level + np.maximum(costs - level, 0) / share


def spent(played: Rollout, index: int, discount: float) -> tuple[Array, Array]:
    """The episode's cost so far, before and after each step."""
    earlier = played.earlier[:, 1 + index] if isinstance(played, Segments) else np.zeros(len(played.starts))
    # Summed for each episode apart, since rounding decides on which side of the limit a count lies.
    parts = np.split(discount**played.t * played.signals[:, 1 + index], played.starts[1:])
    after = np.concatenate([start + part.cumsum() for start, part in zip(earlier, parts, strict=True)])
    before = np.roll(after, 1)
    before[played.starts] = earlier
    return before, after


def _shown(spent: Array) -> Array:
    """A first policy may cost a hundred limits, and would leave the last ones no spread."""
    return np.clip(spent, -_CAP, _CAP)[:, None]
