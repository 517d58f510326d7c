"""A tabular task, its limits and a policy on it, in the terms of the exact solver."""

from collections.abc import Sequence

import numpy as np
import scipy

from safe_po.acting.actor import Actor
from safe_po.environments.costs import info_key
from safe_po.environments.spec import EnvSpec
from safe_po.ops import Array
from safe_po.ops.exact import Exact
from safe_po.settings.constraints import CostSpec
from safe_po_envs.tabular import Tables
from safe_po_envs.tasks import TASKS

TABLES = {name: task.tables for name, task in TASKS.items() if task.tables}


def proven_conflict(env: EnvSpec, costs: Sequence[CostSpec]) -> list[str]:
    """Limits that provably cannot be met together. Empty where they can, or where that is unknown."""
    exact = exact_problem(env, costs)
    return [costs[index].name for index in exact.conflict(limits_of(costs))] if exact else []


def impossible(names: Sequence[str]) -> str:
    which = f"limits of {' and '.join(map(repr, names))} together" if names[1:] else f"limit of {names[0]!r}"
    return f"No policy can meet the {which}. Loosen {'one' if names[1:] else 'it'} with --limit."


def exact_problem(env: EnvSpec, costs: Sequence[CostSpec]) -> Exact | None:
    tables: Tables | None = TABLES.get(env.task_name or "")
    keys = [info_key(cost) or "" for cost in costs]
    if tables is None or not set(keys) <= set(tables.names):
        return None
    horizon = min(env.max_episode_steps or tables.horizon, tables.horizon)
    return Exact.of(tables, keys, [cost.discount for cost in costs], horizon)


def limits_of(costs: Sequence[CostSpec]) -> Array:
    return np.array([np.inf if cost.limit is None else cost.limit for cost in costs])


def action_probabilities(actor: Actor, steps: int, states: int, deterministic: bool) -> Array:
    obs = np.array([(state, step) for step in range(steps) for state in range(states)])
    logits = actor.outputs(actor.observations.encode(obs, (len(obs),))).astype(np.float64)
    chances = (
        np.eye(logits.shape[1])[logits.argmax(axis=1)]
        if deterministic
        else scipy.special.softmax(logits, axis=1)
    )
    return chances.reshape(steps, states, -1)
