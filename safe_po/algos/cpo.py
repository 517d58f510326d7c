"""Constrained Policy Optimization (Achiam et al., 2017). docs/algorithms.md explains each departure."""

import numpy as np
from torch import nn

from safe_po.algos.trust_region import TrustRegion
from safe_po.ops import Array
from safe_po.ops.pid import PID
from safe_po.rollout.batch import Batch
from safe_po.settings.algorithms import CPOSettings

_MAX_TIGHTENING = 2.0  # in limits; more would take long to unwind after a large excess


class CPO:
    def __init__(self, policy: nn.Module, settings: CPOSettings) -> None:
        self._policy, self._settings = policy, settings
        self._integral = PID(kp=0.0, ki=settings.integral_gain, kd=0.0, cap=_MAX_TIGHTENING)

    def update(self, batch: Batch) -> dict[str, float]:
        settings = self._settings
        excess = batch.excess(settings.margin)
        tightening = self._integral.update(excess)
        used = np.flatnonzero(~(batch.silent & settings.skip_silent))
        c = (excess + tightening)[used]

        region = TrustRegion(self._policy, batch, settings)
        step = region.step(used, np.where(c < 0, settings.slack_share * c, c))
        movable = step.reach > 0

        def largest_violation(cost_changes: Array | float) -> float:
            return ((c + cost_changes)[movable] / step.reach[movable]).max()

        def accept(gain: float, cost_changes: Array) -> bool:
            if step.recovery:
                return largest_violation(cost_changes[used]) < largest_violation(0.0)
            may_lose_reward = (c[movable] > 0).any()
            return bool((cost_changes[used] <= np.maximum(-c, 0)).all() and (gain > 0 or may_lose_reward))

        return {
            "step_fraction": region.search(step.x, accept),
            "recovery": float(step.recovery),
            **{
                f"tightening.{name}": x for name, x in zip(batch.names, tightening * batch.units, strict=True)
            },
        }
