"""What the policy and the critics are shown of each open episode."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from safe_po.environments.critic_info import CriticInfo
from safe_po.ops import Array
from safe_po.policies.actor import Actor
from safe_po_envs.batch import Outcome


class ObservationState:
    def __init__(
        self, actor: Actor, cost_names: Sequence[str], critic_info: Mapping[str, int], numbers: Sequence[int]
    ) -> None:
        """It serves any actor with this one's memory."""
        self._memory, self._head, count = actor.memory, actor.head, len(numbers)
        self._columns = [1 + cost_names.index(name) for name in actor.memory.cost_names]
        self._info = CriticInfo(critic_info, numbers) if critic_info else None
        self.obs = np.zeros((count, actor.observations.size))
        self.states, self.costs = actor.blank_state(count), actor.no_costs(count)

    def begin(self, indices: Array, obs: Array, reset_infos: Mapping[int, Mapping[str, Any]]) -> None:
        self.obs[indices], self.states[indices] = obs, 0
        if self._info:
            self._info.begin(indices, reset_infos)

    def rows(self, inputs: Array, owners: Array, t: Array, outcome: Outcome) -> Array:
        """The rollout's rows for some steps: the policy's `inputs`, and then what the critics alone see."""
        return np.hstack((inputs, self._info.measure(owners, t, outcome))) if self._info else inputs

    def require_info(self, owners: Array, t: Array, outcome: Outcome) -> None:
        """Refuse what `rows` would, and change nothing."""
        if self._info:
            self._info.read(owners, t, outcome)

    def advance(self, indices: Array, obs: Array, signals: Array) -> None:
        """With each of those environments' last step."""
        self.obs[indices] = obs
        if self._columns:
            self.costs[indices] = signals[:, self._columns]

    def now(self, indices: Array) -> Array:
        """The rows that their next steps would have."""
        inputs = self._memory.inputs(self.obs[indices], self.states[indices], self.costs[indices], self._head)
        return np.hstack((inputs, self._info.latest[indices])) if self._info else inputs
