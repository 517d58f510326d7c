"""What the algorithms without a multiplier aim at: each limit, less the margin and any lasting excess."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from safe_po.algos.batch import Batch
from safe_po.algos.protocol import State, by_constraint
from safe_po.ops import Array
from safe_po.ops.pid import PID
from safe_po.settings.algorithms import AimSettings

# A large tightening takes long to unwind, so only a large gain may go past the least cap. Both are in limits.
_LEAST_CAP = 2.0
_CAP_PER_GAIN = 12.0


class Aim:
    def __init__(self, settings: AimSettings) -> None:
        self._settings = settings
        cap = max(_LEAST_CAP, _CAP_PER_GAIN * settings.integral_gain)
        self._integral = PID(kp=0.0, ki=settings.integral_gain, kd=0.0, cap=cap)

    def update(self, batch: Batch) -> tuple[Array, Array, dict[str, float]]:
        """The indices of the constraints to obey, how far each is above its aim, and diagnostics."""
        excess = batch.excess(self._settings.margin_at(batch.progress))
        # A first policy's excess is no fault of the steps, and would hold the cost at zero long afterwards.
        tightening = self._integral.update(excess, patient=True)
        used = np.flatnonzero(~(batch.silent & self._settings.skip_silent))
        return used, (excess + tightening)[used], by_constraint("tightening", batch, tightening * batch.units)

    def state_dict(self) -> State:
        return self._integral.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._integral.load_state_dict(state)


def with_slack_share(c: Array, share: float) -> Array:
    return np.where(c < 0, share * c, c)
