"""The cost controller: measured costs go in, and targets, offsets or Lagrange multipliers come out.

A cost's target lies a margin under its limit. An algorithm that predicts its step's cost answers an excess
with an offset to that target. Any other weighs the cost by a multiplier. docs/adapting.md has the reasons.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from safe_po.algos.batch import Batch
from safe_po.algos.pid import PID
from safe_po.evaluation.sizing import USUAL_EPISODES, USUAL_STEPS
from safe_po.ops import Array
from safe_po.ops.clock import Clock, along_cosine
from safe_po.policies.flat import to_numpy

_MEMORY = 0.08  # the share of the run that each running average spans
_SETTLING = 0.1  # the share of the run whose episodes decide where the cost ends
_STANDARD_ERRORS, _JITTERS = 2.5, 2.0
_LEAST_MARGIN, _WIDEST_MARGIN, _WIDEST_WITH_GAP, _GAP_FROM, _GAP_BY = 0.01, 0.6, 0.8, 0.5, 0.8
_INSIDE_BY, _EARLY_MARGIN, _EARLY_SPREADS, _EARLY_UNTIL = 0.2, 0.4, 1.5, 0.7
_OFFSET_KP, _MOST_OF_REACH = 0.3, 0.9
_LEAST_RATE, _FIRST_MULTIPLIER, _LAST_STIFFNESS = 0.3, 1.0, 5.0
_STEADY, _MANY_EPISODES = 0.2, 100


@dataclass
class CostStatistics:
    """Running averages for each cost, in its own units."""

    first: Array | None = None  # the mean cost of the first batch
    previous: Array | None = None  # and of the last
    variance: Array | None = None  # of an episode's cost
    latest: Array | float = 0.0  # the same, in the last batch alone
    jitter: Array | float = 0.0  # the variance that updates give the mean cost
    gap: Array | float = 0.0  # the deterministic policy's cost less the sampled one's
    gap_variance: Array | float = 0.0

    @torch.no_grad()
    def add(self, batch: Batch, rate: float) -> None:
        costs, episode_costs = batch.costs * batch.units, batch._episode_costs
        if batch.episodes == 1 and self.previous is not None:  # then two batches make a sample
            episode_costs = np.array([costs, self.previous])
        if len(episode_costs) > 1:
            self.latest = latest = episode_costs.var(axis=0, ddof=1)
            before = latest if self.variance is None else self.variance
            self.variance = before + rate * (latest - before)
        if self.previous is not None and self.variance is not None:
            moved = np.square(costs - self.previous) / 2 - self.latest / batch.episodes
            self.jitter = self.jitter + rate * (moved - self.jitter)
        weights = batch.old.weights_without_noise(batch.actions, batch.old_log_prob)
        surprise = to_numpy(weights @ batch.cost_advantages) / batch.episodes * batch.units - self.gap
        self.gap = self.gap + rate * surprise
        self.gap_variance = self.gap_variance + rate * (np.square(surprise) - self.gap_variance)
        self.first, self.previous = costs if self.first is None else self.first, costs


class CostController:
    """All its figures are in a batch's units, and have one entry for each constraint."""

    def __init__(
        self, settings: Any, rules: Collection[str] = (), hurry: bool = False, steps: int = 1
    ) -> None:
        """`rules` are those by which the run adapts, and `steps` is the run's length."""
        self._settings, self._rules, self._hurry, self._steps = settings, rules, hurry, steps
        self._seen, self._pid = CostStatistics(), PID.of(settings)

    def observe(self, batch: Batch, clock: Clock) -> Batch:
        """Take in a batch's costs, and set this update's `targets`."""
        seen, rate = self._seen, min(max(clock.advance / _MEMORY, 0.02), 0.5)
        seen.add(batch, rate)
        self._clock = clock
        variance = np.maximum(0 if seen.variance is None else seen.variance, seen.latest)
        self._spreads = np.sqrt(variance) / batch.units
        self.targets = batch.limits - self._margins(batch, rate) * np.abs(batch.limits)
        if "target" in self._rules:
            self.targets = self._on_the_way(batch)
        return batch

    def active(self, batch: Batch) -> Array:
        """The indices of the constraints that an update obeys."""
        return np.flatnonzero(~(batch.inactive & self._settings.skip_inactive))

    def excess(self, batch: Batch, reach: Array | None = None) -> tuple[Array, dict[str, float]]:
        """Advance the integral, and return cost − target + offset for each active cost, and diagnostics.

        `reach` is the most that a step is predicted to change each one. A step overrates its effect on a cost
        in proportion to that, so the offset is a share of it.
        """
        active, excess, gain = self.active(batch), batch.costs - self.targets, self._settings.integral_gain
        units = np.abs(self.targets) + self._spreads
        error = _relative(excess, units)
        units[active] = units[active] if reach is None else reach
        self._pid.integral = np.clip(self._pid.integral + gain * error, 0.0, _MOST_OF_REACH)
        offsets = units * np.clip(_OFFSET_KP * error + self._pid.integral, 0.0, _MOST_OF_REACH) * (gain > 0)
        logged = batch._by_name(offset=offsets * batch.units, target=self.targets * batch.units)
        return (excess + offsets)[active], logged

    def multipliers(self, batch: Batch) -> tuple[Array, dict[str, float]]:
        """Each constraint's weight, which is zero if it is inactive, and diagnostics."""
        multipliers, active = self._next_multipliers(batch), self.active(batch)
        weights = np.zeros(len(batch.names))
        weights[active] = multipliers[active]
        return weights, batch._by_name(multiplier=multipliers, target=self.targets * batch.units)

    def state_dict(self) -> dict[str, Any]:
        return {"statistics": vars(self._seen), "pid": self._pid.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._seen = CostStatistics(**state["statistics"])
        self._pid.load_state_dict(state["pid"])

    def _margins(self, batch: Batch, rate: float) -> Array | float:
        """As wide as the verdict needs, for the sampled policy and for the deterministic one."""
        seen = self._seen
        if "margin" not in self._rules or seen.variance is None:
            return self._settings.margin
        episodes = batch.episodes / self._clock.advance
        known_from = min(_SETTLING * episodes, USUAL_EPISODES, USUAL_STEPS * episodes / self._steps)
        jitter = np.sqrt(np.maximum(seen.jitter, 0))
        noise = _STANDARD_ERRORS * np.sqrt(seen.variance / known_from) + _JITTERS * jitter
        sampled = np.minimum(noise / batch.units + _LEAST_MARGIN, _WIDEST_MARGIN)
        gap = np.maximum(seen.gap - np.sqrt(seen.gap_variance * rate / 2), 0) / batch.units
        return np.minimum(sampled + self._clock.ramp(_GAP_FROM, _GAP_BY) * gap, _WIDEST_WITH_GAP)

    def _on_the_way(self, batch: Batch) -> Array:
        """The targets for this point of the run, on the way from the first costs to the last targets."""
        first = self._seen.first / batch.units
        # Early steps are long and throw the cost about, so their target is further inside.
        early = np.minimum(_EARLY_MARGIN, _EARLY_SPREADS * self._spreads)
        early = early * along_cosine(1, 0, self._clock.ramp(0, _EARLY_UNTIL))
        inside = np.minimum(self.targets, np.maximum(batch.limits - early * np.abs(batch.limits), first))
        # A limit that is enforced before any reward is found teaches the policy to do nothing.
        eased = inside + (first - inside) * (1 - self._clock.ramp_once(0, _INSIDE_BY))
        return inside if self._hurry else np.where(first > batch.limits, eased, inside)

    def _next_multipliers(self, batch: Batch) -> Array:
        """A multiplier moves in proportion to itself, so it finds its level in any range."""
        pid = self._pid
        # Many episodes measure an excess well. Answered slowly, it lets a softmax drop the safe option.
        spreads = self._spreads * min(1, (_MANY_EPISODES / batch.episodes) ** 0.5)
        error = _relative(batch.costs - self.targets, np.abs(_STEADY * self.targets) + spreads)
        if pid.previous is None:  # from zero, it would rise only after the limit was broken
            pid.integral = np.full(len(error), min(_FIRST_MULTIPLIER, pid.cap))
        error = np.where(batch.inactive & (pid.integral <= _FIRST_MULTIPLIER), 0.0, error)
        # The last steps are short, and answer a multiplier slowly.
        stiffness = along_cosine(1.0, _LAST_STIFFNESS, self._clock.ramp(0.5, 0.9))
        return pid.update(error * (_LEAST_RATE + pid.integral), stiffness=stiffness)


def _relative(excess: Array, units: Array) -> Array:
    return np.clip(excess / np.where(units > 0, units, 1), -1, 1)
