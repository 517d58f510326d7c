"""Constrained Policy Optimization (Achiam et al., 2017). docs/algorithms.md explains each departure."""

import numpy as np
from torch import nn

from safe_po.algos.aim import Aim, with_slack_share
from safe_po.algos.batch import Batch
from safe_po.algos.composed import Composed
from safe_po.algos.trust_region import TrustRegion
from safe_po.ops import Array
from safe_po.settings.algorithms import CPOSettings


class CPO(Composed):
    _stateful = ("_aim",)

    def __init__(self, policy: nn.Module, settings: CPOSettings) -> None:
        self._policy, self._settings, self._aim = policy, settings, Aim(settings)

    def update(self, batch: Batch) -> dict[str, float]:
        used, c, metrics = self._aim.update(batch)
        region = TrustRegion(self._policy, batch, self._settings, used)
        step = region.steps.best(with_slack_share(c, self._settings.slack_share))

        def accept(kl: float, gain: float, cost_changes: Array) -> bool:
            if step.recovery:
                return region.steps.violation(c + cost_changes) < region.steps.violation(c)
            may_lose_reward = region.steps.violation(c) > 0
            return bool((cost_changes <= np.maximum(-c, 0)).all() and (gain > 0 or may_lose_reward))

        return {"step_fraction": region.search(step.x, accept), "recovery": float(step.recovery)} | metrics
