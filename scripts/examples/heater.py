"""A small NumPy system with a cost of its own: warm a room, but keep the heating element from glowing."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

import safe_po


class Heater(gymnasium.Env[Any, Any]):
    # The policy sees the room's and the element's temperature, in °C.
    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Box(0.0, 1.0, (1,), np.float32)  # the share of full power

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.room = self.element = self.np_random.uniform(10, 16)
        self.minutes = 0
        return np.array([self.room, self.element]), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        heat = 0.2 * (self.element - self.room)
        self.element += 25 * float(action[0]) - heat
        self.room += 0.05 * heat - 0.03 * (self.room - 10)
        self.minutes += 1
        gap = abs(self.room - 21)
        info = {"cost": float(self.element > 80), "comfortable": gap < 1}
        return np.array([self.room, self.element]), -gap, False, self.minutes == 60, info


if __name__ == "__main__":
    safe_po.train("cpo", Heater, limit=2, metric="comfortable", steps=100_000)
