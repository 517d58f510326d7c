"""One update's trust region: its gradients, its steps and its line search."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from safe_po.algos.batch import Batch
from safe_po.algos.controller import CostController
from safe_po.ops import Array
from safe_po.ops.step import Subspace, line_search
from safe_po.policies.distribution import Distribution
from safe_po.policies.flat import (
    fisher_product,
    flat_gradient,
    flat_parameters,
    set_flat_parameters,
    to_numpy,
)
from safe_po.settings.groups import TRPOSettings

_MIN_FISHER_STATES = 1000


class TrustRegion:
    def __init__(self, policy: nn.Module, batch: Batch, settings: TRPOSettings, constraints: Array) -> None:
        """`constraints` are the indices of those of the batch's that the step takes into account."""
        self._policy, self._batch, self._settings = policy, batch, settings
        self._columns = [0, *(constraints + 1).tolist()]
        self.delta = settings.max_kl * settings.decay(batch.progress)
        changes = self._changes(now := policy(batch.obs))
        # The noise may have been lowered since the batch was played. That is part of this update.
        self._start = to_numpy(changes[self._columns])
        room = self.delta - min(batch.kl(now).item(), self.delta / 2)
        gradients = np.array([flat_gradient(changes[column], policy) for column in self._columns])
        size = max(round(settings.fisher_share * len(batch.obs)), _MIN_FISHER_STATES)
        states = torch.from_numpy(batch.rng.permutation(len(batch.obs))[:size])
        fisher = fisher_product(policy, batch.obs[states], settings.damping)
        self.steps = Subspace(gradients[0], gradients[1:], fisher, room, settings.cg_iterations)

    def excess(self, controller: CostController) -> tuple[Array, dict[str, float]]:
        """How far each constraint is above its offset target as the step begins, and diagnostics."""
        c, metrics = controller.excess(self._batch, self.steps.reach)
        return c + self._start[1:], metrics

    def search(self, step: Array, accept: Callable[[float, float, Array], bool]) -> float:
        """Move as far along `step` as KL ≤ δ and `accept(KL, reward gain, cost changes)` allow."""
        return line_search(
            flat_parameters(self._policy),
            step,
            assign=partial(set_flat_parameters, self._policy),
            measure=self._measure,
            accept=lambda found: found[0] <= self.delta and accept(found[0], found[1], found[2:]),
            shrink=self._settings.backtrack,
            trials=self._settings.backtrack_trials,
        )

    def prices(self, step: Array) -> dict[str, float]:
        batch, weights = self._batch, np.zeros(1 + len(self._batch.names))
        weights[self._columns[1:]] = self.steps.multipliers(step)
        # g is of the mean over steps, and b of the sum over an episode's.
        return batch._prices(weights[1:] * len(batch.obs) / batch.episodes)

    def _changes(self, new: Distribution) -> Tensor:
        changes = self._batch.changes(new)
        if bonus := self._settings.entropy_bonus:
            changes[0] += bonus * (new.entropy() - self._batch.old.entropy()).mean()
        return changes

    def _measure(self) -> Array:
        with torch.no_grad():
            new = self._policy(self._batch.obs)
            return np.append(
                self._batch.kl(new).item(), to_numpy(self._changes(new))[self._columns] - self._start
            )
