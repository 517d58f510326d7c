"""Constrained TRPO (Milosevic et al., 2025): a barrier on each cost joins the KL."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import nn

from safe_po.algos.batch import Batch
from safe_po.algos.controller import CostController
from safe_po.algos.protocol import State
from safe_po.algos.trust_region import TrustRegion
from safe_po.ops import Array
from safe_po.ops.step_variants import narrowed
from safe_po.settings.algorithms import CTRPOSettings


def barrier(changes: Array, room: Array) -> Array:
    """Zero and flat at no change, with curvature 1 / room. Infinite once a change takes all the room."""
    fits = changes < room
    return np.where(fits, changes + (room - changes) * np.log1p(-np.where(fits, changes / room, 0)), np.inf)


class CTRPO:
    def __init__(self, policy: nn.Module, settings: CTRPOSettings, controller: CostController) -> None:
        self._policy, self._settings, self._controller = policy, settings, controller
        self._recovering = False

    def update(self, batch: Batch) -> dict[str, float]:
        settings, active = self._settings, self._controller.active(batch)
        region = TrustRegion(self._policy, batch, settings.step, active)
        c, metrics = region.excess(self._controller)
        steps, movable = region.steps, region.steps.reach > 0
        inside = c + self._recovering * settings.hysteresis * np.abs(batch.limits[active])
        self._recovering = bool(steps.violation(inside) >= 0)
        beta = settings.beta * (batch.units[active] if settings.raw_costs else 1.0) * movable
        room = np.where(movable, -c, 1.0)

        def accept(kl: float, gain: float, cost_changes: Array) -> bool:
            if self._recovering:
                return steps.violation(inside + cost_changes) < steps.violation(inside)
            return bool(
                gain > 0 and kl + (beta * barrier(cost_changes * movable, room)).sum() <= region.delta
            )

        way_back = steps.best if settings.gentle_recovery else steps.recovery
        step = way_back(inside) if self._recovering else narrowed(steps, beta / room)
        metrics |= region.prices(step.x)
        return {"step_fraction": region.search(step.x, accept), "recovery": float(self._recovering)} | metrics

    def state_dict(self) -> State:
        return {"recovering": self._recovering}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._recovering = state["recovering"]
