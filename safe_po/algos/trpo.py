"""Trust Region Policy Optimization (Schulman et al., 2015)."""

import numpy as np
from torch import nn

from safe_po.algos.trust_region import TrustRegion
from safe_po.rollout.batch import Batch
from safe_po.settings.algorithms import TRPOSettings


class TRPO:
    def __init__(self, policy: nn.Module, settings: TRPOSettings) -> None:
        self._policy, self._settings = policy, settings

    def update(self, batch: Batch) -> dict[str, float]:
        region = TrustRegion(self._policy, batch, self._settings)
        step = region.step(constraints=np.zeros(0, dtype=int), c=np.zeros(0))
        return {"step_fraction": region.search(step.x, lambda gain, _: gain > 0)}
