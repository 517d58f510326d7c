"""A tabular task, its limits and a policy on it, in the terms of the exact solver."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import scipy

from safe_po.environments.costs import info_key
from safe_po.environments.spec import EnvSpec
from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.ops.spending import Spending
from safe_po.policies.actor import Actor
from safe_po.policies.memory import NO_MEMORY, Memory
from safe_po.settings.constraints import CostSpec
from safe_po.system.errors import InputError
from safe_po_envs.tabular import Tables
from safe_po_envs.tasks import TASKS

TABLES = {name: task.tables for name, task in TASKS.items() if task.tables}


def proven_conflict(env: EnvSpec, costs: Sequence[CostSpec]) -> list[str]:
    """Limits that provably cannot be met together. Empty where they can, or where that is unknown."""
    with suppress(InputError):  # too large to solve
        if exact := exact_problem(env, costs):
            return [costs[index].name for index in exact.conflict(list(map(Limit.of, costs)))]
    return []


def impossible(names: Sequence[str]) -> str:
    which = f"limits of {' and '.join(map(repr, names))} together" if names[1:] else f"limit of {names[0]!r}"
    return f"No policy can meet the {which}. Loosen {'one' if names[1:] else 'it'} with --limit."


def tracked(costs: Sequence[CostSpec], memory: Memory = NO_MEMORY) -> list[int]:
    """The costs whose sum so far is part of the state."""
    return [k for k, cost in enumerate(costs) if cost.chance or cost.tail or cost.name in memory.cost_names]


def exact_problem(env: EnvSpec, costs: Sequence[CostSpec], memory: Memory = NO_MEMORY) -> Spending | None:
    tables: Tables | None = TABLES.get(env.task_name or "")
    keys = [info_key(cost) or "" for cost in costs]
    if tables is None or env.shield is not None or not set(keys) <= set(tables.names):
        return None
    horizon = min(env.max_episode_steps or tables.horizon, tables.horizon)
    return Spending(tables, keys, [cost.discount for cost in costs], tracked(costs, memory), horizon)


def action_probabilities(
    actor: Actor, costs: Sequence[CostSpec], states: Array, steps: int, deterministic: bool
) -> Array:
    """`states` are those of the problem that `exact_problem` gives for this actor's memory."""
    rows, t, memory = np.tile(states, (steps, 1)), np.arange(steps).repeat(len(states)), actor.memory
    obs = actor.observations.encode(np.column_stack((rows[:, 0], t)), (len(t),))
    state, names = actor.blank_state(len(t)), [costs[k].name for k in tracked(costs, memory)]
    state[:, 0] = t
    spent = rows[:, [1 + names.index(name) for name in memory.cost_names]]  # as if all in the last step
    logits = actor.outputs(memory.inputs(obs, state, spent, actor.head)).astype(np.float64)
    chances = (
        np.eye(logits.shape[1])[logits.argmax(axis=1)]
        if deterministic
        else scipy.special.softmax(logits, axis=1)
    )
    return chances.reshape(steps, len(states), -1)
