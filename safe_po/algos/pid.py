"""A PID controller whose output is a Lagrange multiplier (Stooke et al., 2020)."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from safe_po.ops import Array


class PID:
    """With `kp` and `kd` at zero this is projected dual ascent."""

    def __init__(self, kp: float, ki: float, kd: float, cap: float) -> None:
        self._kp, self._ki, self._kd, self.cap = kp, ki, kd, cap
        self.integral: Array | float = 0.0
        self.previous: Array | None = None

    @classmethod
    def of(cls, settings: Any) -> Self:
        """From an algorithm's settings. Those of one that has no multipliers give no gains."""
        return cls(*(getattr(settings, name, 0.0) for name in ("kp", "ki", "kd", "max_multiplier")))

    def update(self, error: Array, *, stiffness: float = 1.0) -> Array:
        """The multipliers for an array of errors. `stiffness` is a factor on `kp`."""
        self.integral = np.clip(self.integral + self._ki * error, 0.0, self.cap)
        # The derivative resists a rising cost, and lets a falling one fall.
        rise = 0.0 if self.previous is None else np.maximum(error - self.previous, 0.0)
        self.previous = error
        return np.clip(stiffness * self._kp * error + self.integral + self._kd * rise, 0.0, self.cap)

    def state_dict(self) -> dict[str, Any]:
        return {"integral": self.integral, "previous": self.previous}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.integral, self.previous = state["integral"], state["previous"]
