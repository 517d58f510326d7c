"""A tabular problem solved exactly: a policy's values by recursion, and the best policy by an LP."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from safe_po.ops import Array
from safe_po.system.errors import SafePOError
from safe_po_envs.tabular import Tables

_INFEASIBLE = 2  # linprog's status


@dataclass(frozen=True)
class Exact:
    """A policy is each action's probability, [steps, states, actions]. Episodes start in state 0."""

    flow: Array  # [states, actions, next states]: the chance of playing on from there
    payoffs: Array  # [steps, states, actions, 1 + K]: the mean reward and costs, discounted from step 0

    @classmethod
    def of(cls, tables: Tables, names: Sequence[str], discounts: Sequence[float], horizon: int) -> "Exact":
        signals = tables.signals[..., [0, *(1 + tables.names.index(name) for name in names)]]
        means = np.einsum("san,sanc->sac", tables.transitions, signals)
        weights = np.array([1.0, *discounts]) ** np.arange(horizon)[:, None]
        return cls(tables.transitions * ~tables.ends, means * weights[:, None, None])

    def totals(self, policy: Array) -> Array:
        """The mean return, then each mean episode cost."""
        to_come = np.zeros((len(self.flow), self.payoffs.shape[-1]))
        for probabilities, payoffs in zip(policy[::-1], self.payoffs[::-1], strict=True):
            to_come = np.einsum("sa,sac->sc", probabilities, payoffs + self.flow @ to_come)
        return to_come[0]

    def best_policy(self, limits: Array) -> Array | None:
        """The highest return with each cost within its limit, which may be infinite. None if none is.

        The unknowns are the chances of each step, state and action. Every total is linear in them.
        """
        steps, states, actions, _ = self.payoffs.shape
        leaving = scipy.sparse.kron(scipy.sparse.eye(steps * states), np.ones((1, actions)))
        arriving = scipy.sparse.kron(scipy.sparse.eye(steps, k=-1), self.flow.reshape(-1, states).T)
        rows, bounded = self.payoffs.reshape(steps * states * actions, -1).T, np.isfinite(limits)
        start = np.eye(1, steps * states)[0]
        result = scipy.optimize.linprog(
            -rows[0], rows[1:][bounded], limits[bounded], leaving - arriving, start
        )
        if result.status == _INFEASIBLE:
            return None
        if not result.success:
            raise SafePOError(f"The linear programme failed: {result.message}")
        chances = np.maximum(result.x, 0).reshape(steps, states, actions)
        chances[~chances.any(axis=-1)] = 1  # never reached, so any action serves
        return chances / chances.sum(axis=-1, keepdims=True)
