"""The adapters for Isaac Lab: bare, and behind its wrappers for rsl_rl, RL-Games, skrl and Stable-Baselines3.

Isaac Lab resets within an episode's last step, through `_reset_idx`, where a hook reads that step. Its
wrappers' action bounds are a clip and no scale. The policy sees the group `policy`.
"""

from contextlib import ExitStack
from functools import partial
from typing import Any

from safe_po.environments.simulators.base import Simulator, policy_group
from safe_po.environments.simulators.reset_hook import guard_curriculum, hook_resets
from safe_po.environments.simulators.rsl_rl import RslRl, without_clip
from safe_po.environments.simulators.vectors import StableBaselines


def _is_isaac_lab(base: Any) -> bool:
    return hasattr(base, "_reset_idx") and hasattr(base, "episode_length_buf")


def connect(simulator: Simulator) -> None:
    hook_resets(simulator, partial(_observe, simulator))
    guard_curriculum(simulator)


def _observe(simulator: Simulator) -> Any:
    """As Isaac Lab's own recorder does before a reset."""
    base = simulator.layers[-1]
    if hasattr(base, "observation_manager"):
        return policy_group(base.observation_manager.compute())
    # A task's own method may advance a history, so it gets an extra call only where a cost depends on that.
    is_asked = simulator.needs_last_obs and hasattr(base, "_get_observations")
    return policy_group(base._get_observations()) if is_asked else None


class IsaacLab(RslRl):
    kind = "an Isaac Lab task"

    @classmethod
    def suits(cls, layers: list[Any]) -> bool:
        return _is_isaac_lab(layers[-1])

    def reset(self, seed: int) -> Any:
        for layer in self.layers:
            if "_reset_once" in vars(layer):  # skrl's wrapper, which otherwise resets only the first time
                layer._reset_once, layer._seed = True, seed
        return super().reset(seed)

    def _connect(self) -> None:
        connect(self)

    def _policy_groups(self, names: list[str]) -> list[str] | None:
        return ["obs"] if names == ["obs"] else super()._policy_groups(names)  # RL-Games' wrapper renames it


class IsaacLabForStableBaselines(StableBaselines):
    kind = "an Isaac Lab task behind its Stable-Baselines3 wrapper"

    def __init__(self, env: Any, undo: ExitStack) -> None:
        super().__init__(env, undo)
        # The wrapper makes up bounds of ±100 for actions that have none.
        self.action_space = without_clip(self, self.find("single_action_space") or self.action_space)
        connect(self)

    @classmethod
    def suits(cls, layers: list[Any]) -> bool:
        return super().suits(layers) and _is_isaac_lab(layers[-1])
