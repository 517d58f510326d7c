"""What each hand-written derivative buys of a run on HalfCheetah. Run it on an idle machine.

One that buys under 3% should go. The same update is timed with it and with autograd, in turns.
"""

import argparse
import statistics
import time
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from safe_po.ops.clock import Clock
from safe_po.planning.training import make_plan
from safe_po.policies import critics
from safe_po.policies.flat import flatten
from safe_po.rollout.request import Request
from safe_po.rollout.workers import open_workers
from safe_po.system.threads import one_torch_thread
from safe_po.training.assembly import build_learner

UPDATES_BEFORE = 5


def fit_by_autograd(self: Any, inputs: Tensor, targets: Any, minibatches: Any, lr: float, _: None) -> None:
    standardised = self._standardise(targets)[..., None]
    pairs = zip(self.weights, self.biases, strict=True)
    leaves = [part.detach().requires_grad_() for pair in pairs for part in pair]
    for rows in minibatches:
        layers = [(weight.mT, bias[:, None]) for weight, bias in zip(leaves[::2], leaves[1::2], strict=True)]
        values = critics._forward(layers, inputs.index_select(0, rows))[-1]
        errors = torch.nn.functional.mse_loss(values, standardised.index_select(1, rows), reduction="sum")
        self._adam.step(
            [self.parameters], [flatten(torch.autograd.grad(errors / 2 / len(rows), leaves))], lr=lr
        )


PATHS: dict[str, tuple[str, str, Any]] = {
    "The Fisher product": ("cpo", "safe_po.policies.flat.is_built_in_gaussian", lambda policy: False),
    "The critics' gradient": ("cpo", "safe_po.policies.critics.Critics.fit", fit_by_autograd),
    "PPO's gradient": ("ppo-lag", "safe_po.algos.ppo.is_built_in_gaussian", lambda policy: False),
}


def gain(algo: str, without: AbstractContextManager[Any], repeats: int) -> float:
    """How much longer an iteration takes under `without`, as a share of it."""
    # A low threshold, so that the constraint is active from the start.
    task = {"env": "SafetyHalfCheetahVelocity-v1", "env_arg": {"threshold": 0.3}, "steps": 2e6}
    plan = make_plan(task | {"algo": algo})
    learner, num_envs, collecting = build_learner(plan), plan.learning.num_envs, []
    with open_workers(plan.problem, num_envs, plan.workers) as collect, one_torch_thread():
        for seed in range(1 + UPDATES_BEFORE):
            began = time.perf_counter()
            rollout = collect(Request(learner.actor(), (seed,), num_envs))
            collecting.append(time.perf_counter() - began)
            if seed < UPDATES_BEFORE:
                learner.learn(rollout, Clock(0, 0.01), np.random.default_rng(seed))

        def seconds(context: AbstractContextManager[Any]) -> float:
            twin = deepcopy(learner)
            with context:
                began = time.perf_counter()
                twin.learn(rollout, Clock(0, 0.01), np.random.default_rng(0))
                return time.perf_counter() - began

        # There and back, since the second of a pair is often the quicker.
        order: list[AbstractContextManager[Any]] = [nullcontext(), without, without, nullcontext()]
        turns = np.array([list(map(seconds, order)) for _ in range(repeats)])
    usual, other = turns[:, [0, 3]].mean(axis=1), turns[:, [1, 2]].mean(axis=1)
    return np.median(other - usual) / (statistics.median(collecting[1:]) + np.median(usual))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    repeats = parser.parse_args().repeats
    for name, (algo, target, replacement) in PATHS.items():
        by_autograd = patch(target, replacement)
        print(f"{name} by hand buys {gain(algo, by_autograd, repeats):.1%} of a {algo} run", flush=True)
