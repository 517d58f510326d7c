"""A tabular task's exact optimum, and how near a run's policy comes to it."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from safe_po.environments.probe import probe
from safe_po.environments.spec import EnvSpec
from safe_po.evaluation.optimum import TABLES, action_probabilities, exact_problem, impossible
from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.planning.replay import plan_replay
from safe_po.planning.resolver import Resolver
from safe_po.policies.memory import NO_MEMORY
from safe_po.runs.run import Run
from safe_po.system.errors import InputError, suggest


@dataclass(frozen=True, kw_only=True)
class ExactValues:
    """A policy's mean return and mean episode costs, with no sampling error."""

    return_: float
    costs: dict[str, float]  # discounted as the limits are
    probabilities: Array = field(repr=False, compare=False)  # [steps, states, actions]
    values: dict[str, float] = field(default_factory=dict)  # the figure that each limit bounds


@dataclass(frozen=True, kw_only=True)
class Solution:
    env: str
    limits: dict[str, float | None]
    discounts: dict[str, float]
    optimum: ExactValues | None  # None if no policy meets the limits
    conflict: list[str]  # then, those that cannot be met together
    uniform: ExactValues
    learnt: ExactValues | None  # the run's policy, if a run was given
    # A row for each of `probabilities`' states: the task's own, and then each cost so far that is part of it.
    states: Array | None = field(default=None, repr=False, compare=False)
    _kinds: dict[str, Limit] = field(default_factory=dict, repr=False)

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
                costs = (
                    self._against_limit(name, cost) for name, cost in (values.costs | values.values).items()
                )
                lines.append(f"  {label:8}" + " | ".join([f"return {values.return_:.5g}", *costs]))
        if self.conflict:
            lines.append(f"  {impossible(self.conflict)}")
        if self.share is not None:
            lines.append(f"  The learnt return is {self.share:.1%} of the way from uniform to the optimum.")
        return "\n".join(lines)

    def _against_limit(self, name: str, cost: float) -> str:
        limit, discount = self._kinds.get(name, Limit(self.limits[name])), self.discounts[name]
        text = f"{name} {cost:.5g}" + f" discounted at {discount:g}" * (discount < 1)
        is_over = limit.bound is not None and cost > limit.bound + 1e-6 * max(abs(limit.bound), 1)
        return f"{text} ({'over ' * is_over}{limit})"


def solve(
    target: Run | str | PathLike[str],
    *,
    limit: Any = None,
    chance: Any = None,
    tail: Any = None,
    discount: Any = None,
    deterministic: bool = False,
    best: bool = False,
    network: Any = None,
) -> Solution:
    """Solve a tabular task by linear programming. Given a run on one, also value its policy exactly.

    The first four keywords override the task's or the run's. This imports a network that the run names.
    """
    given, actor = {"limit": limit, "chance": chance, "tail": tail, "discount": discount}, None
    env = EnvSpec(target)
    if env.task_name:
        if deterministic or best or network:
            raise InputError("--deterministic, --best and --network are for a run. Name one, not a task.")
        costs = probe(env, 1, lambda facts, sizes: Resolver(given).costs(facts.own_constraints, sizes))[1]
    elif not isinstance(target, Run) and not Path(target).expanduser().exists():
        raise InputError(
            f"{target} is neither a task nor a run.{suggest(str(target), TABLES)} {_WHAT_IS_SOLVED}"
        )
    else:
        plan = plan_replay(target, best, given | {"network": network})
        env, costs, actor = plan.problem.env, plan.problem.costs, plan.actor
    memory = actor.memory if actor else NO_MEMORY
    problem = exact_problem(env, costs, memory)
    if problem is None:
        raise InputError(f"{env.name}, with these costs, is no tabular problem. {_WHAT_IS_SOLVED}")
    if memory.history > 1 or memory.action_repeat > 1 or any(each.discount < 1 for each in memory.spent):
        raise InputError(f"A policy with {memory} cannot be valued exactly. Judge it by `safe-po eval`.")
    names, limits, exact = [cost.name for cost in costs], list(map(Limit.of, costs)), problem.exact()

    def values(policy: Array) -> ExactValues:
        total, *spent = exact.totals(policy).tolist()
        means, bounded = (
            dict(zip(names, map(float, each), strict=True))
            for each in (spent, problem.values(policy, limits))
        )
        return ExactValues(return_=total, costs=means, values=bounded, probabilities=policy)

    shape, optimum = exact.payoffs.shape[:3], problem.best_policy(limits)
    return Solution(
        env=env.name,
        limits={cost.name: cost.limit for cost in costs},
        discounts={cost.name: cost.discount for cost in costs},
        optimum=None if optimum is None else values(optimum),
        conflict=[names[index] for index in problem.conflict(limits)] if optimum is None else [],
        uniform=values(np.full(shape, 1 / shape[2])),
        learnt=values(action_probabilities(actor, costs, problem.states, shape[0], deterministic))
        if actor
        else None,
        states=problem.states,
        _kinds=dict(zip(names, limits, strict=True)),
    )


_WHAT_IS_SOLVED = f"Name one of {', '.join(TABLES)}, or a run on one with its own costs."
