"""One update's trust region: its gradients, its step and its line search."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import nn

from safe_po.nets.fisher import fisher_product
from safe_po.nets.flat import flat_gradient, flat_parameters, set_flat_parameters, to_numpy
from safe_po.ops import Array
from safe_po.ops.line_search import line_search
from safe_po.ops.step import TrustStep, trust_step
from safe_po.rollout.batch import Batch
from safe_po.settings.algorithms import TRPOSettings

_MIN_FISHER_STATES = 1000


class TrustRegion:
    def __init__(self, policy: nn.Module, batch: Batch, settings: TRPOSettings) -> None:
        self._policy, self._batch, self._settings = policy, batch, settings
        self._delta = settings.max_kl * settings.decay(batch.progress)

    def step(self, constraints: Array, c: Array) -> TrustStep:
        """The best step under the batch's constraints at the given indices, whose excesses are `c`."""
        policy, batch, settings = self._policy, self._batch, self._settings
        changes = batch.changes(policy(batch.obs))
        gradients = np.array([flat_gradient(changes[column], policy) for column in (0, *(constraints + 1))])
        size = max(round(settings.fisher_share * len(batch.obs)), _MIN_FISHER_STATES)
        states = torch.from_numpy(batch.rng.permutation(len(batch.obs))[:size])
        fisher = fisher_product(policy, batch.obs[states], settings.damping)
        return trust_step(gradients[0], gradients[1:], c, fisher, self._delta, settings.cg_iterations)

    def search(self, step: Array, accept: Callable[[float, Array], bool]) -> float:
        """Move as far along `step` as KL ≤ δ and `accept(reward gain, cost changes)` allow."""
        return line_search(
            flat_parameters(self._policy),
            step,
            assign=partial(set_flat_parameters, self._policy),
            measure=self._measure,
            accept=lambda measured: measured[0] <= self._delta and accept(measured[1], measured[2:]),
            shrink=self._settings.backtrack,
            trials=self._settings.backtrack_trials,
        )

    def _measure(self) -> Array:
        with torch.no_grad():
            new = self._policy(self._batch.obs)
            return to_numpy(torch.cat((self._batch.kl(new)[None], self._batch.changes(new))))
