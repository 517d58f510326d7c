"""Collection speed as a share of an environment's own `step` loop on all cores. Run it on an idle machine."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

import loky
import numpy as np

from safe_po import Constraint, Step
from safe_po.planning.training import make_plan
from safe_po.rollout.request import Request
from safe_po.rollout.workers import open_workers
from safe_po.training.assembly import build_learner
from safe_po_envs.bridge import catalogue, install
from safe_po_envs.bridge.client import server_environment

# Runs under the environment's own Python. For each line read, it plays episodes with nothing around them,
# then prints their steps, their seconds, and the seconds of those that went on resets.
BARE_LOOP = """
import importlib, sys, time, numpy
env = importlib.import_module(sys.argv[1]).make(sys.argv[2], disable_env_checker=True)
space, rng = env.action_space, numpy.random.default_rng(0)
for line in sys.stdin:
    actions = rng.normal(0, 0.6, (1000, *space.shape)).clip(space.low, space.high).astype(space.dtype)
    steps, resetting, began = 0, 0.0, time.perf_counter()
    while steps < int(line):
        before = time.perf_counter()
        env.reset(seed=int(rng.integers(2**31)))
        resetting += time.perf_counter() - before
        for action in actions:
            result = env.step(action)
            steps += 1
            if result[-3] or result[-2]:
                break
    print(steps, time.perf_counter() - began, resetting, flush=True)
"""


def torque(step: Step) -> float:
    return float(abs(step.action).max() > 0.8)


def bare_speeds(loops: list[subprocess.Popen[str]], steps: int) -> tuple[float, float]:
    """Steps/s of all the loops at once: with their resets, and without."""
    for loop in loops:
        print(steps // len(loops), file=loop.stdin, flush=True)
    done, seconds, resetting = np.array(
        [loop.stdout.readline().split() for loop in loops if loop.stdout], float
    ).T
    return (done / seconds).sum(), (done / (seconds - resetting)).sum()


def measure(env: str, rounds: int) -> list[float]:
    """The mean steps/s of the bare loop, of that without resets, and of collection, timed in turns."""
    is_bridged = env in catalogue.IDS
    constraints = [] if is_bridged else [Constraint("torque", cost=torque, limit=50)]
    plan = make_plan({"algo": "cpo", "env": env, "constraints": constraints})
    python, package = (
        (install.interpreter(), catalogue.PROVIDER) if is_bridged else (sys.executable, "gymnasium")
    )
    actor, num_envs, batch = build_learner(plan).actor(), plan.learning.num_envs, plan.learning.batch_size
    command = [str(python), "-I", "-c", BARE_LOOP, package, env]
    variables = server_environment() if is_bridged else None
    speeds = []
    with ExitStack() as stack:
        collect = stack.enter_context(open_workers(plan.problem, num_envs, plan.workers))
        pipe, scratch = (
            subprocess.PIPE,
            stack.enter_context(tempfile.TemporaryDirectory()),
        )  # for MuJoCo's log
        loops = [
            stack.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=scratch, text=True, env=variables)
            )
            for _ in range(loky.cpu_count())
        ]
        for turn in range(1 + rounds):
            bare = bare_speeds(loops, batch if turn else len(loops))
            began = time.perf_counter()
            steps = collect(Request(actor, (turn,), num_envs, batch / num_envs)).steps
            speeds.append((*bare, steps / (time.perf_counter() - began)))
    return np.mean(speeds[1:], axis=0).tolist()  # the first turn starts the processes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", nargs="+", default=["HalfCheetah-v5", "SafetyPointGoal1-v0"], metavar="ID")
    parser.add_argument("--rounds", type=int, help="batches to time (default: 20, or 3 for Safety-Gymnasium)")
    options = parser.parse_args()
    print(f"steps/s on {loky.cpu_count()} cores")
    print(f"{'environment':<24}{'bare':>10}{'without resets':>16}{'collection':>12}{'share':>7}")
    for env in options.env:
        bare, stepping, ours = measure(env, options.rounds or (3 if env in catalogue.IDS else 20))
        print(f"{env:<24}{bare:>10,.0f}{stepping:>16,.0f}{ours:>12,.0f}{ours / bare:>7.0%}", flush=True)
