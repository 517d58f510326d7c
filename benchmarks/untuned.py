"""Scores on the small problems, given only the task, its limits and the steps. 1 is the controller's."""

import argparse
import tempfile
from concurrent.futures import Future
from itertools import product
from typing import Any

import loky
import numpy as np

import safe_po
from benchmarks.markdown import each, header, number, row
from benchmarks.problems import PROBLEMS, Problem
from safe_po.settings.environment import env_argument

EPISODES = 1000  # at least, for a score
REFERENCE_EPISODES = 4000


def train(algo: str, problem: Problem, folder: str, **options: Any) -> safe_po.Run:
    limits = [
        safe_po.Constraint(key, limit=0, chance=limit, cost=f"info:{key}")
        if key in problem.chances
        else safe_po.Constraint(key, limit=limit, cost=f"info:{key}")
        for key, limit in problem.limits.items()
    ]
    alone: dict[str, Any] = {"out": folder, "workers": 1, "eval_episodes": 0, "quiet": True}
    return safe_po.train(algo, problem.env, constraints=limits, **alone | options)


def measure(algo: str, name: str, seed: int, settings: dict[str, Any]) -> tuple[float, float, float, str]:
    """The deterministic policy's score and its largest cost in limits, training's excess, and the verdict."""
    problem = PROBLEMS[name]
    with tempfile.TemporaryDirectory() as folder:
        run = train(algo, problem, folder, seed=seed, **settings)
        judged, result = (
            safe_po.evaluate(run, episodes=episodes, deterministic=True, workers=1, quiet=True)
            for episodes in ("auto", EPISODES)
        )
    result = max(judged, result, key=lambda each: each.episodes)
    share = max(result.constraints[key].mean / limit for key, limit in problem.limits.items())
    over = np.max([run.progress[f"cost.{key}"] / limit - 1 for key, limit in problem.limits.items()], axis=0)
    excess = np.average(over.clip(0), weights=np.diff(run.progress["steps"], prepend=0))
    verdicts = {each.verdict for each in judged.constraints.values()}
    verdict = next(each for each in ("not met", "undecided", "met") if each in verdicts)
    return problem.score(result.return_.mean), share, float(excess), verdict


def print_references(names: list[str]) -> None:
    header("Problem", "Limits", "Doing nothing", "The controller", "Its costs", "Upper bound")
    for name in names:
        problem = PROBLEMS[name]
        floor = problem.play(lambda _, idle=problem.idle: idle, REFERENCE_EPISODES)[:, 0].mean()
        gained, *costs = problem.play(problem.controller, REFERENCE_EPISODES).mean(axis=0)
        bound = number(problem.bound()) if problem.bound else ""
        row(f"`{name}`", each(problem.limits.values()), number(floor), number(gained), each(costs), bound)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    held_out = [name for name, problem in PROBLEMS.items() if problem.held_out]
    text = f"by default all but those on which nothing may be tuned: {', '.join(held_out)}"
    parser.add_argument("--env", nargs="+", choices=PROBLEMS, metavar="PROBLEM", help=text)
    parser.add_argument("--algo", nargs="+", default=["cpo"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    parser.add_argument("--steps", type=float, default=2e6)
    parser.add_argument("--set", nargs="+", default=[], metavar="SETTING=VALUE", help="for an ablation")
    parser.add_argument("--references", action="store_true", help="measure the floors and controllers")
    given = parser.parse_args()
    names = given.env or [name for name in PROBLEMS if name not in held_out]
    if given.references:
        return print_references(given.env or list(PROBLEMS))
    settings = {"steps": given.steps} | dict(map(env_argument, given.set))
    header("Algorithm", "Problem", "Score", "Cost / limit", "Excess in training", "Verdict")
    with loky.ProcessPoolExecutor(loky.cpu_count()) as pool:
        jobs: dict[tuple[str, str], list[Future[tuple[float, float, float, str]]]] = {
            pair: [pool.submit(measure, *pair, seed, settings) for seed in given.seeds]
            for pair in product(given.algo, names)
        }
        for pair, seeds in jobs.items():
            *columns, verdicts = zip(*(seed.result() for seed in seeds), strict=True)
            row(*pair, *(each(column, ".2f") for column in columns), ", ".join(verdicts))
