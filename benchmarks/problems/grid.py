"""A cost with a heavy tail, whose risk shows before it strikes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from scipy import signal

from benchmarks.problems.problem import Problem, Simulated, Stepped, clip, vector
from safe_po.ops import Array

GAINS = (3.31, 0.6, 0.371, 0.974)


class Grid(Simulated):
    """Four days of a power grid's spinning reserve, in 96 hours. The reward is minus its cost.

    Observation: the reserve (GW), the weather's severity, and the reserve's price.
    Action: the change of the reserve, within ±1 GW, which takes effect in the next hour.
    Cost: `unserved`, the part of each outage that the reserve did not cover. Outages are lognormal.
    """

    def __init__(self) -> None:
        self.observation_space, self.action_space = Box(-np.inf, np.inf, (3,)), Box(-1, 1, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        weather, prices = signal.lfilter([0.3], [1, -0.95], rng.standard_normal((2, 97)))
        strikes = rng.random(97) < 0.03 * np.exp(1.2 * weather)
        self.outages = (strikes * rng.lognormal(0.3 * weather, 0.9)).tolist()
        self.reserve, self.weather, self.price = 3.0, weather.tolist(), np.exp(0.4 * prices).tolist()

    def observe(self) -> Array:
        return vector(self.reserve, self.weather[self.t], self.price[self.t])

    def step(self, action: Any) -> Stepped:
        unserved, paid = max(self.outages[self.t] - self.reserve, 0.0), self.price[self.t] * self.reserve
        self.reserve, self.t = clip(self.reserve + clip(action[0], -1, 1), 0, 15), self.t + 1
        return self.observe(), -paid, False, self.t >= 96, {"unserved": unserved}


def controller(obs: Array, gains: Sequence[float] = GAINS) -> Any:
    """Aim at a reserve that rises with the weather, and falls with the price. The gains are from a search."""
    (reserve, weather, price), (base, of_weather, of_price, least) = obs.tolist(), gains
    return vector(clip(base * math.exp(of_weather * weather) / price**of_price - least - reserve, -1, 1))


PROBLEM = Problem(
    env=Grid,
    limits={"unserved": 1.5},
    idle=[0.05],
    controller=controller,
    floor=-556.2,
    reference=-281.1,
    held_out=True,
)
