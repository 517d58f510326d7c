"""Small batches while a gradient is clear, since they give more updates, and large ones once it is noisy."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from safe_po.algos.batch import Batch
from safe_po.algos.controller import CostController
from safe_po.ops import Array
from safe_po.ops.clock import Clock
from safe_po.policies.flat import to_numpy

_LEAST_SHARE, _FEWEST_STEPS = 1 / 3, 2000
_FULL_FROM, _FULL_BY = 0.3, 0.7  # the last batches must also say where each cost is
_PARTS, _RATE, _MOST_COLUMNS = 8, 0.3, 64


@dataclass
class BatchSize:
    """Follows the gradient noise scale (McCandlish et al., 2018), for the reward and each cost."""

    signal: Array | float = 0.0  # running averages of `gradient_noise`
    noise: Array | float = 0.0
    scale: float = 0.0  # the gradient noise scale, in decisions of the policy

    def observe(self, controller: CostController | None, batch: Batch, clock: Clock) -> Batch:
        signal, noise = gradient_noise(batch)
        self.signal = self.signal + _RATE * (signal - self.signal)
        self.noise = self.noise + _RATE * (noise - self.noise)
        scales = self.noise / np.maximum(self.signal, 1e-9)
        near = scales[1:][batch.costs > (controller.targets if controller else batch.limits) / 2]
        self.scale = float(near.max() if len(near) else scales[0])
        return batch

    def steps(self, most: int, repeat: int, clock: Clock) -> int:
        least = max(most * _LEAST_SHARE ** (1 - clock.ramp(_FULL_FROM, _FULL_BY)), _FEWEST_STEPS)
        return round(min(max(self.scale * repeat, least), most))


@torch.no_grad()
def gradient_noise(batch: Batch) -> tuple[Array, Array]:
    """The squared length of each true gradient, and the variance of one step's, [1 + K] each.

    The gradient is that of a linear term added to the policy's outputs, so it costs no backward pass.
    """
    obs = _few_columns(batch.obs) - _few_columns(batch.obs).mean(0)
    obs = torch.cat((obs / obs.square().mean(0).sqrt().clamp(min=1e-6), torch.ones_like(obs[:, :1])), 1)
    advantages = torch.cat((batch.advantages[:, None], batch.cost_advantages / batch.cost_spreads()), 1)
    weighted = (advantages[:, :, None] * _few_columns(batch.old.scores(batch.actions))[:, None]).flatten(1)
    # Episodes lie end to end, so long stretches are nearly independent.
    size = max(len(obs) // _PARTS, 1)
    parts = zip(weighted.split(size)[:_PARTS], obs.split(size)[:_PARTS], strict=True)
    gradients = np.array(
        [to_numpy(left.T @ right).reshape(advantages.shape[1], -1) / size for left, right in parts]
    )
    variance = gradients.var(axis=0).sum(axis=1) * len(gradients) / max(len(gradients) - 1, 1)
    return np.square(gradients.mean(axis=0)).sum(axis=1) - variance / len(gradients), variance * size


def _few_columns(values: Tensor) -> Tensor:
    return values[:, :: -(-values.shape[1] // _MOST_COLUMNS)]
