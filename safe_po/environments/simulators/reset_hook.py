"""The hooks of simulators that reset inside `step` by one method, as Isaac Lab, mjlab and legged_gym do."""

from collections.abc import Callable
from typing import Any

import numpy as np

from safe_po.environments import doubts, stack
from safe_po.environments.infos import host
from safe_po.environments.simulators.base import Ending, Simulator, tensor

RESET_METHODS = ("_reset_idx", "reset_idx")


def hook_resets(simulator: Simulator, observe: Callable[[], Any] = lambda: None) -> None:
    """Call the simulator's `before_reset` ahead of that method. `observe` gives the present observations."""
    base = simulator.layers[-1]
    name = next((name for name in RESET_METHODS if callable(getattr(base, name, None))), None)
    if name is None:
        return
    reset = getattr(base, name)

    def first(*names: str) -> Any:
        return next((getattr(base, each) for each in names if hasattr(base, each)), None)

    def hooked(env_ids: Any = None, *more: Any, **keywords: Any) -> Any:
        if simulator.before_reset and len(rows := _rows(env_ids, simulator.count)):
            flags = first("reset_terminated", "reset_buf"), first("reset_time_outs", "time_out_buf")
            reward = first("reward_buf", "rew_buf")
            simulator.before_reset(Ending(rows, observe(), reward, *flags, first("extras") or {}))
        return reset(env_ids, *more, **keywords)

    stack.patch(simulator.undo, base, name, hooked)


def guard_curriculum(simulator: Simulator) -> None:
    """Let only the episodes that a policy has played to their end move the task's curriculum.

    The library moves it at every reset, so idle environments and abandoned episodes would lower its level.
    """
    base = simulator.layers[-1]
    if (manager := getattr(base, "curriculum_manager", None)) is None:
        return
    simulator.declares_curriculum = True
    if not (terms := list(getattr(manager, "active_terms", ()))):
        return
    simulator.doubts["curriculum"], compute = doubts.curriculum(terms), manager.compute

    def guarded(env_ids: Any = None) -> None:
        rows = _rows(env_ids, simulator.count)
        if getattr(base, "common_step_counter", None) == 0:  # the first level is being set
            compute(env_ids=env_ids)
        elif len(earned := rows[simulator.is_learning[rows]]):
            compute(env_ids=tensor(earned, base.device))
        simulator.is_learning[rows] = False

    stack.patch(simulator.undo, manager, "compute", guarded)


def _rows(env_ids: Any, count: int) -> Any:
    """From indices, a mask, a slice or None."""
    if env_ids is None or isinstance(env_ids, slice):
        return np.arange(count)[env_ids or slice(None)]
    chosen = host(env_ids).ravel()
    return np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.int64)
