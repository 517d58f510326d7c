"""The entropy bonus for discrete actions, whose softmax has no gradient to leave a collapse by."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from safe_po.algos.batch import Batch
from safe_po.algos.exploration import EXPLORED_BY, EntropyBonus
from safe_po.ops.clock import Clock

_FLOOR, _FLOOR_GONE_BY = 0.5, 0.7  # of the most entropy that a softmax can have; of the run
_KP, _KI = 0.5, 0.05
_LEAST, _MOST = -0.05, 0.5


@dataclass
class SoftmaxEntropyBonus(EntropyBonus):
    """A PI controller adds to the bonus, to keep the entropy over a floor that falls during the run."""

    integral: float = 0.0

    def _measure(self, batch: Batch, clock: Clock) -> tuple[Tensor, float, bool]:
        old: Any = batch.old
        share = old.entropy().mean().item() / (old.uniform().entropy().mean().item() or 1)
        floor = _FLOOR * (1 - clock.ramp_once(0, _FLOOR_GONE_BY))
        # Once exploring is over, entropy is charged for, so that the likeliest action becomes the policy.
        least = 0 if clock.furthest < EXPLORED_BY else _LEAST
        self.integral = float(np.clip(self.integral + _KI * (floor - share), least, _MOST))
        extra = self.integral + _KP * max(floor - share, 0)
        return -(batch.old_log_prob + old.entropy()), extra, share < floor / 2
