"""The adapter for ManiSkill, bare or behind its ManiSkillVectorEnv."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from safe_po.environments import stack
from safe_po.environments.simulators.base import layer_from
from safe_po.environments.simulators.rsl_rl import RslRl
from safe_po.environments.simulators.vectors import StableBaselines
from safe_po.environments.singles import call
from safe_po.ops import Array


class ManiSkill(RslRl):
    """It never resets by itself, once its vector's switch `auto_reset` is off. safe_po resets by `env_idx`.

    Its action bounds mean what they say, and the policy sees the whole observation.
    """

    kind = "a ManiSkill task"
    mode = AutoresetMode.DISABLED

    @classmethod
    def suits(cls, layers: list[Any]) -> bool:
        is_batch = super().suits(layers) and not StableBaselines.suits(layers)
        return is_batch and layer_from(layers, "mani_skill") is not None

    def reset_some(self, mask: Array) -> Any:
        options = {"env_idx": self._sent(np.flatnonzero(mask))}
        obs, self.reset_info = call("reset", self.env.reset, options=options)
        return obs

    def time_limit(self) -> int | None:
        return self.imposed_limit or self.find("_max_episode_steps") or super().time_limit()

    def _connect(self) -> None:
        for layer in self.layers:
            if "auto_reset" in vars(layer):
                stack.patch(self.undo, layer, "auto_reset", False)

    def _policy_groups(self, names: list[str]) -> None:
        return None
