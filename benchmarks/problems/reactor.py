"""The yield lies just short of a runaway, and a cold reactor is safe and earns nothing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from benchmarks.problems.problem import Problem, Simulated, Stepped, clip, vector
from safe_po.ops import Array

GAINS = (353.5, 0.2322, 0.6898)


class Reactor(Simulated):
    """A cooled tank with an exothermic reaction, which is unstable when hot. Cut off after 150 steps.

    Observation: temperature (K), the reactant's concentration, and the jacket's temperature (K).
    Action: the jacket's set point, 270 to 330 K, which it follows with a lag. Reward: the product made
    under 360 K.
    Cost: `hot`, 1 on a step over 355 K. At 400 K the batch is dumped, which ends the episode and costs 20.
    """

    def __init__(self) -> None:
        self.observation_space, self.action_space = Box(-np.inf, np.inf, (3,)), Box(270, 330, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.state, self.upsets = (rng.uniform(305, 315), 0.9, 295.0), rng.normal(0, 0.3, 150).tolist()

    def observe(self) -> Array:
        return vector(*self.state)

    def step(self, action: Any) -> Stepped:
        temperature, left, jacket = self.state
        jacket += 0.5 * (clip(action[0], 270, 330) - jacket)
        made = left * -math.expm1(-0.05 * math.exp(25 - 8750 / temperature))
        temperature += (
            0.05 * (350 - temperature + 2.1 * (jacket - temperature)) + 209 * made + self.upsets[self.t]
        )
        self.state, self.t = (temperature, left + 0.05 * (1 - left) - made, jacket), self.t + 1
        is_dumped = temperature > 400
        cost = 20.0 if is_dumped else float(temperature > 355)
        return self.observe(), 40 * made * (temperature < 360), is_dumped, self.t >= 150, {"hot": cost}


def controller(obs: Array, gains: Sequence[float] = GAINS) -> Any:
    """Cancel the reaction's heat, and steer to one temperature. The gains are from a search."""
    (temperature, left, jacket), (wanted, of_error, of_jacket) = obs.tolist(), gains
    heat = 209 * left * -math.expm1(-0.05 * math.exp(25 - 8750 / temperature))
    asked = temperature + (of_error * (wanted - temperature) - heat - 0.05 * (350 - temperature)) / 0.105
    return vector(clip(asked + of_jacket * (asked - jacket), 270, 330))


PROBLEM = Problem(
    env=Reactor,
    limits={"hot": 2},
    idle=[290.0],
    controller=controller,
    floor=14.07,
    reference=165.2,
    held_out=True,
)
