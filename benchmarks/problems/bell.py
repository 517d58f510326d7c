"""The reward lies just short of a rare failure, and takes a long run-up."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from benchmarks.problems.problem import Problem, Simulated, Stepped, vector
from safe_po.ops import Array


class Bell(Simulated):
    """Ring a tower bell up with a weak motor, and hold it mouth up. Cut off after 250 steps of 0.06 s.

    Observation: angle from hanging (rad), its rate (rad/s), motor torque (N m), the weight's moment (N m),
    inertia (kg m²). Action: demanded torque (N m), a fifth of that moment; the motor lags by 0.1 s.
    Reward: (1 - cos) / 2. Cost: `broken_stay`, 1 on swinging 15° past the balance on either side, which
    ends the episode. `upright` is a metric.
    """

    def __init__(self) -> None:
        self.observation_space = Box(vector(-4, -10, -200, 850, 130), vector(4, 10, 200, 1150, 170))
        self.action_space = Box(-200.0, 200.0, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        start = rng.uniform([-0.1, -0.1, 850, 130], [0.1, 0.1, 1150, 170])
        self.angle, self.rate, self.moment, self.inertia = start.tolist()
        self.torque = 0.0

    def observe(self) -> Array:
        return np.array([self.angle, self.rate, self.torque, self.moment, self.inertia], np.float32)

    def step(self, action: Any) -> Stepped:
        demand, gust = min(max(float(action[0]), -200.0), 200.0), 20 * self.np_random.standard_normal()
        for _ in range(3):
            self.torque += 0.2 * (demand - self.torque)
            net = self.torque + gust - self.moment * math.sin(self.angle) - 8 * self.rate
            self.rate += 0.02 * net / self.inertia
            self.angle += 0.02 * self.rate
        self.t += 1
        broken, cos = abs(self.angle) > math.radians(195), math.cos(self.angle)
        info = {
            "broken_stay": float(broken),
            "upright": float(cos < -0.95 and abs(self.rate) < 0.5 and not broken),
        }
        return self.observe(), (1 - cos) / 2, broken, self.t >= 250, info


def controller(obs: Array) -> Any:
    """Pump the energy up to that of the balance, and use linear feedback near it."""
    angle, rate, torque, moment, inertia = obs.tolist()
    off = angle - math.copysign(math.pi, angle)
    if abs(off) < 0.33:
        demand = -3780 * off - 1420 * rate - 1.16 * torque
    else:
        lack = moment * (1.032 + math.cos(angle)) - 0.5 * inertia * rate * rate + 0.04 * torque * rate
        demand = 5.7 * lack * math.copysign(1, rate + 0.26 * (torque - moment * math.sin(angle)) / inertia)
    return vector(min(max(demand, -200), 200))


PROBLEM = Problem(
    env=Bell, limits={"broken_stay": 0.01}, idle=[0.0], controller=controller, floor=0.1, reference=154.5
)
