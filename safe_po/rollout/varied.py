"""The collector for requests that give each environment its own plant."""

from dataclasses import replace
from typing import Any

import numpy as np

from safe_po.environments.plants import VariedEnvs
from safe_po.ops import Array
from safe_po.policies.layout import Choices, Layout, leaves
from safe_po.policies.masks import MASK_KEY
from safe_po.policies.scaling import Scaling
from safe_po.rollout.collector import Collector
from safe_po.rollout.observation_state import ObservationState
from safe_po.rollout.request import Request
from safe_po.settings.ranges import NOISE


class VariedCollector(Collector):
    envs: VariedEnvs

    def _begin(self, request: Request) -> ObservationState:
        """A request that names no plants is for the nominal one."""
        plants = request.plants.values if request.plants else [{}] * request.num_envs
        self.envs.choose([plants[number] if number < request.num_envs else None for number in self._numbers])
        return super()._begin(request)

    def _player(self, request: Request, observed: ObservationState) -> Any:
        player, envs = super()._player(request, observed), self.envs
        if not (request.plants and any(each[NOISE] for each in envs.settings)):
            return player
        sizes = np.outer([each[NOISE] for each in envs.settings], request.plants.spread)

        def sense(indices: Array, obs: Array) -> Array:
            noise = [envs.noises[index].standard_normal(obs.shape[1]) for index in indices.tolist()]
            return np.asarray(obs + sizes[indices] * noise)

        return replace(player, sense=sense)


def sensor_spread(scaling: Scaling, layout: Layout) -> Array:
    """What `obs_noise` is a share of. A choice, a mask and a feature that never varied get no noise."""
    parts = [
        np.full(
            leaf.size,
            not (isinstance(leaf, Choices) or name.endswith(MASK_KEY) or np.dtype(leaf.dtype).kind != "f"),
        )
        for name, leaf in leaves(layout)
    ]
    std = scaling.std[: layout.size]
    return np.where(np.concatenate(parts) & (std != 1), std, 0.0)  # a scaling has exactly 1 for a constant
