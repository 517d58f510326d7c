"""A policy for the nominal plant and one for a range of plants, each under a stress test of that range."""

import argparse
import tempfile
from typing import Any

import loky

import safe_po
from benchmarks.markdown import header, row
from benchmarks.problems import PROBLEMS
from benchmarks.untuned import train
from safe_po.ops.limits import Limit

RANGES = {
    "dam": {"inflow": (16.5, 27.5), "area": (0.3, 0.5)},
    "drone": {"mass": (0.75, 1.25), "spin": (3.0, 5.0), "wind": (0.75, 1.25)},
    "battery": dict.fromkeys(("load", "heating", "losses"), (0.75, 1.25)),
    "Hopper": dict.fromkeys(("mass", "friction"), (0.8, 1.2)),
}


def measure(name: str, is_varied: bool, seed: int, steps: float) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = {"seed": seed, "steps": steps, "vary": RANGES[name] if is_varied else None}
        if name == "dam":  # which `cpo` does not learn from nothing
            options |= {"init": PROBLEMS[name].controller, "steps": 3 * steps}
        if name in PROBLEMS:
            run = train("cpo", PROBLEMS[name], folder, **options)
        else:
            alone: dict[str, Any] = {"out": folder, "workers": 1, "eval_episodes": 0, "quiet": True}
            run = safe_po.train("cpo", f"Safety{name}Velocity-v1", **options | alone)
        gained = safe_po.evaluate(run, deterministic=True, workers=1, quiet=True).return_.mean
        test = safe_po.stress(run, vary=RANGES[name], workers=1, quiet=True)
    worst = max(each.result.value / (Limit.of(each.result).bound or 1) for each in test.worst.values())
    score = f"{PROBLEMS[name].score(gained):.2f}" if name in PROBLEMS else f"{gained:,.0f}"
    return [f"`{name}`", "the range" if is_varied else "one plant", score, f"{worst:.2f}", test.outcome]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", nargs="+", choices=RANGES, default=list(RANGES))
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--steps", type=float, default=2e6)
    given = parser.parse_args()
    header("Task", "Trained for", "Score on the nominal plant", "Worst plant's cost / limit", "Stress test")
    with loky.ProcessPoolExecutor(loky.cpu_count()) as pool:
        jobs = [
            pool.submit(measure, name, is_varied, given.seed, given.steps)
            for name in given.task
            for is_varied in (False, True)
        ]
        for job in jobs:
            row(*job.result())
