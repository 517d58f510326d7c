"""Lagrange multipliers from a PID controller (Stooke et al., 2020), around an unconstrained algorithm."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from safe_po.algos.batch import Batch
from safe_po.algos.composed import Composed
from safe_po.algos.protocol import Algorithm, by_constraint
from safe_po.ops.pid import PID
from safe_po.settings.algorithms import LagrangianSettings


class Multipliers(Composed):
    _stateful = ("_controller",)

    def __init__(self, settings: LagrangianSettings, raw_costs: bool = False) -> None:
        self._settings, self._raw_costs = settings, raw_costs
        self._controller = PID(settings.kp, settings.ki, settings.kd, settings.max_multiplier)

    def update(self, batch: Batch) -> tuple[Tensor, Tensor, dict[str, float]]:
        """A − Σ λ·A_c with each advantage standardised, then Σ λ, and diagnostics."""
        settings = self._settings
        error = np.minimum(batch.excess(settings.margin), settings.max_error)
        multipliers = self._controller.update(error * batch.units if self._raw_costs else error)
        weights = torch.from_numpy(multipliers * ~(batch.silent & settings.skip_silent)).to(batch.advantages)
        advantages = batch.advantages - batch.cost_advantages @ (weights / batch.cost_spreads())
        return advantages, weights.sum(), by_constraint("multiplier", batch, multipliers)


class Lagrangian(Composed):
    _stateful = ("_inner", "_multipliers")

    def __init__(self, inner: Algorithm, settings: LagrangianSettings) -> None:
        self._inner, self._multipliers = inner, Multipliers(settings)

    def update(self, batch: Batch) -> dict[str, float]:
        advantages, total, metrics = self._multipliers.update(batch)
        return self._inner.update(replace(batch, advantages=advantages / (1 + total))) | metrics
