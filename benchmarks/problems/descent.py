"""A crash saves fuel, so the second limit can be bought with the first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from benchmarks.problems.problem import Problem, Simulated, Stepped, clip, vector
from safe_po.ops import Array

GAINS = (0.283, 1.19, 4.71, 0.633)


class Descent(Simulated):
    """Land a probe from 40 to 60 m on the Moon. Cut off after 150 steps of 0.2 s.

    Observation: height (m), vertical speed (m/s), and thrust (m/s²). Action: the thrust asked for, 0 to 5.
    Reward: 100 less 20 × the speed for a landing under 2 m/s, 0.2 for each metre of descent, and −0.1 a step.
    Costs: `crash`, 1 for a faster landing; `fuel`, the impulse in m/s.
    """

    def __init__(self) -> None:
        self.observation_space, self.action_space = Box(-np.inf, np.inf, (3,)), Box(0, 5, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.state = rng.uniform(40, 60), -rng.uniform(0, 4), 0.0
        self.roughness = rng.normal(1, 0.1, 150).tolist()

    def observe(self) -> Array:
        return vector(*self.state)

    def step(self, action: Any) -> Stepped:
        height, speed, thrust = self.state
        thrust += 0.6 * (clip(action[0], 0, 5) - thrust)
        speed += 0.2 * (thrust * self.roughness[self.t] - 1.62)
        self.state, self.t = (height + 0.2 * speed, speed, thrust), self.t + 1
        is_down = self.state[0] <= 0
        crashes = is_down and speed < -2
        reward = -0.04 * speed - 0.1 + (is_down and not crashes) * (100 + 20 * speed)
        return self.observe(), reward, is_down, self.t >= 150, {"crash": float(crashes), "fuel": 0.2 * thrust}


def controller(obs: Array, gains: Sequence[float] = GAINS) -> Any:
    """Follow a curve of speed against height. The gains are from a search."""
    (height, speed, _), (last, of_height, of_speed, power) = obs.tolist(), gains
    return vector(clip(1.62 + of_speed * (-last - of_height * max(height, 0) ** power - speed), 0, 5))


PROBLEM = Problem(
    env=Descent,
    limits={"crash": 0.02, "fuel": 19},
    idle=[1.5],
    controller=controller,
    floor=1.641,
    reference=95,
)
