"""Penalized Proximal Policy Optimization (Zhang et al., 2022)."""

import torch
from torch import Tensor, nn

from safe_po.algos.aim import Aim, with_slack_share
from safe_po.algos.batch import Batch, Distribution
from safe_po.algos.composed import Composed
from safe_po.algos.descent import Descent, clipped_gain
from safe_po.settings.algorithms import P3OSettings


class P3O(Composed):
    _stateful = ("_aim", "_descent")

    def __init__(self, policy: nn.Module, settings: P3OSettings) -> None:
        self._settings, self._aim, self._descent = settings, Aim(settings), Descent(policy, settings)

    def update(self, batch: Batch) -> dict[str, float]:
        settings = self._settings
        used, c, metrics = self._aim.update(batch)
        mean_length, spreads = len(batch.obs) / batch.episodes, batch.cost_spreads()[used]
        excess_per_step = torch.from_numpy(with_slack_share(c, settings.slack_share) / mean_length).to(
            spreads
        )

        def loss(part: Batch, new: Distribution) -> Tensor:
            ratio, cost_advantages = part.ratio(new), part.cost_advantages[:, used]
            rise = -clipped_gain(ratio[:, None], -cost_advantages, settings.clip)
            if settings.centre_minibatches:
                rise = rise - cost_advantages.mean(dim=0)
            penalty = ((rise + excess_per_step) / spreads).relu().sum()
            return settings.kappa * penalty - clipped_gain(ratio, part.advantages, settings.clip)

        return self._descent.minimise(batch, loss) | metrics
