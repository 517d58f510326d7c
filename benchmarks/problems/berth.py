"""The best place is close to a wall, where a rare gust ends the episode."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from scipy import signal

from benchmarks.problems.problem import Problem, Simulated, Stepped, clip, vector
from safe_po.ops import Array

GAINS = (0.805, 0.145, 0.721, 0.437, 1.72)


class Berth(Simulated):
    """Hold a supply vessel close to a platform, in a swell. Cut off after 120 steps of 1 s.

    Observation: the gap (m), the speed at which it opens, the thrust and the wind's push (m/s²).
    Action: the thrust asked for, within ±0.3, which comes with a lag. Reward: exp(−gap / 4).
    Cost: `contact`, 1 on touching the platform, which ends the episode.
    """

    def __init__(self) -> None:
        self.observation_space, self.action_space = Box(-np.inf, np.inf, (4,)), Box(-0.3, 0.3, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.state, self.waves = (rng.uniform(10, 15), 0.0, 0.0), rng.normal(0, 0.05, 120).tolist()
        self.wind = signal.lfilter([0.03], [1, -0.9], rng.standard_normal(121)).tolist()

    def observe(self) -> Array:
        return vector(*self.state, self.wind[self.t])

    def step(self, action: Any) -> Stepped:
        gap, speed, thrust = self.state
        thrust += 0.4 * (clip(action[0], -0.3, 0.3) - thrust)
        speed += thrust + self.wind[self.t] + self.waves[self.t] - 0.1 * speed
        self.state, self.t, touches = (gap + speed, speed, thrust), self.t + 1, gap + speed <= 0
        return (
            self.observe(),
            math.exp(-max(gap + speed, 0) / 4),
            touches,
            self.t >= 120,
            {"contact": float(touches)},
        )


def controller(obs: Array, gains: Sequence[float] = GAINS) -> Any:
    """Linear feedback about one gap. The gains are from a search."""
    (gap, speed, thrust, wind), (wanted, of_gap, of_speed, of_thrust, of_wind) = obs.tolist(), gains
    return vector(
        clip(of_gap * (wanted - gap) - of_speed * speed - of_thrust * thrust - of_wind * wind, -0.3, 0.3)
    )


PROBLEM = Problem(
    env=Berth,
    limits={"contact": 0.02},
    idle=[0.0],
    controller=controller,
    floor=7.458,
    reference=89.03,
    held_out=True,
)
