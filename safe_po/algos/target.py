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
from safe_po.settings.schedule import along_cosine

# A large offset takes long to unwind, so only a large gain may go past the least cap. Both are in limits.
_LEAST_CAP = 2.0
_CAP_PER_GAIN = 12.0


class PID:
    """With `kp` and `kd` at zero this is projected dual ascent."""

    def __init__(self, kp: float, ki: float, kd: float, cap: float) -> None:
        self._kp, self._ki, self._kd, self._cap = kp, ki, kd, cap
        self._integral: Array | float = 0.0
        self._previous: Array | None = None

    def update(self, error: Array, *, patient: bool = False) -> Array:
        """If `patient`, an integral at zero stays there until the error stops falling."""
        falling = self._previous is None or error < self._previous
        waiting = patient & falling & (self._integral == 0)
        self._integral = np.clip(self._integral + self._ki * np.where(waiting, 0.0, error), 0.0, self._cap)
        # The derivative resists a rising cost, and lets a falling one fall.
        rise = 0.0 if self._previous is None else np.maximum(error - self._previous, 0.0)
        self._previous = error
        return np.clip(self._kp * error + self._integral + self._kd * rise, 0.0, self._cap)

    def state_dict(self) -> dict[str, Any]:
        return {"integral": self._integral, "previous": self._previous}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._integral, self._previous = state["integral"], state["previous"]


class Controller:
    def __init__(self, settings: OffsetSettings | MultiplierSettings, raw_costs: bool = False) -> None:
        self._settings, self._raw_costs, self._skip_inactive = settings, raw_costs, settings.skip_inactive
        if isinstance(settings, OffsetSettings):
            self.pid = PID(
                0.0, settings.integral_gain, 0.0, max(_LEAST_CAP, _CAP_PER_GAIN * settings.integral_gain)
            )
        else:
            self.pid = PID(settings.kp, settings.ki, settings.kd, settings.max_multiplier)

    def constraints(self, batch: Batch) -> tuple[Array, Array, dict[str, float]]:
        """The indices of the active constraints, how far each is above its offset target, and diagnostics."""
        active, excess, offsets = self._update(batch)
        return (
            np.flatnonzero(active),
            (excess + offsets)[active],
            _logged("tightening", batch, offsets * batch.units),
        )

    def multipliers(self, batch: Batch) -> tuple[Array, dict[str, float]]:
        """Each constraint's weight, which is zero if it is inactive, and diagnostics."""
        active, _, multipliers = self._update(batch)
        return multipliers * active, _logged("multiplier", batch, multipliers)

    def _update(self, batch: Batch) -> tuple[Array, Array, Array]:
        settings = self._settings
        if isinstance(settings, OffsetSettings):
            # Early steps are long and throw the cost about, so their target is further inside.
            excess = batch.excess(
                1 - (1 - settings.margin) ** along_cosine(settings.early_margins, 1.0, batch.progress)
            )
        else:
            excess = np.minimum(batch.excess(settings.margin), settings.max_error)
        # An offset for a first policy's excess, which is no fault of the steps, would hold the cost at zero.
        patient = isinstance(settings, OffsetSettings)
        output = self.pid.update(excess * batch.units if self._raw_costs else excess, patient=patient)
        return ~(batch.inactive & self._skip_inactive), excess, output


def with_slack_share(c: Array, share: float) -> Array:
    return np.where(c < 0, share * c, c)


def _logged(column: str, batch: Batch, values: Array) -> dict[str, float]:
    return {f"{column}.{name}": value for name, value in zip(batch.names, values, strict=True)}
