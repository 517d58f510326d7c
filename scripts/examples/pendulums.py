"""4,096 pendulums in one NumPy batch: swing up, with the torque over its rating in 10 steps of 200."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

import safe_po

HORIZON, DT, RATED_TORQUE = 200, 0.05, 1.0


def draw(rng: np.random.Generator, size: int | None) -> tuple[Any, Any]:
    return rng.uniform(-np.pi, np.pi, size), rng.uniform(-1, 1, size)


def swing(angle: Any, speed: Any, torque: Any) -> tuple[Any, Any, Any]:
    """The next angle from upright, the next speed, and the reward."""
    reward = -(angle**2 + 0.1 * speed**2 + 0.001 * torque**2)
    speed = np.clip(speed + (15 * np.sin(angle) + 3 * torque) * DT, -8, 8)
    return (angle + speed * DT + np.pi) % (2 * np.pi) - np.pi, speed, reward


class Pendulums(VectorEnv[Any, Any, Any]):
    single_observation_space = Box(-8, 8, (3,), np.float64)
    single_action_space = Box(-2, 2, (1,), np.float32)

    def __init__(self, num_envs: int = 4096) -> None:
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        (self.angle, self.speed), self.t = draw(self.np_random, self.num_envs), 0
        return self._observe(), {}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        self.angle, self.speed, reward = swing(self.angle, self.speed, actions[:, 0])
        self.t += 1
        obs, info, truncated = self._observe(), {}, np.full(self.num_envs, self.t == HORIZON)
        if self.t == HORIZON:
            info, obs = {"final_obs": obs}, self.reset()[0]
        return obs, reward, np.zeros(self.num_envs, bool), truncated, info

    def _observe(self) -> Any:
        return np.column_stack((np.cos(self.angle), np.sin(self.angle), self.speed))


@safe_po.batch_cost
def overload(step: safe_po.Step) -> Any:
    return np.abs(step.action[:, 0]) > RATED_TORQUE


if __name__ == "__main__":
    constraint = safe_po.Constraint("overload", cost=overload, limit=10)
    run = safe_po.train("cpo", Pendulums, constraints=[constraint], steps=12_000_000)
