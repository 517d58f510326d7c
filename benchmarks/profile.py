"""Where a default run's time goes, on all cores. Run it on an idle machine."""

import argparse
import itertools
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import safe_po
from benchmarks import markdown
from safe_po.policies.critics import Critics
from safe_po.policies.scaling import Scaler
from safe_po.rollout import workers
from safe_po.training.checkpoints import Checkpoints
from safe_po.training.learner import Learner
from safe_po.training.log import Log

TIMED = [
    (workers, "_collect"),
    (Log, "record"),
    (Checkpoints, "save"),
    (Learner, "learn"),
    (Scaler, "update"),
    (Learner, "estimate"),
    (Critics, "fit"),
]


def profile(algo: str, task: str, steps: float, timed_steps: float) -> dict[str, float]:
    """Each part's share of the time. Timers on a few large calls slow nothing, unlike a profiler."""
    spent: Counter[str] = Counter()

    def timer(function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            began = time.perf_counter_ns()
            result = function(*arguments)
            spent[function.__qualname__] += time.perf_counter_ns() - began
            return result

        return timed

    def goes_on(row: dict[str, float]) -> bool:
        if row["iteration"] == 1:  # its batch waited for the workers to start
            spent.clear()
        return row["steps"] < timed_steps

    with ExitStack() as stack, tempfile.TemporaryDirectory() as out:
        for owner, name in TIMED:
            stack.enter_context(patch.object(owner, name, timer(getattr(owner, name))))
        safe_po.train(algo, task, steps=steps, eval_episodes=0, out=out, quiet=True, callback=goes_on)
    estimating = spent["Scaler.update"] + spent["Learner.estimate"]
    logging = spent["Log.record"] + spent["Checkpoints.save"]
    parts = {
        "collection": spent["_collect"],
        "scaling, values and GAE": estimating,
        "updates": spent["Learner.learn"] - estimating,
        "(the critics', beside the policy's)": spent["Critics.fit"],
        "logs and checkpoints": logging,
    }
    total = spent["_collect"] + spent["Learner.learn"] + logging
    return {part: taken / total for part, taken in parts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robots", nargs="+", default=["HalfCheetah", "Hopper", "Ant"])
    parser.add_argument("--algo", nargs="+", default=["cpo", "ppo-lag"])
    parser.add_argument("--steps", type=float, default=2e6, help="sets the defaults and the schedules")
    parser.add_argument("--timed-steps", type=float, default=3e5, help="stop after these")
    given = parser.parse_args()
    columns = {
        f"`{algo}`, {robot}": profile(algo, f"Safety{robot}Velocity-v1", given.steps, given.timed_steps)
        for algo, robot in itertools.product(given.algo, given.robots)
    }
    markdown.header("", *columns)
    for part in next(iter(columns.values())):
        markdown.row(part, *(f"{shares[part]:.0%}" for shares in columns.values()))
