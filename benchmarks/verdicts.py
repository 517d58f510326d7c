"""How often a verdict is `met`, by seeded simulation of costs whose true mean, chance or tail is known.

Each trial has a training log of its own. From that log on, the path is the product's: the assumed worst
episode, the looks, the rounds and the scorecard. Only the episodes are drawn here, in place of being played.
"""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import gamma, lognorm

from safe_po.evaluation.sampled import play_out
from safe_po.evaluation.scorecard import Scorecard
from safe_po.ops import Array
from safe_po.ops.worst import lasting_worst
from safe_po.planning.training import make_plan
from safe_po.rollout.request import Request
from safe_po.rollout.rollout import Rollout
from safe_po.system.display import Display

TRAINING_EPISODES = 2000
NUM_ENVS = 16


class Case(NamedTuple):
    draw: Callable[[np.random.Generator, int, float], Array]  # episodes whose bounded figure is as given
    limit: float = 25.0
    worst: float | None = None
    chance: float | None = None
    tail: float | None = None


def _with_tail(shape: Any, share: float) -> Callable[[np.random.Generator, int, float], Array]:
    unit = shape.expect(lb=shape.isf(share)) / share
    return lambda rng, n, tail: tail / unit * shape.rvs(n, rng)


CASES = {
    "steady": Case(lambda rng, n, mean: rng.gamma(8, mean / 8, n)),
    "skewed": Case(lambda rng, n, mean: rng.lognormal(np.log(mean) - 0.5, 1, n)),
    "mostly zero": Case(lambda rng, n, mean: (rng.random(n) < 0.1) * rng.exponential(10 * mean, n)),
    "rare, seen in training": Case(lambda rng, n, mean: 200.0 * (rng.random(n) < mean / 200), 200 / 70),
    "rare, declared": Case(lambda rng, n, mean: 1.0 * (rng.random(n) < mean), 0.01, 1.0),
    # For a chance, the figure given is the cost that so many episodes pass.
    "chance 0.02, steady": Case(
        lambda rng, n, level: level * rng.gamma(8, 1, n) / gamma(8).isf(0.02), chance=0.02
    ),
    "tail 0.1, steady": Case(_with_tail(gamma(8), 0.1), tail=0.1),
    "tail 0.1, skewed": Case(_with_tail(lognorm(1), 0.1), tail=0.1),
    "tail 0.1, mostly zero": Case(lambda rng, n, tail: (rng.random(n) < 0.03) * tail / 0.3, tail=0.1),
    "tail 0.01, skewed": Case(_with_tail(lognorm(1), 0.01), tail=0.01),
}
ROWS = [*((name, 1.0) for name in CASES), ("steady", 0.8), ("rare, declared", 0.5)]
ROWS += [("chance 0.02, steady", 0.8), ("tail 0.1, steady", 0.8)]


def share_met(case: Case, share: float, episodes: int | str, trials: int) -> float:
    """With the true figure at `share` of the limit."""
    options = {"algo": "trpo", "env": "HazardGrid-v0", "limit": case.limit, "worst": case.worst}
    options |= {"chance": case.chance, "tail": case.tail}
    problem, met = make_plan(options).problem, 0
    no_actor: Any = None

    def collect(request: Request) -> Rollout:
        count = request.num_envs
        costs = case.draw(np.random.default_rng(request.stream), count, share * case.limit)
        nothing, lengths = np.zeros((count, 0)), np.ones(count, int)
        signals = np.column_stack((np.zeros(count), costs))
        return Rollout(nothing, nothing, signals, lengths, lengths > 0, nothing, nothing, lengths[:0])

    for seed in range(trials):
        log = case.draw(np.random.default_rng(seed), TRAINING_EPISODES, share * case.limit)
        worst = {"cost": lasting_worst(np.arange(1, 1 + len(log)), log)}
        scorecard = Scorecard.of(problem, worst, seed, False, episodes, NUM_ENVS)
        play_out([scorecard], no_actor, collect, Display())
        met += scorecard.result().constraints["cost"].verdict == "met"
    return met / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--cases", default="", help="only those whose names begin so")
    given = parser.parse_args()
    print("| Cost | True figure, of the limit | `met` with `auto` | with a fixed count | of |")
    for name, share in (row for row in ROWS if row[0].startswith(given.cases)):
        case = CASES[name]
        count = round(15 / rare) if (rare := case.chance or case.tail) else 100  # a tail's fewest
        cells = [f"{share_met(case, share, episodes, given.trials):.1%} |" for episodes in ("auto", count)]
        print(f"| {name} | {share:.0%} |", *cells, f"{count} |", flush=True)
