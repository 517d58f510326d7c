"""Constrained Policy Optimization (Achiam et al., 2017). docs/algorithms.md explains each departure."""

import numpy as np
from torch import nn

from safe_po.algos.batch import Batch
from safe_po.algos.controller import CostController
from safe_po.algos.protocol import Composed
from safe_po.algos.trust_region import TrustRegion
from safe_po.ops import Array
from safe_po.settings.algorithms import CPOSettings


class CPO(Composed):
    def __init__(self, policy: nn.Module, settings: CPOSettings, controller: CostController) -> None:
        self._policy, self._settings, self._controller = policy, settings, controller
        super().__init__()

    def update(self, batch: Batch) -> dict[str, float]:
        region = TrustRegion(self._policy, batch, self._settings.step, self._controller.active(batch))
        c, metrics = region.excess(self._controller)
        step = region.steps.best(np.where(c < 0, self._settings.slack_share * c, c))

        def accept(kl: float, gain: float, cost_changes: Array) -> bool:
            if step.recovery:
                return region.steps.violation(c + cost_changes) < region.steps.violation(c)
            may_lose_reward = region.steps.violation(c) > 0
            return bool((cost_changes <= np.maximum(-c, 0)).all() and (gain > 0 or may_lose_reward))

        metrics |= region.prices(step.x)
        return {"step_fraction": region.search(step.x, accept), "recovery": float(step.recovery)} | metrics
