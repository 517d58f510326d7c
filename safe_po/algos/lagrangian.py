"""An unconstrained algorithm on the reward minus weighted costs (Stooke et al., 2020)."""

from dataclasses import replace

import torch
from torch import Tensor

from safe_po.algos.batch import Batch, Costs
from safe_po.algos.controller import CostController
from safe_po.algos.protocol import Algorithm, Composed
from safe_po.ops import Array
from safe_po.policies.flat import to_numpy


class TextbookController(CostController):
    """The papers' own multipliers, which `--textbook` selects: a plain PID on each cost's excess."""

    per_unit_of_cost = False  # otherwise the gains are per limit

    def _next_multipliers(self, batch: Costs) -> Array:
        excess = batch.costs - self.targets
        return self._pid.update(excess * batch.units if self.per_unit_of_cost else excess)


def penalised(batch: Batch, controller: CostController) -> tuple[Tensor, Tensor, dict[str, float]]:
    """A − Σ λ·A_c with each advantage standardised, then Σ λ, and diagnostics."""
    multipliers, metrics = controller.multipliers(batch)
    weights = torch.from_numpy(multipliers).to(batch.advantages)
    raw = weights / batch.cost_spreads()
    return (
        batch.advantages - batch.cost_advantages @ raw,
        weights.sum(),
        metrics | batch._prices(to_numpy(raw)),
    )


class Lagrangian(Composed):
    def __init__(self, inner: Algorithm, controller: CostController) -> None:
        self._inner, self._controller = inner, controller
        super().__init__(inner=inner)

    def update(self, batch: Batch) -> dict[str, float]:
        advantages, total, metrics = penalised(batch, self._controller)
        return self._inner.update(replace(batch, advantages=advantages / (1 + total))) | metrics
