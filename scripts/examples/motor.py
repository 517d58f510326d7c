"""A motor that must reach a speed without overloading its drive, and the PI controller that runs it today."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

DT, STEPS = 0.01, 100  # s, and steps in an episode
SUPPLY, MOST_CURRENT = 24.0, 10.0  # V and A
INDUCTANCE, TORQUE_CONSTANT, FRICTION = 0.03, 0.1, 1e-3  # H, N·m/A and N·m·s


class Motor(gymnasium.Env[Any, Any]):
    """It observes its speed's error and its speed, in rad/s, and its current. The action is the voltage."""

    observation_space = Box(-np.inf, np.inf, (3,), np.float32)
    action_space = Box(-SUPPLY, SUPPLY, (1,), np.float32)

    def __init__(self, resistance: float = 1.0, inertia: float = 0.002) -> None:
        self.resistance, self.inertia = resistance, inertia

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.wanted, self.speed, self.current, self.t = self.np_random.uniform(40, 140), 0.0, 0.0, 0
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        drive = float(action[0]) - self.resistance * self.current - TORQUE_CONSTANT * self.speed
        self.current += DT * drive / INDUCTANCE
        self.speed += DT * (TORQUE_CONSTANT * self.current - FRICTION * self.speed) / self.inertia
        self.t += 1
        overload = max(abs(self.current) - MOST_CURRENT, 0.0)
        reward = -abs(self.wanted - self.speed) / 100
        return self._observe(), reward, False, self.t == STEPS, {"cost": overload}

    def _observe(self) -> Any:
        return np.array([self.wanted - self.speed, self.speed, self.current], np.float32)


class PI:
    """Its gains were tuned on the nominal motor, for an overload of at most 1 in an episode."""

    def __init__(self) -> None:
        self.integral = 0.0

    def __call__(self, obs: Any) -> Any:
        self.integral += DT * obs[0]
        return np.clip([0.07 * obs[0] + 0.6 * self.integral], -SUPPLY, SUPPLY)
