"""The controller of the target: which constraints an update obeys, and how hard, for every algorithm.

A cost's target is its limit less the margin. A PID controller answers the excess over it, with an offset
to the target where the algorithm predicts its step's cost, and with a Lagrange multiplier where it does not.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from safe_po.algos.batch import Batch
from safe_po.ops import Array
from safe_po.settings.groups import MultiplierSettings, OffsetSettings
from safe_po.settings.schedule import along_cosine, ramp

# A large offset takes long to unwind, so only a large gain may go past the least cap. Both are in limits.
_LEAST_CAP = 2.0
_CAP_PER_GAIN = 12.0
# Under the rule "gains":
_OFFSET_KP, _MOST_OF_REACH = 0.3, 0.9
_LEAST_RATE, _FIRST_MULTIPLIER = 0.3, 1.0
_LAST_STIFFNESS = 5.0  # times kp, since short steps answer a multiplier slowly
_STEADY = 0.2  # of its target: the unit of error of a cost that has no spread
_MANY_EPISODES = 100


class PID:
    """With `kp` and `kd` at zero this is projected dual ascent."""

    def __init__(self, kp: float, ki: float, kd: float, cap: float) -> None:
        self._kp, self._ki, self._kd, self._cap = kp, ki, kd, cap
        self._integral: Array | float = 0.0
        self._previous: Array | None = None

    def update(self, error: Array, *, patient: bool = False, stiffness: float = 1.0) -> Array:
        """If `patient`, an integral at zero stays there until the error stops falling."""
        falling = self._previous is None or error < self._previous
        waiting = patient & falling & (self._integral == 0)
        self._integral = np.clip(self._integral + self._ki * np.where(waiting, 0.0, error), 0.0, self._cap)
        # The derivative resists a rising cost, and lets a falling one fall.
        rise = 0.0 if self._previous is None else np.maximum(error - self._previous, 0.0)
        self._previous = error
        return np.clip(stiffness * self._kp * error + self._integral + self._kd * rise, 0.0, self._cap)

    def update_share(self, error: Array) -> Array:
        """A share of what one step can do."""
        self._integral = np.clip(self._integral + self._ki * error, 0.0, _MOST_OF_REACH)
        return np.clip(_OFFSET_KP * error + self._integral, 0.0, _MOST_OF_REACH)

    def update_in_proportion(self, error: Array, stiffness: float, inactive: Array) -> Array:
        """The output moves in proportion to itself, so it finds its level in any range.

        It starts high, since from zero it would rise only after the limit was broken.
        """
        if self._previous is None:
            self._integral = np.full(len(error), min(_FIRST_MULTIPLIER, self._cap))
        waiting = inactive & (self._integral <= _FIRST_MULTIPLIER)
        return self.update(
            np.where(waiting, 0.0, error) * (_LEAST_RATE + self._integral), stiffness=stiffness
        )

    def state_dict(self) -> dict[str, Any]:
        return {"integral": self._integral, "previous": self._previous}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._integral, self._previous = state["integral"], state["previous"]


class Controller:
    def __init__(self, settings: OffsetSettings | MultiplierSettings, raw_costs: bool = False) -> None:
        self._settings, self._raw_costs = settings, raw_costs
        if isinstance(settings, OffsetSettings):
            self.pid = PID(
                0.0, settings.integral_gain, 0.0, max(_LEAST_CAP, _CAP_PER_GAIN * settings.integral_gain)
            )
        else:
            self.pid = PID(settings.kp, settings.ki, settings.kd, settings.max_multiplier)

    def active(self, batch: Batch) -> Array:
        """The indices of the constraints that an update obeys."""
        return np.flatnonzero(~(batch.inactive & self._settings.skip_inactive))

    def constraints(self, batch: Batch, reach: Array | None = None) -> tuple[Array, dict[str, float]]:
        """How far each active cost is above its offset target, and diagnostics.

        `reach` is the most that a step is predicted to change each of them.
        """
        active, targets = self.active(batch), self._targets(batch)
        excess = batch.costs - targets
        if batch._spreads is None:
            # An offset for a first policy's excess, which is no fault of the steps, would hold the cost at 0.
            offsets = self.pid.update(excess * batch.units if self._raw_costs else excess, patient=True)
        else:
            error, scales = _relative(excess, targets, batch._spreads)
            # A step overrates its effect on a cost in proportion to its reach, so that is the unit.
            scales[active] = scales[active] if reach is None else reach
            offsets = scales * self.pid.update_share(error)
        logged = _logged(batch, tightening=offsets * batch.units, target=targets * batch.units)
        return (excess + offsets)[active], logged

    def multipliers(self, batch: Batch) -> tuple[Array, dict[str, float]]:
        """Each constraint's weight, which is zero if it is inactive, and diagnostics."""
        assert isinstance(self._settings, MultiplierSettings)
        targets = self._targets(batch)
        if batch._spreads is None:
            excess = np.minimum(batch.costs - targets, self._settings.max_error)
            multipliers = self.pid.update(excess * batch.units if self._raw_costs else excess)
        else:
            # Many episodes measure an excess well. Answered slowly, it lets a softmax drop the safe option.
            spreads = batch._spreads * min(1, (_MANY_EPISODES / batch.episodes) ** 0.5)
            error, _ = _relative(batch.costs - targets, _STEADY * targets, spreads)
            stiffness = along_cosine(1.0, _LAST_STIFFNESS, ramp(batch.progress, 0.5, 0.9))
            multipliers = self.pid.update_in_proportion(error, stiffness, batch.inactive)
        active, weights = self.active(batch), np.zeros(len(targets))
        weights[active] = multipliers[active]
        return weights, _logged(batch, multiplier=multipliers, target=targets * batch.units)

    def _targets(self, batch: Batch) -> Array:
        if batch._targets is not None:
            return batch._targets
        margins = self._settings.margin if batch._margins is None else batch._margins
        if isinstance(self._settings, OffsetSettings):
            margins = 1 - (1 - margins) ** along_cosine(self._settings.early_margins, 1.0, batch.progress)
        return batch.limits - margins * np.abs(batch.limits)


def _relative(excess: Array, targets: Array, spreads: Array) -> tuple[Array, Array]:
    """The excess in a unit that suits rare and steady costs alike, within ±1, and that unit."""
    scales = np.abs(targets) + spreads
    return np.clip(excess / np.where(scales > 0, scales, 1), -1, 1), scales


def with_slack_share(c: Array, share: float) -> Array:
    return np.where(c < 0, share * c, c)


def _logged(batch: Batch, **columns: Array) -> dict[str, float]:
    return {
        f"{column}.{name}": value
        for column, values in columns.items()
        for name, value in zip(batch.names, values, strict=True)
    }
