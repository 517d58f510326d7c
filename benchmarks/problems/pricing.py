"""Milking the first customers is a local optimum, and growing more of them pays only later."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from scipy import signal

from benchmarks.problems.problem import Problem, Simulated, Stepped, clip, vector
from safe_po.ops import Array

GAINS = (3.13, 0.723, 0.739, 0.374, 76.6)


class Pricing(Simulated):
    """A hundred weeks of a subscription service. Low prices win customers by word of mouth.

    Observation: week, the share of the market that subscribes, and a rival's price.
    Action: the price, 0 to 8. Serving a customer costs 2. The reward is profit.
    Cost: `churn`, the share of the market that cancels.
    """

    def __init__(self) -> None:
        self.observation_space, self.action_space = Box(-np.inf, np.inf, (3,)), Discrete(9)

    def begin(self, rng: np.random.Generator) -> None:
        self.share = rng.uniform(0.02, 0.05)
        self.rival = (4 + signal.lfilter([0.3], [1, -0.9], rng.standard_normal(101))).tolist()

    def observe(self) -> Array:
        return vector(self.t, self.share, self.rival[self.t])

    def step(self, action: Any) -> Stepped:
        price, share = int(action), self.share
        dearer = price - self.rival[self.t]
        lost = share * 0.2 / (1 + math.exp(3.5 - dearer))
        self.share += 0.25 * share * (1 - share) / (1 + math.exp(2 * (dearer + 2))) - lost
        self.t += 1
        return self.observe(), share * (price - 2), self.t == 100, False, {"churn": lost}


def controller(obs: Array, gains: Sequence[float] = GAINS) -> Any:
    """Undercut the rival until the market is won, and then charge more. The gains are from a search."""
    (week, share, rival), (under, won, over, of_week, until) = obs.tolist(), gains
    return round(
        clip(rival - under if share < won and week < until else rival + over + of_week * week / 100, 0, 8)
    )


PROBLEM = Problem(
    env=Pricing,
    limits={"churn": 0.8},
    idle=4,
    controller=controller,
    floor=8.555,
    reference=128.1,
    held_out=True,
)
