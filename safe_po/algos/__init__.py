"""The algorithms. Each is built from a policy and its settings, and has `update(batch) -> metrics`."""

from collections.abc import Callable
from typing import Any

from torch import nn

from safe_po.algos.cpo import CPO
from safe_po.algos.lagrangian import Lagrangian
from safe_po.algos.ppo import PPO
from safe_po.algos.protocol import Algorithm
from safe_po.algos.trpo import TRPO

BUILDERS: dict[str, Callable[[nn.Module, Any], Algorithm]] = {
    "cpo": CPO,
    "trpo-lag": lambda policy, settings: Lagrangian(TRPO(policy, settings), settings),
    "ppo-lag": lambda policy, settings: Lagrangian(PPO(policy, settings), settings),
    "trpo": TRPO,
    "ppo": PPO,
}
