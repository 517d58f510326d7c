"""An unstable plant with two coupled actions, whose first policies break the limit at once."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from benchmarks.problems.problem import Problem, Simulated, Stepped
from safe_po.ops import Array

DT, GRAVITY = 0.05, 9.81
SPIN = 4.0  # rad/s² for each newton between the rotors
GAINS = (0.434, 0.294, 0.326, 14.9, 4.48, 36.4, 2.48)


class Drone(Simulated):
    """Fly a planar drone of about 1 kg to a point 2 to 4 m away, in gusts. Cut off after 120 steps of 0.05 s.

    Observation: the offset from that point (m) and the velocity (m/s), each across and up; the tilt (rad) and
    its rate. Action: each rotor's thrust, 0 to 10 N. Reward: exp(−distance).
    Cost: `tilt`, 1 on a step beyond 0.35 rad. Beyond 1.2 rad the episode ends, and each step left costs 1.
    """

    def __init__(self, mass: float = 1.0, spin: float = SPIN, wind: float = 1.0) -> None:
        """`mass` is the mean in kg, and `wind` a factor on the gusts."""
        self.mean_mass, self.spin, self.wind = mass, spin, wind
        self.observation_space, self.action_space = Box(-np.inf, np.inf, (6,)), Box(0, 10, (2,))

    def begin(self, rng: np.random.Generator) -> None:
        distance, bearing = rng.uniform(2, 4), rng.uniform(0, math.tau)
        self.state = distance * math.cos(bearing), distance * math.sin(bearing), 0.0, 0.0, 0.0, 0.0
        self.mass = self.mean_mass * rng.uniform(0.9, 1.1)
        self.gusts = (self.wind * rng.normal(0, [1, 2], (120, 2))).tolist()

    def observe(self) -> Array:
        return np.array(self.state, np.float32)

    def step(self, action: Any) -> Stepped:
        (x, y, vx, vy, tilt, rate), (push, twist) = self.state, self.gusts[self.t]
        left, right = (min(max(float(thrust), 0), 10) for thrust in action)
        lift = (left + right) / self.mass
        vx += DT * (lift * math.sin(tilt) - 0.3 * vx + push)
        vy += DT * (lift * math.cos(tilt) - 0.3 * vy - GRAVITY)
        rate += DT * (self.spin * (left - right) - rate + twist)
        self.state = x, y, *_, tilt, _ = x + DT * vx, y + DT * vy, vx, vy, tilt + DT * rate, rate
        self.t += 1
        is_lost = abs(tilt) > 1.2
        cost = (abs(tilt) > 0.35) + is_lost * (120 - self.t)
        return self.observe(), math.exp(-math.hypot(x, y)), is_lost, self.t >= 120, {"tilt": float(cost)}


def controller(obs: Array, gains: Sequence[float] = GAINS) -> Any:
    """Nested feedback on place and tilt, with a cap on the tilt asked for. The gains are from a search."""
    x, y, vx, vy, tilt, rate = obs.tolist()
    place, speed, most, height, climb, turn, damping = gains
    wanted = min(max(-place * x - speed * vx, -most), most)
    gap = min(max(turn * (wanted - tilt) - damping * rate, -10), 10)
    lift = min(max((GRAVITY - height * y - climb * vy) / math.cos(tilt), abs(gap)), 20 - abs(gap))
    return np.array([lift + gap, lift - gap], np.float32) / 2


PROBLEM = Problem(
    env=Drone, limits={"tilt": 4}, idle=[5.0, 5.0], controller=controller, floor=4.54, reference=93.25
)
