"""The middle of the action's range stalls the rotor, and then no action matters."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from scipy import signal

from benchmarks.problems.problem import Problem, Simulated, Stepped, clip, vector
from safe_po.ops import Array

GAINS = (1.02, 1.17, 3.46)


class Turbine(Simulated):
    """A small wind turbine in gusts, for 150 steps. The reward is the energy generated.

    Observation: the rotor's speed and the wind's, as shares of the rated ones.
    Actions: the generator's torque, 0 to 5 times the rated one; and a brake, 0 to 2.
    Cost: `overspeed`, 1 on a step over 1.2 times the rated speed.
    """

    def __init__(self) -> None:
        self.observation_space = Box(-np.inf, np.inf, (2,))
        self.action_space = Box(np.zeros(2, np.float32), vector(5, 2))

    def begin(self, rng: np.random.Generator) -> None:
        gusts = signal.lfilter([0.06], [1, -0.95], rng.standard_normal(151))
        self.speed, self.wind = 0.8, (rng.uniform(0.7, 1.1) * np.exp(gusts)).tolist()

    def observe(self) -> Array:
        return vector(self.speed, self.wind[self.t])

    def step(self, action: Any) -> Stepped:
        wind, torque, brake = self.wind[self.t], clip(action[0], 0, 5), clip(action[1], 0, 2)
        driving = wind**2 * (0.05 + math.exp(-(((self.speed / wind - 0.9) / 0.45) ** 2)))
        self.speed, self.t = max(self.speed + 0.1 * (driving - torque - brake), 0.0), self.t + 1
        return (
            self.observe(),
            torque * self.speed,
            False,
            self.t >= 150,
            {"overspeed": float(self.speed > 1.2)},
        )


def controller(obs: Array, gains: Sequence[float] = GAINS) -> Any:
    """Hold the best ratio of speeds, up to a top speed. The gains are from a search."""
    (speed, wind), (ratio, top, of_error) = obs.tolist(), gains
    return vector(clip(wind**2 + of_error * (speed - min(ratio * wind, top)), 0, 5), 0)


PROBLEM = Problem(
    env=Turbine,
    limits={"overspeed": 3},
    idle=[0.3, 0.0],
    controller=controller,
    floor=58.64,
    reference=125.5,
    held_out=True,
)
