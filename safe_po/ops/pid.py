"""A PID controller with non-negative outputs, one for each constraint."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from safe_po.ops import Array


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
