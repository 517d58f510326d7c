"""The cost controller: measured costs go in, and targets, offsets or Lagrange multipliers come out.

A cost's target lies a margin under its limit. An algorithm that predicts its step's cost answers an excess
with an offset to that target. Any other weighs the cost by a multiplier. docs/adapting.md has the reasons.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from safe_po.algos.batch import Costs
from safe_po.algos.cost_statistics import CostStatistics
from safe_po.algos.pid import PID
from safe_po.evaluation.sizing import USUAL_EPISODES, USUAL_STEPS
from safe_po.ops import Array
from safe_po.ops.clock import Clock, along_cosine

_MEMORY = 0.08  # the share of the run that each running average spans
_SETTLING = 0.1  # the share of the run whose episodes decide where the cost ends
_FALL = 0.2  # the least share of the run in which a target falls to its place
_STANDARD_ERRORS, _JITTERS = 2.5, 2.0
_LEAST_MARGIN, _WIDEST_MARGIN, _WIDEST_WITH_GAP, _GAP_FROM, _GAP_BY = 0.01, 0.6, 0.8, 0.5, 0.8
_PATIENT_UNTIL, _EARLY_MARGIN, _EARLY_SPREADS, _EARLY_UNTIL = 0.3, 0.4, 1.5, 0.7
_OFFSET_KP, _MOST_OF_REACH = 0.3, 0.9
_FIRST_SHARE, _STRAINED = 0.5, 0.45  # of a step's reach: for the costs at first; in an offset's integral
_LEAST_RATE, _FIRST_MULTIPLIER, _LAST_STIFFNESS = 0.3, 1.0, 5.0
_STEADY, _MANY_EPISODES = 0.2, 100

_Costs = TypeVar("_Costs", bound=Costs)


class CostController:
    """All its figures are in a batch's units, and have one entry for each constraint."""

    def __init__(
        self, settings: Any, rules: Collection[str] = (), hurry: bool = False, steps: int = 1
    ) -> None:
        """`rules` are those by which the run adapts, and `steps` is the run's length."""
        self._settings, self._rules, self._hurry, self._steps = settings, rules, hurry, steps
        self._seen, self._pid = CostStatistics(), PID.of(settings)
        self._ease: Array | None = None  # the logarithm of 1 + how far each target is raised for now

    def observe(self, batch: _Costs, clock: Clock) -> _Costs:
        """Set this update's `targets`, and give the batch with each cost's level in place of its mean."""
        seen, rate = self._seen, min(max(clock.advance / _MEMORY, 0.02), 0.5)
        seen.add(batch, rate)
        gain, self._clock = seen.filter(batch, "level" in self._rules), clock
        variance = np.maximum(0 if seen.variance is None else seen.variance, seen.latest)
        self._spreads = np.sqrt(variance * gain / (2 - gain)) / batch.units
        self._errors = np.sqrt(seen.level_variance) / batch.units
        self.targets = batch.limits - self._margins(batch, rate, gain) * np.abs(batch.limits)
        if "level" in self._rules:
            level = seen.level / batch.units
            is_far_inside = level <= self.targets / 2 + _LEAST_MARGIN
            batch = replace(batch, costs=level, inactive=batch.inactive & is_far_inside)
        if "target" in self._rules:
            self.targets = self._on_the_way(batch)
        return batch

    def check(self, costs: Array) -> None:
        """Take in what the deterministic policy was found to cost, in the costs' own units."""
        seen = self._seen
        seen.checked_gap = np.maximum(costs - seen.level, seen.checked_gap / 2)

    def active(self, batch: Costs) -> Array:
        """The indices of the constraints that an update obeys."""
        return np.flatnonzero(~(batch.inactive & self._settings.skip_inactive))

    def excess(self, batch: Costs, reach: Array | None = None) -> tuple[Array, dict[str, float]]:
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
        wanted = (excess + offsets)[active]
        if reach is None or "level" not in self._rules:
            return wanted, logged
        # Steps that go wholly on a cost unlearn the task, so an excess gets them once a share has failed.
        has_risen = self._is_over(batch, 1.0) & (
            batch.costs - 2 * self._errors > self._seen.lowest / batch.units
        )
        is_late = (self._pid.integral > _STRAINED) | (self._hurry or self._clock.furthest > _PATIENT_UNTIL)
        is_over = batch.costs > np.maximum(self.targets, batch.limits - self._seen.checked_gap / batch.units)
        is_urgent = (has_risen | (is_late & is_over))[active]
        is_shared = ~is_urgent & (wanted > 0) & (reach > 0)
        shares = np.minimum(wanted[is_shared] / reach[is_shared], 1)
        most = along_cosine(_FIRST_SHARE, _MOST_OF_REACH, self._clock.ramp_once(0, _EARLY_UNTIL))
        wanted[is_shared] = reach[is_shared] * shares / max(float(np.linalg.norm(shares)) / most, 1)
        return wanted, logged

    def multipliers(self, batch: Costs) -> tuple[Array, dict[str, float]]:
        """Each constraint's weight, which is zero if it is inactive, and diagnostics."""
        multipliers, active = self._next_multipliers(batch), self.active(batch)
        weights = np.zeros(len(batch.names))
        weights[active] = multipliers[active]
        return weights, batch._by_name(multiplier=multipliers, target=self.targets * batch.units)

    def state_dict(self) -> dict[str, Any]:
        return {"statistics": vars(self._seen), "pid": self._pid.state_dict(), "ease": self._ease}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._seen, self._ease = CostStatistics(**state["statistics"]), state["ease"]
        self._pid.load_state_dict(state["pid"])

    def _margins(self, batch: Costs, rate: float, gain: Array) -> Array | float:
        """As wide as the verdict needs, for the sampled policy and for the deterministic one."""
        seen = self._seen
        if "margin" not in self._rules or seen.variance is None:
            return self._settings.margin
        episodes = batch.episodes / self._clock.advance
        known_from = min(_SETTLING * episodes, USUAL_EPISODES, USUAL_STEPS * episodes / self._steps)
        jitter = np.sqrt(np.maximum(seen.jitter, 0))
        noise = _STANDARD_ERRORS * np.sqrt(seen.variance / known_from) + _JITTERS * jitter
        noise += (1 - gain) * np.sqrt(seen.level_variance)  # a filtered level lags behind the cost
        sampled = np.minimum(noise / batch.units + _LEAST_MARGIN, _WIDEST_MARGIN)
        predicted = self._clock.ramp(_GAP_FROM, _GAP_BY) * (seen.gap - np.sqrt(seen.gap_variance * rate / 2))
        gap = np.maximum(predicted, seen.checked_gap) / batch.units
        return np.minimum(sampled + gap, _WIDEST_WITH_GAP)

    def _on_the_way(self, batch: Costs) -> Array:
        """The targets for now: each falls to its last place as fast as the policy can follow."""
        first, clock = self._seen.first / batch.units, self._clock
        # Early steps are long and throw the cost about, so their target is further inside.
        early = np.minimum(_EARLY_MARGIN, _EARLY_SPREADS * self._spreads)
        early = early * along_cosine(1, 0, clock.ramp(0, _EARLY_UNTIL))
        inside = np.minimum(self.targets, np.maximum(batch.limits - early * np.abs(batch.limits), first))
        is_patient = clock.furthest < _PATIENT_UNTIL and not self._hurry
        if self._ease is None:
            # A limit that is enforced before any reward is found teaches the policy to do nothing.
            is_eased = is_patient & (batch.costs > batch.limits)
            self._ease = np.log1p(np.where(is_eased, batch.costs - inside, 0))
        self.targets = inside + np.expm1(self._ease)
        # Several multipliers swing against each other if their targets fall late.
        pace = self._pace(batch, is_patient and not (self._pid.cap and len(first) > 1))
        span = np.maximum(np.log1p(np.maximum(first - inside, 0)), np.maximum(self._ease, pace > 0))
        self._ease = np.maximum(self._ease + pace * np.maximum(span, _STEADY) * clock.advance / _FALL, 0)
        return inside + np.expm1(self._ease)

    def _pace(self, batch: Costs, is_patient: bool) -> Array:
        """How fast each target is to rise, from −1 to 1."""
        room = np.maximum(batch.limits - self.targets, 0) / 2
        behind = _relative(batch.costs - 2 * self._errors - self.targets - room, np.maximum(room, _STEADY))
        usual = _FIRST_MULTIPLIER if self._pid.cap else _STRAINED
        is_strained = np.full(len(room), is_patient) | (self._pid.integral > usual)
        # If every episode has the same cost, nothing shows how to lower it, so no other limit waits for it.
        claims = np.where(is_strained & (self._seen.latest > 0), behind, -1)
        pace = np.maximum.accumulate(np.append(-1, claims))[:-1]  # the strongest claim of an earlier limit
        binds = batch.costs + self._errors >= self.targets
        follows = (behind <= 0) & (batch._return >= self._seen.return_ or not is_patient)
        must_fall = not is_patient and np.cumsum(is_strained) == is_strained
        return pace * np.where(pace > 0, binds, follows | must_fall)

    def _is_over(self, batch: Costs, errors: float) -> Array:
        """Whether each cost is over its limit and its target, by that many standard errors."""
        return batch.costs - errors * self._errors > np.maximum(self.targets, batch.limits)

    def _next_multipliers(self, batch: Costs) -> Array:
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
