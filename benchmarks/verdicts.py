"""How often a verdict is `met`, by seeded simulation of costs whose true mean, chance or tail is known.

Each trial has a training log of its own. From that log on, the path is the product's: the assumed worst
episode, the looks, the rounds and the scorecard. Only the episodes are drawn here, in place of being played.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import gamma, lognorm

from safe_po.evaluation.sampled import play_out
from safe_po.evaluation.scorecard import Scorecard
from safe_po.ops import Array
from safe_po.ops.lasting_worst import lasting_worst, lasting_worst_round
from safe_po.ops.limits import Limit
from safe_po.planning.training import make_plan
from safe_po.rollout.request import Request
from safe_po.rollout.rollout import Rollout
from safe_po.system.display import Display

TRAINING_EPISODES, TRAINING_ROUNDS = 2000, 100
NUM_ENVS = 16


class Case(NamedTuple):
    draw: Callable[[np.random.Generator, int, float], Array]  # episodes whose bounded figure is as given
    limit: float = 25.0
    worst: float | None = None
    chance: float | None = None
    tail: float | None = None
    batch: tuple[int, int] | None = None  # a simulator's environments and time limit. A draw is then a round


def _shared(weather: Callable[[np.random.Generator], float], own: float = 0.2) -> Any:
    """A round has one `weather`, whose mean is 1. That share of the cost is each episode's `own`."""
    return lambda rng, n, mean: mean * ((1 - own) * weather(rng) + own * rng.gamma(8, 1 / 8, n))


def _storm(chance: float) -> Callable[[np.random.Generator], float]:
    return lambda rng: (rng.random() < chance) / chance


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
for _length, _batch in (("short", (256, 20)), ("long", (256, 1000))):
    CASES |= {
        f"{_length} batch, nothing shared": Case(CASES["steady"].draw, batch=_batch),
        f"{_length} batch, wind": Case(_shared(lambda rng: rng.uniform(0, 2)), batch=_batch),
        f"{_length} batch, skewed wind": Case(_shared(lambda rng: rng.lognormal(-0.5, 1)), batch=_batch),
        f"{_length} batch, faint wind": Case(_shared(lambda rng: rng.exponential(), 0.97), batch=_batch),
        f"{_length} batch, storm in 1 round of 3": Case(_shared(_storm(1 / 3), 0.5), batch=_batch),
        f"{_length} batch, storm in 1 round of 20": Case(_shared(_storm(0.05), 0.5), batch=_batch),
        f"{_length} batch, chance 0.1, all fall together": Case(
            lambda rng, n, level: np.full(n, level * rng.random() / 0.9), chance=0.1, batch=_batch
        ),
    }
ROWS = [*((name, 1.0) for name in CASES), ("steady", 0.8), ("rare, declared", 0.5)]
ROWS += [("chance 0.02, steady", 0.8), ("tail 0.1, steady", 0.8)]
ROWS += [
    (f"{length} batch, {name}", 0.8) for length in ("short", "long") for name in ("nothing shared", "wind")
]


def share_met(case: Case, share: float, episodes: int | str, trials: int) -> float:
    """With the true figure at `share` of the limit."""
    options = {"algo": "trpo", "env": "HazardGrid-v0", "limit": case.limit, "worst": case.worst}
    options |= {"chance": case.chance, "tail": case.tail}
    problem, met = make_plan(options).problem, 0
    no_actor: Any = None
    num_envs, horizon = case.batch or (NUM_ENVS, 1)
    if case.batch:
        problem = replace(problem, facts=replace(problem.facts, num_envs=num_envs, horizon=horizon))

    def collect(request: Request) -> Rollout:
        count = request.num_envs
        costs = case.draw(np.random.default_rng(request.stream), count, share * case.limit)
        nothing, lengths = np.zeros((count, 0)), np.ones(count, int)
        signals = np.column_stack((np.zeros(count), costs))
        return Rollout(nothing, nothing, signals, lengths, lengths > 0, nothing, nothing, lengths[:0])

    for seed in range(trials):
        rng, rounds = np.random.default_rng(seed), TRAINING_ROUNDS if case.batch else 1
        size = num_envs if case.batch else TRAINING_EPISODES
        log = np.concatenate([case.draw(rng, size, share * case.limit) for _ in range(rounds)])
        worst = {"cost": lasting_worst(np.arange(1, 1 + len(log)), log)}
        scorecard = Scorecard.of(problem, worst, seed, False, episodes, num_envs)
        if case.batch:
            values = Limit.of(problem.costs[0]).per_episode(log)
            scorecard.recall_rounds({"cost": lasting_worst_round(np.arange(1, 1 + len(log)), values, size)})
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
