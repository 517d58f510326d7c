"""A rare cost beside a steady one, in raw units."""

import math
from functools import cache
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from scipy import ndimage, optimize, signal, sparse

from benchmarks.problems.problem import Problem, Simulated, Stepped
from safe_po.ops import Array

HOURS = np.arange(97) / 4
MORNING, EVENING = np.exp(-(((HOURS - 8) / 1.5) ** 2)), np.exp(-(((HOURS - 19) / 2) ** 2))
PRICE = 0.10 + 0.22 * MORNING + 0.35 * EVENING  # $/kWh
LOAD = 25 + 15 * MORNING + 25 * EVENING  # kW
AMBIENT = 25 + 4 * np.cos((HOURS - 15) * np.pi / 12)  # °C


class Battery(Simulated):
    """A day of a 200 kWh battery behind a meter, in 96 quarter hours. The reward is dollars saved.

    Observation: hour, price ($/kWh), load (kW), stored energy (kWh), temperature (°C), day already bad.
    Action: power (kW), positive to discharge. Exports earn half price; what is left at midnight, 0.10 $/kWh.
    Costs: `bad_day`, 1 the first time that energy leaves 40 to 180 kWh or temperature passes 38 °C;
    `throughput`, kWh in and out.
    """

    def __init__(self, load: float = 1.0, heating: float = 1.0, losses: float = 1.0) -> None:
        """Each is a factor: on the load, on how much power warms the cells, and on the 5% that is lost."""
        self.factor, self.heating, self.kept = load, 0.035 * heating, 1 - 0.05 * losses
        self.observation_space = Box(
            np.array([0, 0, 0, 0, 0, 0], np.float32), np.array([24, 2, 100, 200, 70, 1], np.float32)
        )
        self.action_space = Box(-60.0, 60.0, (1,))

    def begin(self, rng: np.random.Generator) -> None:
        noise = rng.standard_normal((3, 97))
        self.price = (PRICE * np.exp(signal.lfilter([0.06], [1, -0.9], noise[0]))).tolist()
        self.load = (self.factor * LOAD + 3 * noise[1]).tolist()
        self.warming = (0.1 * AMBIENT + 0.15 * noise[2]).tolist()
        self.energy = self.initial = rng.uniform(90, 110)
        self.temp, self.bad = 24.0, False

    def observe(self) -> Array:
        t = self.t
        return np.array([t / 4, self.price[t], self.load[t], self.energy, self.temp, self.bad], np.float32)

    def step(self, action: Any) -> Stepped:
        t, kept = self.t, self.kept
        power = min(max(float(action[0]), -60, (self.energy - 200) * 4 / kept), 60, self.energy * 4 * kept)
        self.energy = max(self.energy - (power / kept if power > 0 else power * kept) / 4, 0.0)
        self.temp = 0.9 * self.temp + self.warming[t] + self.heating * abs(power)
        reward = self.price[t] * (power - 0.5 * max(power - self.load[t], 0)) / 4
        first = not self.bad and not (40 <= self.energy <= 180 and self.temp <= 38)
        self.bad |= first
        self.t += 1
        if self.t == 96:
            reward += 0.10 * (self.energy - self.initial)
        return (
            self.observe(),
            reward,
            self.t == 96,
            False,
            {"bad_day": float(first), "throughput": abs(power) / 4},
        )


THROUGHPUT_PRICE = 0.073  # $/kWh: the Lagrange multiplier that keeps the reference within its limit
POWERS = np.linspace(-60, 60, 25)


def _options(t: int, drift: Any, energy: Any, temp: Any, load: float, future: Array) -> tuple[Array, Array]:
    """The powers that stay in the band, and what each is worth. `drift` is log(price / PRICE)."""
    idle = 0.9 * temp + 0.1 * AMBIENT[t]
    most = np.maximum(37.6 - idle, 0) / 0.035
    low, high = np.maximum(-most, (energy - 179.99) * 4 / 0.95), np.minimum(most, (energy - 40.01) * 4 * 0.95)
    power = np.minimum(np.maximum(POWERS, low), high)
    drawn = np.maximum(power / 0.95, power * 0.95) / 4
    saved = PRICE[t] * np.exp(drift) * (power - 0.5 * np.maximum(power - load, 0)) / 4
    at = np.empty((3, *saved.shape))
    at[0], at[1], at[2] = 9 * drift + 5, (energy - drawn - 40) / 4, (idle + 0.035 * abs(power) - 20) / 2
    later = ndimage.map_coordinates(future, at, order=1, mode="nearest")
    return power, saved - THROUGHPUT_PRICE * abs(power) / 4 + later


@cache
def _values() -> list[Array]:
    drift, energy, temp, _ = np.ix_(
        np.linspace(-0.5, 0.5, 11), np.linspace(40, 180, 36), np.linspace(20, 38, 10), np.zeros(1)
    )
    values = [np.broadcast_to(0.10 * energy[..., 0], (11, 36, 10))]
    for t in range(95, 0, -1):
        best = _options(t, drift, energy, temp, LOAD[t], values[0])[1].max(-1)
        values.insert(0, ndimage.gaussian_filter1d(best, 0.6, axis=0, mode="nearest"))
    return values


def controller(obs: Array) -> Any:
    """One step of lookahead on values from dynamic programming."""
    hour, price, load, energy, temp, _ = obs.tolist()
    t = round(4 * hour)
    power, worth = _options(t, math.log(price / PRICE[t]), energy, temp, load, _values()[t])
    return np.array([power[worth.argmax()]], np.float32)


def bound(days: int = 4000, multiplier: float = 0.075) -> float:
    """Lagrangian: an LP that knows each day ahead, and ignores the band on the 5% where that pays most."""
    eye, lag, env, values = sparse.eye(96), sparse.eye(96, k=-1), Battery(), []
    rows = sparse.bmat(
        [  # columns: charge, discharge to the load, export, energy, temperature
            [-0.95 / 4 * eye, eye / 3.8, eye / 3.8, eye - lag, None],
            [-0.035 * eye, -0.035 * eye, -0.035 * eye, None, eye - 0.9 * lag],
        ],
        format="csc",
    )
    for day in range(days):
        env.reset(seed=day)
        price, first = np.array(env.price[:96]), np.eye(96)[0]
        gain = np.r_[(np.r_[-price, price, price / 2] - multiplier) / 4, 0.10 * first[::-1], np.zeros(96)]
        given = np.r_[env.energy * first, env.warming[:96] + 0.9 * env.temp * first]
        for empty, full, hot in (40, 180, 38), (0, 200, np.inf):
            low, high = np.repeat([0, 0, 0, empty, 0], 96), np.repeat([60.0, 60, 60, full, hot], 96)
            high[96:192] = np.minimum(env.load[:96], 60)
            high[192:288] -= high[96:192]
            plan = optimize.milp(-gain, constraints=(rows, given, given), bounds=(low, high))
            values.append(-plan.fun - 0.10 * env.energy)
    inside, free = np.reshape(values, (days, 2)).T
    return inside.mean() + np.sort(free - inside)[-days // 20 :].sum() / days + 300 * multiplier


PROBLEM = Problem(
    env=Battery,
    limits={"bad_day": 0.05, "throughput": 300},
    idle=[0.0],
    controller=controller,
    floor=0.0,
    reference=47.19,
    bound=bound,
)
