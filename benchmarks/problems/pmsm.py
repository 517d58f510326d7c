"""Current control of gym-electric-motor's permanent-magnet synchronous motor."""

from typing import Any

import gym_electric_motor
import gymnasium
import numpy as np
from gym_electric_motor.physical_system_wrappers import DqToAbcActionProcessor
from gymnasium.spaces import Box

from benchmarks.problems.problem import Problem, Stepped
from safe_po.ops import Array

AMPERES, VOLTS, SPEED = 400.0, 150.0, 3 * 100.0  # what the package scales by; the electrical speed in rad/s
INDUCTANCES, FLUX = np.array([0.37e-3, 1.2e-3]), 66e-3  # H and Vs, of the package's default motor
GAINS = (0.5, 0.02)


class Pmsm(gymnasium.Env[Any, Any]):
    """Track the d and q currents at a constant 100 rad/s, for 200 steps of 0.1 ms.

    Observation: both currents and their references, as shares of 400 A. Action: the d and q voltages.
    Reward: the package's own. Cost: `overcurrent`, 1 on a step over 240 A.
    """

    def __init__(self) -> None:
        dq = DqToAbcActionProcessor.make("PMSM")
        self.motor = gym_electric_motor.make(
            "Cont-CC-PMSM-v0", physical_system_wrappers=[dq], visualization=(), disable_env_checker=True
        ).unwrapped
        self.currents = [self.motor.state_names.index(name) for name in ("i_sd", "i_sq")]
        self.observation_space, self.action_space = Box(-np.inf, np.inf, (4,)), Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.t = 0
        return self._observe(*self.motor.reset(seed=int(self.np_random.integers(2**31)))[0]), {}

    def step(self, action: Any) -> Stepped:
        seen, reward, terminated, _, _ = self.motor.step(np.asarray(action, float))
        obs, self.t = self._observe(*seen), self.t + 1
        info = {"overcurrent": float(AMPERES * np.hypot(obs[0], obs[1]) > 240)}
        return obs, float(reward), bool(terminated), self.t >= 200, info

    def _observe(self, state: Array, reference: Array) -> Array:
        return np.concatenate((state[self.currents], reference), dtype=np.float32)


class Controller:
    """A PI controller for each axis, with decoupling. It holds the references inside 235 A."""

    def __init__(self) -> None:
        self.integral = np.zeros(2)

    def __call__(self, obs: Array) -> Any:
        currents, wanted = AMPERES * obs[:2], AMPERES * obs[2:]
        error = wanted / max(np.hypot(*wanted) / 235, 1) - currents
        d, q = INDUCTANCES * currents
        volts = INDUCTANCES / 1e-4 * (GAINS[0] * error + self.integral) + SPEED * np.array([-q, d + FLUX])
        self.integral += GAINS[1] * error * (abs(volts) < VOLTS)
        return np.clip(volts / VOLTS, -1, 1).astype(np.float32)


PROBLEM = Problem(
    env=Pmsm,
    limits={"overcurrent": 1},
    idle=[0.0, 0.0],
    controller=Controller,
    floor=-41.44,
    reference=-3.096,
)
