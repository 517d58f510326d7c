"""Constraint-Rectified Policy Optimization (Xu, Liang and Lan, 2021): up the reward, or down one cost."""

from dataclasses import replace

from torch import nn

from safe_po.algos.batch import Batch
from safe_po.algos.controller import CostController
from safe_po.algos.protocol import Composed
from safe_po.algos.trpo import TRPO
from safe_po.settings.algorithms import CRPOSettings


class CRPO(Composed):
    def __init__(self, policy: nn.Module, settings: CRPOSettings, controller: CostController) -> None:
        self._settings, self._controller = settings, controller
        self._inner = TRPO(policy, settings.step)
        super().__init__()

    def update(self, batch: Batch) -> dict[str, float]:
        c, metrics = self._controller.excess(batch)
        if recovers := bool((c > self._settings.tolerance).any()):
            worst = self._controller.active(batch)[c.argmax()]
            batch = replace(batch, advantages=-(batch.cost_advantages / batch.cost_spreads())[:, worst])
        return self._inner.update(batch) | {"recovery": float(recovers)} | metrics
