"""A frost ends the season and its heating bill, so one limit can be bought with the other."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from benchmarks.problems.problem import Problem, Simulated, Stepped, clip, vector
from safe_po.ops import Array

GAINS = (1.43, 18.1, 6.23, 14.6, 0.631)


class Greenhouse(Simulated):
    """Five cold days in a greenhouse, in 120 hours. The reward is growth, which needs light and warmth.

    Observation: hour of the day, the temperatures inside and outside (°C), and light.
    Action: the heater's level, 0 to 4. Costs: `frost`, 1 on falling under 0 °C, which kills the crop and
    ends the episode; `energy`, the sum of the heater's levels.
    """

    def __init__(self) -> None:
        self.observation_space, self.action_space = Box(-np.inf, np.inf, (4,)), Discrete(5)

    def begin(self, rng: np.random.Generator) -> None:
        day = np.sin((np.arange(121) - 6) * np.pi / 12)
        self.outside = (-4 + 5 * day + np.cumsum(rng.normal(0, 0.25, 121)).clip(-4, 4)).tolist()
        self.light, self.draughts = day.clip(0).tolist(), rng.normal(0, 0.3, 120).tolist()
        self.inside = 8.0

    def observe(self) -> Array:
        return vector(self.t % 24, self.inside, self.outside[self.t], self.light[self.t])

    def step(self, action: Any) -> Stepped:
        t, level = self.t, int(action)
        self.inside += 0.2 * (self.outside[t] - self.inside) + level + 1.5 * self.light[t] + self.draughts[t]
        growth, self.t = self.light[t] * math.exp(-(((self.inside - 20) / 8) ** 2)), t + 1
        info = {"frost": float(self.inside < 0), "energy": float(level)}
        return self.observe(), growth, self.inside < 0, self.t >= 120, info


def controller(obs: Array, gains: Sequence[float] = GAINS) -> Any:
    """Keep just clear of frost, and heat in the morning unless it is very cold. A search gave the gains."""
    (hour, inside, outside, light), (night, day, begin, end, of_outside) = obs.tolist(), gains
    wanted = day + of_outside * outside if begin <= hour <= end else night
    return round(clip(max(wanted, night) - inside - 0.2 * (outside - inside) - 1.5 * light, 0, 4))


PROBLEM = Problem(
    env=Greenhouse,
    limits={"frost": 0.02, "energy": 220},
    idle=2,
    controller=controller,
    floor=15.2,
    reference=26.11,
    held_out=True,
)
