"""Constrained tasks and cost wrappers. Importing this registers each task with Gymnasium as `safe_po/ID`."""

import gymnasium

from safe_po_envs.bridge.client import SafetyGymnasiumEnv
from safe_po_envs.tasks import NAMESPACE, TASKS
from safe_po_envs.wrappers import CircleCost, FunctionCost, VelocityCost

__all__ = ["CircleCost", "FunctionCost", "SafetyGymnasiumEnv", "VelocityCost"]

for _name, _task in TASKS.items():
    gymnasium.register(
        f"{NAMESPACE}/{_name}",
        entry_point="safe_po_envs.single:TaskEnv",
        max_episode_steps=_task.horizon,
        kwargs={"task": _name},
    )
