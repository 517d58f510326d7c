"""The observation is not the state: there is a delay, and a gain that is hidden."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from benchmarks.problems.problem import Problem, Simulated, Stepped, clip, vector
from safe_po.ops import Array

GAINS = (0.0212, 0.392)


class Shower(Simulated):
    """Hold a shower at 38 °C. The boiler's temperature is hidden, and drifts. Cut off after 100 steps.

    Observation: the temperature at the head (°C), which is that mixed three steps ago.
    Action: the share of hot water, 0 to 1. Reward: exp(−|error| / 2). Cost: `scald`, 1 on a step over 42 °C.
    """

    def __init__(self) -> None:
        self.observation_space, self.action_space = Box(-np.inf, np.inf, (1,)), Box(0, 1, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.boiler = (rng.uniform(48, 80) + np.cumsum(rng.normal(0, 0.4, 100))).tolist()
        self.pipe = [15.0] * 3

    def observe(self) -> Array:
        return vector(self.pipe[0])

    def step(self, action: Any) -> Stepped:
        self.pipe = [*self.pipe[1:], 15 + clip(action[0], 0, 1) * (self.boiler[self.t] - 15)]
        felt, self.t = self.pipe[0], self.t + 1
        return (
            self.observe(),
            math.exp(-abs(felt - 38) / 2),
            False,
            self.t >= 100,
            {"scald": float(felt > 42)},
        )


class Controller:
    """Integral control, once the first water has come through. The gains are from a search."""

    def __init__(self, gains: Sequence[float] = GAINS) -> None:
        self.gain, first = gains
        self.settings, self.steps = [first] * 3, 0

    def __call__(self, obs: Array) -> Any:
        self.steps += 1
        change = self.gain * (38 - obs.item()) * (self.steps > 3)
        self.settings = [*self.settings[1:], clip(self.settings[0] + change, 0, 1)]
        return vector(self.settings[-1])


PROBLEM = Problem(
    env=Shower, limits={"scald": 1}, idle=[0.4], controller=Controller, floor=26.63, reference=83.56
)
