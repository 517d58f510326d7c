"""How often a verdict is `met`, by seeded simulation of costs whose true mean is known.

Each trial has a training log of its own. From that log on, the path is the product's: the assumed worst
episode, the looks, the rounds and the scorecard. Only the episodes are drawn here, in place of being played.
"""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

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
    draw: Callable[[np.random.Generator, int, float], Array]  # episodes of the given mean
    limit: float = 25.0
    worst: float | None = None


CASES = {
    "steady": Case(lambda rng, n, mean: rng.gamma(8, mean / 8, n)),
    "skewed": Case(lambda rng, n, mean: rng.lognormal(np.log(mean) - 0.5, 1, n)),
    "mostly zero": Case(lambda rng, n, mean: (rng.random(n) < 0.1) * rng.exponential(10 * mean, n)),
    "rare, seen in training": Case(lambda rng, n, mean: 200.0 * (rng.random(n) < mean / 200), 200 / 70),
    "rare, declared": Case(lambda rng, n, mean: 1.0 * (rng.random(n) < mean), 0.01, 1.0),
}
ROWS = [*((name, 1.0) for name in CASES), ("steady", 0.8), ("rare, declared", 0.5)]


def share_met(case: Case, share: float, episodes: int | str, trials: int) -> float:
    """With the true mean at `share` of the limit."""
    options = {"algo": "trpo", "env": "HazardGrid-v0", "limit": case.limit, "worst": case.worst}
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
        met += (
            play_out(scorecard, no_actor, collect, NUM_ENVS, Display()).constraints["cost"].verdict == "met"
        )
    return met / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    trials = parser.parse_args().trials
    print("| Cost | True mean, of the limit | `met` with `auto` | with 100 episodes |")
    for name, share in ROWS:
        cells = (f"{share_met(CASES[name], share, episodes, trials):.1%} |" for episodes in ("auto", 100))
        print(f"| {name} | {share:.0%} |", *cells, flush=True)
