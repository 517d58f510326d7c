"""Which library's adapter suits a batch of environments."""

from numbers import Integral
from typing import Any

from gymnasium.vector import VectorEnv

from safe_po.environments.simulators.base import Simulator, find
from safe_po.environments.simulators.isaac_lab import IsaacLab, IsaacLabForStableBaselines
from safe_po.environments.simulators.maniskill import ManiSkill
from safe_po.environments.simulators.mjlab import Mjlab
from safe_po.environments.simulators.playground import Playground
from safe_po.environments.simulators.rsl_rl import RslRl
from safe_po.environments.simulators.vectors import EnvPool, GymnasiumVector, StableBaselines
from safe_po.environments.stack import layers_of

# The first that suits is taken, so a library comes before the one whose conventions it follows.
_ADAPTERS: list[type[Simulator]] = [ManiSkill, EnvPool, GymnasiumVector, IsaacLabForStableBaselines]
_ADAPTERS += [StableBaselines, Mjlab, IsaacLab, Playground, RslRl]


def adapter_for(env: Any) -> type[Simulator] | None:
    """None for what is no batch."""
    if isinstance(env, type):
        return None
    layers = layers_of(env)
    if not (isinstance(env, VectorEnv) or isinstance(find(layers, "num_envs"), Integral)):
        return None
    return next((adapter for adapter in _ADAPTERS if adapter.suits(layers)), None)
