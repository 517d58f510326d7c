"""Trust Region Policy Optimization (Schulman et al., 2015)."""

import numpy as np
from torch import nn

from safe_po.algos.batch import Batch
from safe_po.algos.protocol import Composed
from safe_po.algos.trust_region import TrustRegion
from safe_po.settings.groups import TRPOSettings


class TRPO(Composed):
    """One natural-gradient step up `batch.advantages`, as long as the KL bound allows."""

    def __init__(self, policy: nn.Module, settings: TRPOSettings) -> None:
        self._policy, self._settings = policy, settings
        super().__init__()

    def update(self, batch: Batch) -> dict[str, float]:
        region = TrustRegion(self._policy, batch, self._settings, constraints=np.zeros(0, dtype=int))
        step = region.steps.best(c=np.zeros(0))
        return {"step_fraction": region.search(step.x, lambda kl, gain, cost_changes: gain > 0)}
