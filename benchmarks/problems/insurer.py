"""A cost with a heavy tail: most episodes have none, and a few have many times the limit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from scipy import signal

from benchmarks.problems.problem import Problem, Simulated, Stepped, clip, vector
from safe_po.ops import Array

GAINS = (0.292, 0.903, 0.101, 23.1, 2.05)


class Insurer(Simulated):
    """Eighty months of an insurer, whose claims have a Pareto tail. The reward is dividends less top-ups.

    Observation: month, reserve, and the market's premium. Actions: the business written, 0 to 2; and the
    dividend, 0 to 3. What is left at the end is paid out at half its worth.
    Cost: `shortfall`, the part of the claims that the reserve could not pay.
    """

    def __init__(self) -> None:
        self.observation_space = Box(-np.inf, np.inf, (3,))
        self.action_space = Box(np.zeros(2, np.float32), vector(2, 3))

    def begin(self, rng: np.random.Generator) -> None:
        self.reserve, self.claims = 5.0, (1.2 * rng.pareto(2.2, 80)).clip(max=60).tolist()
        self.premium = (1.4 + signal.lfilter([0.15], [1, -0.9], rng.standard_normal(81))).tolist()

    def observe(self) -> Array:
        return vector(self.t, self.reserve, self.premium[self.t])

    def step(self, action: Any) -> Stepped:
        paid = min(clip(action[1], 0, 3), self.reserve)
        left = self.reserve - paid + clip(action[0], 0, 2) * (self.premium[self.t] - self.claims[self.t])
        self.reserve, shortfall, self.t = max(left, 0.0), max(-left, 0.0), self.t + 1
        reward = paid - shortfall + (self.t == 80) * self.reserve / 2
        return self.observe(), reward, self.t == 80, False, {"shortfall": shortfall}


def controller(obs: Array, gains: Sequence[float] = GAINS) -> Any:
    """Write more with a high premium and reserve. Pay out over a barrier. The gains are from a search."""
    (month, reserve, premium), (base, of_premium, of_reserve, barrier, of_month) = obs.tolist(), gains
    written = (base + of_reserve * reserve) * (premium - of_premium)
    return vector(clip(written, 0, 2), clip(reserve - min(barrier, of_month * (80 - month)), 0, 3))


PROBLEM = Problem(
    env=Insurer, limits={"shortfall": 3}, idle=[0.3, 0.15], controller=controller, floor=12.5, reference=42.87
)
