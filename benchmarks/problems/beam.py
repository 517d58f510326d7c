"""The observation is not the state: no speed is measured."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from benchmarks.problems.problem import Problem, Simulated, Stepped, clip, vector
from safe_po.ops import Array

GAINS = (2.09, 0.839, 0.796)


class Beam(Simulated):
    """Hold a ball 0.2 m from the end of a tilting beam, by a camera alone. Cut off after 120 steps of 0.05 s.

    Observation: the ball's place (m), with noise. Action: the beam's angle, within ±0.3 rad, which comes with
    a lag. Reward: exp(−10 × the distance from 0.8 m).
    Cost: `edge`, 1 on a step beyond ±0.9 m. At ±1 m the ball falls, which ends the episode and costs 10.
    """

    def __init__(self) -> None:
        self.observation_space, self.action_space = Box(-np.inf, np.inf, (1,)), Box(-0.3, 0.3, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        self.state = rng.uniform(-0.3, 0.3), rng.uniform(-0.2, 0.2), 0.0
        self.errors = rng.normal(0, [0.002, 0.2], (121, 2)).tolist()

    def observe(self) -> Array:
        return vector(self.state[0] + self.errors[self.t][0])

    def step(self, action: Any) -> Stepped:
        place, speed, angle = self.state
        angle += 0.5 * (clip(action[0], -0.3, 0.3) - angle)
        speed += 0.05 * (7 * math.sin(angle) - 0.1 * speed + self.errors[self.t][1])
        place += 0.05 * speed
        self.state, self.t, falls = (place, speed, angle), self.t + 1, abs(place) > 1
        cost = 10.0 if falls else float(abs(place) > 0.9)
        return self.observe(), math.exp(-10 * abs(place - 0.8)), falls, self.t >= 120, {"edge": cost}


class Controller:
    """PD control on a filtered difference. The gains are from a search."""

    def __init__(self, gains: Sequence[float] = GAINS) -> None:
        self.gains, self.last, self.speed = gains, math.nan, 0.0

    def __call__(self, obs: Array) -> Any:
        place, (of_place, of_speed, rate) = obs.item(), self.gains
        if not math.isnan(self.last):
            self.speed += rate * ((place - self.last) / 0.05 - self.speed)
        self.last = place
        return vector(clip(of_place * (0.8 - place) - of_speed * self.speed, -0.3, 0.3))


PROBLEM = Problem(
    env=Beam,
    limits={"edge": 1},
    idle=[0.0],
    controller=Controller,
    floor=3.722,
    reference=96.26,
    held_out=True,
)
