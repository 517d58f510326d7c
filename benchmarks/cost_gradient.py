"""Compare the estimated gradient of an episode's cost with the exact one, as the sample grows.

The problem is Queue-v0's, with the queue's length as the cost, so that an action's cost comes late.
"""

import argparse
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
import torch
from scipy.optimize import approx_fprime
from scipy.special import softmax

from safe_po import Constraint
from safe_po.ops import Array
from safe_po.parts import (
    CategoricalPolicy,
    RolloutGenerator,
    flat_gradient,
    flat_parameters,
    set_flat_parameters,
)
from safe_po_envs.problems import QUEUE

MOVES = QUEUE.transitions
STATES, ACTIONS, _ = MOVES.shape
LIMIT = 7.0  # any value serves; it only sets the batch's unit


class Queue(gymnasium.Env[Any, Any]):
    observation_space, action_space = gymnasium.spaces.Discrete(STATES), gymnasium.spaces.Discrete(ACTIONS)
    _cumulative = MOVES.cumsum(axis=-1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._length = 0
        return 0, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self._length = int(self._cumulative[self._length, action].searchsorted(self.np_random.random()))
        return self._length, 0.0, False, False, {"cost": self._length}


@dataclass(frozen=True)
class Check:
    horizon: int
    discount: float

    def costs_to_come(self, logits: Array) -> Array:
        """[steps, states], by backward recursion."""
        moves = np.einsum("as,san->sn", softmax(logits.reshape(ACTIONS, STATES), axis=0), MOVES)
        values = [np.zeros(STATES)]
        for _ in range(self.horizon):
            values.append(moves @ (np.arange(STATES) + self.discount * values[-1]))
        return np.array(values[:0:-1])

    def cost(self, logits: Array) -> float:
        return self.costs_to_come(logits)[0, 0]

    def errors(self, steps: int, seed: int) -> tuple[float, float]:
        """The relative errors of the gradient, and of the cost change predicted for a small step."""
        policy = CategoricalPolicy(torch.nn.Linear(STATES, ACTIONS, bias=False).double(), [ACTIONS])
        logits = np.random.default_rng(0).normal(0, 0.5, STATES * ACTIONS)
        set_flat_parameters(policy, logits)
        constraint = Constraint("cost", limit=LIMIT, discount=self.discount, gamma=self.discount)
        with RolloutGenerator(
            Queue, constraints=[constraint], max_episode_steps=self.horizon, workers=1
        ) as generator:
            rollout = generator.collect(policy, steps, seed=seed)
            values = self.costs_to_come(logits)[rollout.t, rollout.obs.argmax(axis=1)]
            batch = generator.batch(rollout, policy, np.column_stack((0 * values, values)))
        estimate = flat_gradient(batch.changes(policy(batch.obs))[1], policy) * batch.units
        exact = approx_fprime(logits, self.cost, 1e-6)
        set_flat_parameters(policy, logits + 0.05 * exact / np.linalg.norm(exact))
        predicted = batch.changes(policy(batch.obs))[1].item() * batch.units[0]
        real = self.cost(flat_parameters(policy)) - self.cost(logits)
        return float(np.linalg.norm(estimate - exact) / np.linalg.norm(exact)), abs(predicted / real - 1)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    sizes, seeds = (16_000, 64_000, 256_000), range(3)
    print("| Horizon | Discount |", *(f"{size:,} steps |" for size in sizes), "Predicted change |")
    for horizon, discount in ((10, 1.0), (10, 0.9), (1000, 1.0), (1000, 0.99)):
        errors = [[Check(horizon, discount).errors(size, seed) for seed in seeds] for size in sizes]
        typical = np.sqrt(np.square(errors).mean(axis=1))
        cells = (f"{error:.1%} |" for error in (*typical[:, 0], typical[-1, 1]))
        print(f"| {horizon:,} | {discount:g} |", *cells, flush=True)
