"""How often the stress test finds a small failing region, and how often it calls a safe range broken."""

import argparse
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

import safe_po
from benchmarks.markdown import header, row
from safe_po.evaluation.plant_search import Search
from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.settings.ranges import Range

SHARE, LIMIT, NOISE = 0.02, 1.0, 0.25


def mean_cost(point: Array, seed: int, failing: bool) -> float:
    """It is 0.7 limits, but in a cube of 2% of the range. There it is 1.5, or exactly the limit."""
    side = SHARE ** (1 / len(point))
    corner = np.random.default_rng(seed).uniform(0, 1 - side, len(point))
    return (1.5 if failing else LIMIT) if ((corner <= point) & (point <= corner + side)).all() else 0.7


def found_by_the_search(parameters: int, seed: int) -> bool:
    """Without an environment or a verdict, which is quick enough for a test."""
    rng = np.random.default_rng(seed)

    def cost(plant: dict[str, float]) -> float:
        return mean_cost(np.array(list(plant.values())), seed, failing=True)

    def play(plants: Any, episodes: int) -> Array:
        return np.array([cost(plant) + NOISE * rng.standard_normal((episodes, 1)) for plant in plants])

    search = Search([Range(f"p{k}", 0, 1) for k in range(parameters)], [Limit(LIMIT)], play, 2, rng)
    search.survey(256)
    return cost(search.worst(0)) > LIMIT


class Needle(gymnasium.Env[Any, Any]):
    observation_space = action_space = Box(-1, 1, (1,))

    def __init__(self, seed: int, failing: bool, parameters: int, **plant: float) -> None:
        self.mean = mean_cost(np.array([plant.get(f"p{k}", 0.0) for k in range(parameters)]), seed, failing)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action: Any) -> Any:
        cost = self.mean + NOISE * self.np_random.standard_normal()
        return np.zeros(1, np.float32), 0.0, True, False, {"cost": cost}


def is_called_broken(parameters: int, seed: int, failing: bool) -> bool:
    arguments = {"seed": seed, "failing": failing, "parameters": parameters}
    vary = {f"p{k}": (0, 1) for k in range(parameters)}
    options: dict[str, Any] = {
        "env_arg": arguments,
        "limit": LIMIT,
        "seed": seed,
        "workers": 1,
        "quiet": True,
    }
    return safe_po.stress(lambda obs: obs, env=Needle, vary=vary, **options).outcome == "broken"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    seeds = range(100, 100 + parser.parse_args().seeds)
    header(
        "Parameters",
        "A failing region of 2% is called broken",
        "A region exactly on the limit is called broken",
    )
    for parameters in (2, 5):
        counts = (
            sum(is_called_broken(parameters, seed, failing) for seed in seeds) for failing in (True, False)
        )
        row(str(parameters), *(f"{count} of {len(seeds)}" for count in counts))
