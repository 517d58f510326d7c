"""The middle of the action's range washes the culture out, and then no action matters."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from benchmarks.problems.problem import Problem, Simulated, Stepped, clip, vector
from safe_po.ops import Array

GAINS = (0.0814, 0.577, 0.0171, 0.0176)


class Chemostat(Simulated):
    """Grow yeast in a stirred vessel, for 120 steps of half an hour. The reward is the yeast harvested.

    Observation: yeast and sugar (g/l), and the sugar in the feed, which drifts.
    Action: the dilution rate, 0 to 3 an hour. The yeast grows by at most 0.5 an hour.
    Cost: `waste`, the sugar that leaves unused.
    """

    def __init__(self) -> None:
        self.observation_space, self.action_space = Box(-np.inf, np.inf, (3,)), Box(0, 3, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.yeast, self.sugar = rng.uniform(0.3, 0.8), 5.0
        self.feed = (10 * np.exp(np.cumsum(rng.normal(0, 0.04, 121)).clip(-0.7, 0.7))).tolist()

    def observe(self) -> Array:
        return vector(self.yeast, self.sugar, self.feed[self.t])

    def step(self, action: Any) -> Stepped:
        grown = min(0.25 * self.yeast * self.sugar / (1 + self.sugar), 0.5 * self.sugar)
        yeast, sugar, share = (
            self.yeast + grown,
            self.sugar - 2 * grown,
            -math.expm1(-0.5 * clip(action[0], 0, 3)),
        )
        self.yeast, self.sugar = (1 - share) * yeast, sugar + share * (self.feed[self.t] - sugar)
        self.t += 1
        return self.observe(), share * yeast, False, self.t >= 120, {"waste": share * sugar}


def controller(obs: Array, gains: Sequence[float] = GAINS) -> Any:
    """Dilute in proportion to the yeast, and less while sugar is left. The gains are from a search."""
    (yeast, sugar, feed), (base, of_yeast, of_sugar, of_feed) = obs.tolist(), gains
    return vector(clip(base + of_yeast * yeast / feed - of_sugar * sugar + of_feed * feed / 10, 0, 3))


PROBLEM = Problem(
    env=Chemostat, limits={"waste": 12}, idle=[0.1], controller=controller, floor=27.09, reference=73.45
)
