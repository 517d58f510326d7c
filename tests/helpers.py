"""Short ways to train and to collect. These load torch, so workers get `toys` without them."""

import sys
import time
from pathlib import Path

import numpy as np
import psutil

import safe_po
from safe_po.algos import BUILDERS
from safe_po.algos.controller import CostController
from safe_po.ops.clock import Clock
from safe_po.planning.training import make_plan
from safe_po.rollout.request import Request
from safe_po.rollout.workers import open_workers
from safe_po.settings.algorithms import ALGORITHMS
from safe_po.settings.fields import build
from safe_po.training.assembly import build_learner
from toys import Reach

SAFE_PO = [sys.executable, "-m", "safe_po"]


def quick(out, algo="cpo", env=Reach, **options):
    """A run of a few small batches."""
    defaults = {
        "steps": 600,
        "batch_size": 200,
        "num_envs": 4,
        "workers": 1,
        "eval_episodes": 8,
        "quiet": True,
    }
    return safe_po.train(algo, env, out=out, **defaults | options)


def judged(env, out="run", name="cost", **options):
    """One constraint's result with sampled actions, after a little training at the environment's own size."""
    run = quick(out, env=env, **{"steps": 200, "num_envs": None, "eval_episodes": "auto"} | options)
    return run.evaluation["stochastic"].constraints[name]


def first_rollout(algo="trpo", env=Reach, quota=0, **options):
    """A fresh learner, and the rollout that its policy collects."""
    plan = make_plan({"algo": algo, "env": env, "workers": 1, "num_envs": 8} | options)
    learner = build_learner(plan)
    with open_workers(plan.problem, plan.learning.num_envs, plan.workers) as collect:
        return learner, collect(Request(learner.actor(), (0,), plan.learning.num_envs, quota))


def policy_and_batch(algo="cpo", **options):
    learner, rollout = first_rollout(algo, quota=100, **{"limit": 5} | options)
    return learner.policy, learner.estimate(rollout, Clock(), np.random.default_rng(0)).batch()


class Controlled:
    """An algorithm with its cost controller and no adaptive rule, for updates on worked numbers."""

    def __init__(self, algo, policy, given):
        self.settings = build(ALGORITHMS[algo], given)
        self.controller = CostController(self.settings.target) if hasattr(self.settings, "target") else None
        self.algorithm = BUILDERS[algo](policy, self.settings, *filter(None, [self.controller]))

    def update(self, batch):
        if self.controller:
            self.controller.observe(batch, Clock(batch.progress, 0.01))
        return self.algorithm.update(batch)


class StopError(Exception):
    pass


def stop_at(iteration):
    """A callback that ends training as a fault would."""

    def callback(row):
        if row["iteration"] == iteration:
            raise StopError

    return callback


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
