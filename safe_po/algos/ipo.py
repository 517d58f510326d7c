"""Interior-point Policy Optimization (Liu, Ding and Liu, 2020): PPO, with a log barrier on each cost."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from safe_po.algos.batch import Batch
from safe_po.algos.controller import CostController
from safe_po.algos.ppo import PPO
from safe_po.algos.protocol import Composed
from safe_po.ops import Array
from safe_po.policies.flat import to_numpy
from safe_po.settings.algorithms import IPOSettings


def barrier_slope(room: Array, t: float) -> Array:
    """Of −log(room) / t, by the cost. From a room of 1/t, it goes on in a straight line."""
    return np.where(t * room >= 1, 1 / np.maximum(t * room, 1), 2 - t * room)


class IPO(Composed):
    def __init__(self, policy: nn.Module, settings: IPOSettings, controller: CostController) -> None:
        self._settings, self._controller = settings, controller
        self._inner = PPO(policy, settings.step)
        super().__init__(inner=self._inner)

    def update(self, batch: Batch) -> dict[str, float]:
        c, metrics = self._controller.excess(batch)
        # As an interior-point method does, it sharpens the barrier while its steps shorten.
        t = self._settings.barrier / self._settings.step.decay(batch.progress) ** 0.5
        slopes = np.zeros(len(batch.names))
        slopes[self._controller.active(batch)] = barrier_slope(-c, t)
        weights = torch.from_numpy(slopes).to(batch.advantages) / batch.cost_spreads()
        advantages = (batch.advantages - batch.cost_advantages @ weights) / (1 + slopes.sum())
        metrics |= batch._prices(to_numpy(weights))
        return self._inner.update(replace(batch, advantages=advantages)) | metrics
