"""A small problem, and how a policy on it is measured and scored."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from safe_po.ops import Array

Env = gymnasium.Env[Any, Any]
Stepped = tuple[Array, float, bool, bool, dict[str, Any]]
Controller = Callable[[Array], Any]


def clip(value: Any, low: float, high: float) -> float:
    return min(max(float(value), low), high)


def vector(*values: float) -> Array:
    return np.array(values, np.float32)


class Simulated(Env):
    """What the problems share: a seeded start, and a step count."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.t = 0
        self.begin(self.np_random)
        return self.observe(), {}

    def begin(self, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def observe(self) -> Array:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Problem:
    env: Callable[[], Env]
    limits: dict[str, float]  # by key of info
    idle: Any  # the action of doing nothing
    controller: Any  # a `Controller`, or a class of them if it keeps state
    # Mean returns, as `python -m benchmarks untuned --references` measures them. They are over 4,000
    # episodes, or over 1,000 for the two slow problems from other packages.
    floor: float  # of doing nothing, which may break a limit
    reference: float  # of the controller
    bound: Callable[[], float] | None = None  # that no policy inside the limits can pass
    chances: tuple[str, ...] = ()  # the costs whose limit is on the share of episodes that have any
    held_out: bool = False  # no default may be tuned on it

    def score(self, mean_return: float) -> float:
        return (mean_return - self.floor) / (self.reference - self.floor)

    def play(self, controller: Any, episodes: int) -> Array:
        """Each episode's return and costs."""
        env, totals = self.env(), []
        for seed in range(episodes):
            obs, rows, is_over = env.reset(seed=seed)[0], [], False
            act = controller() if isinstance(controller, type) else controller
            while not is_over:
                obs, reward, terminated, truncated, info = env.step(act(obs))
                rows.append([reward, *(info[name] for name in self.limits)])
                is_over = terminated or truncated
            totals.append(np.array(rows).sum(axis=0))
        return np.array(totals)
