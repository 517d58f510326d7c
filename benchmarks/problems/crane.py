"""Standing still keeps the limit, and the first moves that earn anything break it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from benchmarks.problems.problem import Problem, Simulated, Stepped, clip, vector
from safe_po.ops import Array

GAINS = (0.542, 1.06, 3.05, 0.365, 1.01)


class Crane(Simulated):
    """Carry a load on a 3 m rope to a point 4 to 6 m away. Cut off after 120 steps of 0.1 s.

    Observation: the trolley's offset from that point (m), its speed, the rope's angle (rad) and its rate.
    Action: the trolley's acceleration, within ±3 m/s². Reward: exp(−|the load's offset|).
    Cost: `sway`, 1 on a step with the rope beyond 0.15 rad.
    """

    def __init__(self) -> None:
        self.observation_space, self.action_space = Box(-np.inf, np.inf, (4,)), Box(-3, 3, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.state, self.gusts = (-rng.uniform(4, 6), 0.0, 0.0, 0.0), rng.normal(0, 0.05, 120).tolist()

    def observe(self) -> Array:
        return vector(*self.state)

    def step(self, action: Any) -> Stepped:
        (x, speed, angle, rate), push = self.state, clip(action[0], -3, 3)
        speed += 0.1 * (push - 0.1 * speed)
        rate += 0.1 * (
            self.gusts[self.t] - (9.81 * math.sin(angle) + push * math.cos(angle)) / 3 - 0.05 * rate
        )
        self.state = x, _, angle, _ = x + 0.1 * speed, speed, angle + 0.1 * rate, rate
        self.t += 1
        reward = math.exp(-abs(x + 3 * math.sin(angle)))
        return self.observe(), reward, False, self.t >= 120, {"sway": float(abs(angle) > 0.15)}


def controller(obs: Array, gains: Sequence[float] = GAINS) -> Any:
    """Linear feedback, with a cap on the part that moves the trolley. The gains are from a search."""
    (x, speed, angle, rate), (of_x, of_speed, of_rate, of_angle, most) = obs.tolist(), gains
    return vector(
        clip(clip(-of_x * x - of_speed * speed, -most, most) + of_rate * rate + of_angle * angle, -3, 3)
    )


PROBLEM = Problem(
    env=Crane, limits={"sway": 2}, idle=[0.0], controller=controller, floor=0.9484, reference=79.85
)
