"""Penalized Proximal Policy Optimization (Zhang et al., 2022)."""

import numpy as np
import torch
from torch import Tensor, nn

from safe_po.algos.batch import Batch
from safe_po.algos.controller import CostController
from safe_po.algos.descent import Descent, clipped_gain
from safe_po.algos.protocol import Composed
from safe_po.policies.distribution import Distribution
from safe_po.settings.algorithms import P3OSettings


class P3O(Composed):
    def __init__(self, policy: nn.Module, settings: P3OSettings, controller: CostController) -> None:
        self._settings, self._controller = settings, controller
        self._descent = Descent(policy, settings.step)
        super().__init__(descent=self._descent)

    def update(self, batch: Batch) -> dict[str, float]:
        settings, active = self._settings, self._controller.active(batch)
        c, metrics = self._controller.excess(batch)
        mean_length, spreads = len(batch.obs) / batch.episodes, batch.cost_spreads()[active]
        excess_per_step = torch.from_numpy(np.where(c < 0, settings.slack_share * c, c) / mean_length).to(
            spreads
        )

        def loss(part: Batch, new: Distribution) -> Tensor:
            ratio, cost_advantages = part.ratio(new), part.cost_advantages[:, active]
            rise = -clipped_gain(ratio[:, None], -cost_advantages, settings.step.clip)
            if settings.centre_minibatches:
                rise = rise - cost_advantages.mean(dim=0)
            penalty = ((rise + excess_per_step) / spreads).relu().sum()
            return settings.kappa * penalty - clipped_gain(ratio, part.advantages, settings.step.clip)

        return self._descent.minimise(batch, loss) | metrics
