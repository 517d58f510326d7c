"""Constrained tasks. Importing this package registers each with Gymnasium as `safe_po/ID`."""

import gymnasium

from safe_po_envs.tasks import NAMESPACE, TASKS

__all__: list[str] = []

for _name, _task in TASKS.items():
    gymnasium.register(
        f"{NAMESPACE}/{_name}",
        entry_point="safe_po_envs.single:TaskEnv",
        max_episode_steps=_task.horizon,
        kwargs={"task": _name},
    )
