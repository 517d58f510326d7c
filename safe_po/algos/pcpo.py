"""Projection-Based Constrained Policy Optimization (Yang et al., 2020), with the KL projection."""

import numpy as np
from torch import nn

from safe_po.algos.batch import Batch
from safe_po.algos.controller import CostController
from safe_po.algos.protocol import Composed
from safe_po.algos.trust_region import TrustRegion
from safe_po.ops import Array
from safe_po.ops.step_variants import projected
from safe_po.policies.flat import flat_parameters, set_flat_parameters
from safe_po.settings.algorithms import PCPOSettings


class PCPO(Composed):
    def __init__(self, policy: nn.Module, settings: PCPOSettings, controller: CostController) -> None:
        self._policy, self._settings, self._controller = policy, settings, controller
        super().__init__()

    def update(self, batch: Batch) -> dict[str, float]:
        policy, settings = self._policy, self._settings
        region = TrustRegion(policy, batch, settings.step, self._controller.active(batch))
        c, metrics = region.excess(self._controller)
        step = projected(region.steps, np.where(c < 0, settings.slack_share * c, c), settings.bounded)

        def accept(kl: float, gain: float, cost_changes: Array) -> bool:
            # Scaling the step back may leave one cost a little worse while it mends a larger excess.
            before, after = region.steps.violation(c), region.steps.violation(c + cost_changes)
            return after < before if before > 0 else bool(gain > 0 and (cost_changes <= np.abs(c)).all())

        if settings.bounded:
            fraction = region.search(step.x, accept)
        else:
            set_flat_parameters(policy, flat_parameters(policy) + step.x)
            fraction = 1.0
        metrics |= region.prices(step.x)
        return {"step_fraction": fraction, "recovery": float(step.recovery)} | metrics
