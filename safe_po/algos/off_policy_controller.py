"""The cost controller's multipliers for an off-policy learner, whose batches hold very few episodes."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from safe_po.algos.batch import Costs
from safe_po.algos.controller import CostController
from safe_po.ops import Array

_FIRST_MULTIPLIER, _LEAST_RISE = 0.3, 0.1
_RISE, _HURRIED = 333.0, 0.6  # of the most that a multiplier may be, over the run; where a hurried run starts
_MARGIN_FROM, _MARGIN_BY = 0.2, 0.7
_HELD_FROM = 0.88
_STEADY = 0.2  # of a target: the excess that counts as large, if the cost has no noise
_LARGEST_ERROR = 2.0  # one rare event must outweigh the many batches that had none


class OffPolicyController(CostController):
    """It has the same targets. A multiplier follows the last batch itself, and not a filtered level.

    A rare cost's level lags far behind it, so the multiplier would wind up long after the cost had gone.
    """

    def __init__(self, settings: Any, rules: Collection[str], hurry: bool, steps: int) -> None:
        """Its patience lies in its multipliers, so it never begins with a raised target."""
        super().__init__(settings, rules, True, steps)
        self.is_patient = not hurry
        self.holds_policy = False  # whether the last batch asks the learner to leave its policy as it is

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"holds_policy": bool(self.holds_policy)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.holds_policy = state["holds_policy"]

    def _margins(self, batch: Costs, rate: float, gain: Array) -> Array | float:
        """Early policies differ widely, which says nothing of the margin that the last one needs."""
        share = self._clock.ramp_once(_MARGIN_FROM, _MARGIN_BY) if "margin" in self._rules else 1.0
        return share * super()._margins(batch, rate, gain)

    def _next_multipliers(self, batch: Costs) -> Array:
        pid, targets = self._pid, self.targets
        # A batch without a rare cost is weak evidence, however little the recent batches have varied.
        at_target = np.sqrt(np.abs(targets) * batch._largest_steps / batch.units / batch.episodes)
        scale = _STEADY * np.abs(targets) + np.maximum(at_target, self._errors)
        excess = batch._episode_costs.mean(axis=0) / batch.units - targets
        error = np.clip(excess / np.where(scale > 0, scale, 1), -1, _LARGEST_ERROR) * ~batch.inactive
        # Any update may change a policy's behaviour, so near the end one that keeps its targets is left
        # alone. The policy that ships has then been measured.
        is_late = self._clock.progress >= _HELD_FROM
        self.holds_policy, error = is_late and (error <= 0).all(), np.maximum(error, 0) if is_late else error
        if pid.previous is None:
            pid.integral = np.full(len(error), min(_FIRST_MULTIPLIER, pid.cap))
        # It falls in proportion to itself, and so never to zero, where the policy would forget the cost.
        multipliers = pid.update(error * (pid.integral + _LEAST_RISE * (error > 0)))
        # At first a cost comes of noise and ignorance. A high multiplier then only teaches to do nothing.
        risen = max(self._clock.ramp_once(0, 1), 0 if self.is_patient else _HURRIED)
        most = _FIRST_MULTIPLIER * max(pid.cap / _FIRST_MULTIPLIER, _RISE) ** risen
        pid.integral = np.minimum(pid.integral, most)
        return np.minimum(multipliers, most)
