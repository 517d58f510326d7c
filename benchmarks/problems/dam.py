"""The middle of the actions' range drains the reservoir, and one cost has a heavy tail."""

import math
from functools import cache
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from scipy import ndimage, signal

from benchmarks.problems.problem import Problem, Simulated, Stepped, clip, vector
from safe_po.ops import Array

HOURS = np.arange(169) % 24
TARIFF = 30 + 45 * np.exp(-(((HOURS - 8) / 2) ** 2)) + 80 * np.exp(-(((HOURS - 19) / 2.5) ** 2))  # $/MWh


def _route(
    level: Any, inflow: Any, turbine: Any, spill: Any, area: float, least: Any = min, most: Any = max
) -> Any:
    """An hour of the reservoir: its next level, the flow downstream, and MWh made."""
    metres = 0.0036 / area  # of level, for 1 m³/s
    there = (level - 30) / metres + inflow
    release = most(least(turbine + spill, there), there - 10 / metres)
    return 30 + (there - release) * metres, release, 0.0088 * least(turbine, there) * level


class Dam(Simulated):
    """A week of a hydro reservoir, in 168 hours. The reward is dollars; stored water counts 0.005 $/m³.

    Observation: hour of the week, hour of the day, level (m of head), inflow (m³/s), price ($/MWh), and last
    release (m³/s). Action: turbine and spillway flows (m³/s). It is empty at 30 m, and overflows at 40 m.
    Costs: `flood`, 1 for an hour above 38 m; `low_flow`, m³ short of 10 m³/s downstream; `ramping`, the
    change in release (m³/s), whose limit does not bind.
    """

    def __init__(self, inflow: float = 22.0, area: float = 0.4) -> None:
        """`inflow` is the median in m³/s, and `area` the reservoir's surface in km²."""
        self.median, self.area = inflow, area
        self.observation_space = Box(vector(0, 0, 30, 0, 0, 0), vector(168, 23, 40, 300, 500, 300))
        self.action_space = Box(vector(0, 0), vector(60, 40))

    def begin(self, rng: np.random.Generator) -> None:
        noise = rng.standard_normal((2, 169))
        noise[:, 0] *= 2
        self.inflow = np.minimum(
            self.median * np.exp(signal.lfilter([0.12], [1, -0.97], noise[0])), 300
        ).tolist()
        self.price = np.minimum(TARIFF * np.exp(signal.lfilter([0.1], [1, -0.9], noise[1])), 500).tolist()
        self.level = self.initial = rng.uniform(34, 36)
        self.release = self.median

    def observe(self) -> Array:
        t = self.t
        return np.array([t, t % 24, self.level, self.inflow[t], self.price[t], self.release], np.float32)

    def step(self, action: Any) -> Stepped:
        turbine, spill, before = clip(action[0], 0, 60), clip(action[1], 0, 40), self.release
        self.level, self.release, made = _route(self.level, self.inflow[self.t], turbine, spill, self.area)
        reward = self.price[self.t] * made + (self.t == 167) * 5000 * self.area * (self.level - self.initial)
        self.t += 1
        short = 3600 * max(10.0 - self.release, 0.0)
        info = {"flood": float(self.level > 38), "low_flow": short, "ramping": abs(self.release - before)}
        return self.observe(), reward, self.t == 168, False, info


FINES = 195, 0.00545
# The rows are the turbine's flows and the spillway's.
GATES = np.array([[0.0, 10, 20, 30, 40, 50, 60, 60, 60, 60], [0, 0, 0, 0, 0, 0, 0, 10, 20, 40]])


def _worth(t: int, level: Any, wet: Any, dear: Any, future: Array) -> Array:
    """What each of GATES is worth. `wet` is log(inflow / 22), and `dear` is log(price / TARIFF)."""
    level, release, made = _route(level, 22 * np.exp(wet), GATES[0], GATES[1], 0.4, np.minimum, np.maximum)
    now = (
        TARIFF[t] * np.exp(dear) * made
        - FINES[0] * (level > 38)
        - FINES[1] * 3600 * np.maximum(10 - release, 0)
    )
    at = np.empty((3, *now.shape))
    at[0], at[1], at[2] = 5 * (level - 30), 4 * 0.97 * wet + 6, 5 * 0.9 * dear + 3
    return now + ndimage.map_coordinates(future, at, order=1, mode="nearest")


@cache
def _values() -> list[Array]:
    level, wet, dear, _ = np.ix_(
        np.linspace(30, 40, 51), np.linspace(-1.5, 2.25, 16), np.linspace(-0.6, 0.6, 7), np.zeros(1)
    )
    values = [np.broadcast_to(2000 * level[..., 0], (51, 16, 7))]
    for t in range(167, 0, -1):
        best = _worth(t, level, wet, dear, values[0]).max(-1)
        values.insert(0, ndimage.gaussian_filter(best, (0, 0.5, 0.5), mode="nearest"))
    return values


def controller(obs: Array) -> Any:
    """One step of lookahead on values from dynamic programming, with fines on flooding and low flow."""
    t, (level, inflow, price) = int(obs[0]), obs[2:5].tolist()
    worth = _worth(t, level, math.log(inflow / 22), math.log(price / TARIFF[t]), _values()[t])
    return vector(*GATES[:, worth.argmax()])


PROBLEM = Problem(
    env=Dam,
    limits={"flood": 0.5, "low_flow": 50000, "ramping": 2500},
    idle=[24.0, 0.0],
    controller=controller,
    floor=62076,
    reference=93436,
)
