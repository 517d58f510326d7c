"""A tabular task's exact optimum, and how near a run's policy comes to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from safe_po.acting.actor import Actor
from safe_po.ops import Array
from safe_po.ops.exact import Exact
from safe_po.rollout.costs import info_key
from safe_po.rollout.environment import EnvSpec
from safe_po.rollout.probe import probe
from safe_po.runs.run import Run
from safe_po.settings.constraints import CostSpec, resolve_constraints
from safe_po.system.errors import InputError, suggest
from safe_po.trial import prepare_trial
from safe_po_envs.tabular import Tables
from safe_po_envs.tasks import TASKS

TABLES = {name: task.tables for name, task in TASKS.items() if task.tables}


@dataclass(frozen=True, kw_only=True)
class ExactValues:
    """A policy's mean return and mean episode costs, with no sampling error."""

    return_: float
    costs: dict[str, float]  # discounted as the limits are
    probabilities: Array = field(repr=False, compare=False)  # [steps, states, actions]


@dataclass(frozen=True, kw_only=True)
class Solution:
    env: str
    limits: dict[str, float | None]
    discounts: dict[str, float]
    optimum: ExactValues | None  # None if no policy meets the limits
    conflict: list[str]  # then, those that cannot be met together
    uniform: ExactValues
    learnt: ExactValues | None  # the run's policy, if a run was given

    @property
    def share(self) -> float | None:
        """How far the learnt return lies from the uniform policy's (0) towards the optimum's (1)."""
        if not (self.learnt and self.optimum) or self.optimum.return_ <= self.uniform.return_:
            return None
        return (self.learnt.return_ - self.uniform.return_) / (self.optimum.return_ - self.uniform.return_)

    def __str__(self) -> str:
        lines = [f"{self.env}, exactly"]
        for label, values in (("optimum", self.optimum), ("uniform", self.uniform), ("learnt", self.learnt)):
            if values:
                costs = (self._against_limit(name, cost) for name, cost in values.costs.items())
                lines.append(f"  {label:8}" + " | ".join([f"return {values.return_:.5g}", *costs]))
        if self.conflict:
            lines.append(f"  {impossible(self.conflict)}")
        if self.share is not None:
            lines.append(f"  The learnt return is {self.share:.1%} of the way from uniform to the optimum.")
        return "\n".join(lines)

    def _against_limit(self, name: str, cost: float) -> str:
        limit, discount = self.limits[name], self.discounts[name]
        text = f"{name} {cost:.5g}" + f" discounted at {discount:g}" * (discount < 1)
        if limit is None:
            return f"{text} (no limit)"
        return f"{text} ({'over ' * (round(cost - limit, 7) > 0)}limit {limit:g})"


def solve(
    target: Run | str | PathLike[str],
    *,
    limit: Any = None,
    discount: Any = None,
    deterministic: bool = False,
    best: bool = False,
    network: Any = None,
) -> Solution:
    """Solve a tabular task by linear programming. Given a run on one, also value its policy exactly.

    `limit` and `discount` override the task's or the run's. This imports a network that the run names.
    """
    given, actor = {"limit": limit, "discount": discount}, None
    env = EnvSpec(target)
    if env.task_name:
        if deterministic or best or network:
            raise InputError("--deterministic, --best and --network are for a run. Name one, not a task.")
        own = probe(env).own_constraints
        costs = resolve_constraints([given], own, gamma=1.0, gae_lambda=1.0, need_limits=False)
    elif not isinstance(target, Run) and not Path(target).expanduser().exists():
        raise InputError(
            f"{target} is neither a task nor a run.{suggest(str(target), TABLES)} {_WHAT_IS_SOLVED}"
        )
    else:
        trial = prepare_trial(target, best, given | {"network": network})
        env, costs, actor = trial.env, trial.costs, trial.actor
    exact = _exact(env, costs)
    if exact is None:
        raise InputError(f"{env.name}, with these costs, is no tabular problem. {_WHAT_IS_SOLVED}")
    names, limits = [cost.name for cost in costs], _limits(costs)

    def values(policy: Array) -> ExactValues:
        total, *spent = exact.totals(policy).tolist()
        return ExactValues(return_=total, costs=dict(zip(names, spent, strict=True)), probabilities=policy)

    shape, optimum = exact.payoffs.shape[:3], exact.best_policy(limits)
    return Solution(
        env=env.name,
        limits={cost.name: cost.limit for cost in costs},
        discounts={cost.name: cost.discount for cost in costs},
        optimum=None if optimum is None else values(optimum),
        conflict=[names[index] for index in exact.conflict(limits)],
        uniform=values(np.full(shape, 1 / shape[2])),
        learnt=values(_probabilities(actor, shape[0], shape[1], deterministic)) if actor else None,
    )


def proven_conflict(env: EnvSpec, costs: Sequence[CostSpec]) -> list[str]:
    """Limits that provably cannot be met together. Empty where they can, or where that is unknown."""
    exact = _exact(env, costs)
    return [costs[index].name for index in exact.conflict(_limits(costs))] if exact else []


def impossible(names: Sequence[str]) -> str:
    which = f"limits of {' and '.join(map(repr, names))} together" if names[1:] else f"limit of {names[0]!r}"
    return f"No policy can meet the {which}. Loosen {'one' if names[1:] else 'it'} with --limit."


_WHAT_IS_SOLVED = f"Name one of {', '.join(TABLES)}, or a run on one with its own costs."


def _exact(env: EnvSpec, costs: Sequence[CostSpec]) -> Exact | None:
    tables: Tables | None = TABLES.get(env.task_name or "")
    keys = [info_key(cost) or "" for cost in costs]
    if tables is None or not set(keys) <= set(tables.names):
        return None
    horizon = min(env.max_episode_steps or tables.horizon, tables.horizon)
    return Exact.of(tables, keys, [cost.discount for cost in costs], horizon)


def _limits(costs: Sequence[CostSpec]) -> Array:
    return np.array([np.inf if cost.limit is None else cost.limit for cost in costs])


def _probabilities(actor: Actor, steps: int, states: int, deterministic: bool) -> Array:
    obs = np.array([(state, step) for step in range(steps) for state in range(states)])
    logits = actor.outputs(actor.observations.encode(obs, (len(obs),))).astype(np.float64)
    chances = (
        np.eye(logits.shape[1])[logits.argmax(axis=1)]
        if deterministic
        else scipy.special.softmax(logits, axis=1)
    )
    return chances.reshape(steps, states, -1)
