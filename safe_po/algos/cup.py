"""Constrained Update Projection (Yang et al., 2022): PPO's step, then a projection that lowers the costs."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from safe_po.algos.batch import Batch
from safe_po.algos.controller import CostController
from safe_po.algos.descent import Descent
from safe_po.algos.lagrangian import penalised
from safe_po.algos.ppo import PPO
from safe_po.algos.protocol import Composed
from safe_po.ops import Array
from safe_po.ops.step import line_search
from safe_po.policies.distribution import Distribution
from safe_po.policies.flat import flat_parameters, set_flat_parameters, to_numpy
from safe_po.settings.algorithms import CUPSettings

_PAPERS_WEIGHT = (1 - 0.99 * 0.95) / (1 - 0.99)  # (1 − γλ)/(1 − γ)


def projection_loss(part: Batch, new: Distribution) -> Tensor:
    """`part.old` is the improved policy, and the advantages are costs. The ratio is still to the first."""
    return part.kl(new) + (part.ratio(new) * part.advantages).mean()


class CUP(Composed):
    def __init__(self, policy: nn.Module, settings: CUPSettings, controller: CostController) -> None:
        self._policy, self._settings = policy, settings
        self._improver = PPO(policy, settings.step)
        self._projector = Descent(policy, replace(settings.step, entropy_bonus=0))
        self._controller = controller
        super().__init__(improver=self._improver, projector=self._projector)

    def update(self, batch: Batch) -> dict[str, float]:
        advantages, total, metrics = penalised(batch, self._controller)
        played = flat_parameters(self._policy)
        metrics |= self._improver.update(batch)
        with torch.no_grad():
            improved = self._policy(batch.obs).detach()
            # Against the KL, this is the weight that the first step gave the reward's advantage.
            matched = 2 * batch.kl(improved) / batch.changes(improved)[0].clamp(min=1e-8)
        weight = matched.clamp(max=_PAPERS_WEIGHT) if self._settings.matched_projection else _PAPERS_WEIGHT
        if total > 0:
            costs = weight * (batch.advantages - advantages)
            allowance = 4.0 if self._settings.matched_projection else 1.0  # to undo the first step, and more
            self._projector.minimise(
                replace(batch, old=improved, advantages=costs), projection_loss, kl_allowance=allowance
            )
        if self._settings.matched_projection:
            self._shorten(batch, played)
        return metrics

    @torch.no_grad()
    def _shorten(self, batch: Batch, played: Array) -> None:
        """The whole step grows with the multipliers, which its overshoot would raise further."""
        policy, step = self._policy, self._settings.step
        line_search(
            played,
            flat_parameters(policy) - played,
            assign=partial(set_flat_parameters, policy),
            measure=lambda: to_numpy(batch.kl(policy(batch.obs))),
            accept=lambda kl: kl.item() <= step.max_kl * step.decay(batch.progress),
            shrink=0.8,
            trials=30,
        )
