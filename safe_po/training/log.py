"""A run's log: its running totals, its rows, and its last and best policies."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from safe_po.environments.metrics import reported
from safe_po.environments.problem import Problem
from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.policies.actor import Actor
from safe_po.rollout.rollout import Rollout
from safe_po.runs import files
from safe_po.runs.writer import RunWriter
from safe_po.settings.constraints import CostSpec
from safe_po.training.notices import Notices


class Columns(NamedTuple):
    episodes: dict[str, Array]
    figures: dict[str, float]  # of progress.csv, before the learner's metrics
    diagnostics: dict[str, float]  # after them
    bounded: Array  # each limit's mean, chance or tail, in the last batch in which an episode ended


def columns_of(rollout: Rollout, problem: Problem, steps_before: int, bounded_before: Array) -> Columns:
    specs = problem.costs
    returns, costs, undiscounted, lengths, metrics = rollout._episodes([spec.discount for spec in specs])
    steps = steps_before + np.cumsum(rollout.lengths)[~rollout._cut]
    episodes = {"steps": steps, "return": returns, "length": lengths}
    figures, diagnostics = {"return": _mean(returns), "length": _mean(lengths)}, {}
    bounded = np.full(len(specs), math.nan)
    for k, spec in enumerate(specs):
        if len(returns):
            bounded[k] = Limit.of(spec).value(costs[:, k])
        episodes[f"cost.{spec.name}"] = costs[:, k]
        figures |= _of_cost(spec, costs[:, k], float(bounded[k]))
        diagnostics[f"realised_change.{spec.name}"] = bounded[k] - bounded_before[k]
        if spec.discount < 1:
            episodes[f"cost_undiscounted.{spec.name}"] = undiscounted[:, k]
            diagnostics[f"cost_undiscounted.{spec.name}"] = _mean(undiscounted[:, k])
    for name, column in reported(problem.metrics, metrics).items():
        episodes[f"metric.{name}"], figures[f"metric.{name}"] = column, _mean(column)
    figures |= {"episodes": len(returns), "diverged": len(rollout.diverged_lengths)}
    return Columns(episodes, figures, diagnostics, bounded if len(returns) else bounded_before)


def _of_cost(spec: CostSpec, costs: Array, bounded: float) -> dict[str, float]:
    limit = math.nan if spec.limit is None else spec.limit
    figures = {
        f"cost.{spec.name}": _mean(costs),
        f"cost_std.{spec.name}": costs.std() if len(costs) else math.nan,
        f"limit.{spec.name}": limit,
        f"violation_rate.{spec.name}": math.nan if spec.limit is None else _mean(costs > limit),
    }
    if spec.chance or spec.tail:
        figures |= {Limit.of(spec).column(spec.name): bounded, f"bound.{spec.name}": spec.chance or limit}
    return figures


def _mean(values: Array) -> float:
    """NaN, which is written as an empty cell, if no episode ended."""
    return float(values.mean()) if len(values) else math.nan


_STATE = (
    "iteration",
    "steps",
    "furthest",
    "typical_length",
    "largest_step_costs",
    "_previous_costs",
    "_best_return",
)


class Log:
    def __init__(self, problem: Problem, enforced: Sequence[CostSpec], writer: RunWriter) -> None:
        self._problem, self._writer = problem, writer
        self._notices = Notices(problem, enforced, writer.config)
        self._started = time.perf_counter()
        self._previous_costs = np.full(len(problem.costs), math.nan)
        self._best_return = -math.inf
        self.iteration = 0
        self.steps = 0
        self.furthest = 0.0  # the clock's
        self.typical_length: float | None = None
        self.largest_step_costs = {cost.name: -math.inf for cost in problem.costs}

    def record(
        self, rollout: Rollout, metrics: dict[str, float], played: Actor, learnt: Actor
    ) -> dict[str, float]:
        """Write an iteration, and return its row of progress.csv."""
        of_steps = rollout.signals[:, 1:].max(axis=0).tolist()
        for cost, largest in zip(self._problem.costs, of_steps, strict=True):
            self.largest_step_costs[cost.name] = max(self.largest_step_costs[cost.name], largest)
        self._notices.of_rollout(rollout, self.iteration + 1, self.largest_step_costs)
        columns = columns_of(rollout, self._problem, self.steps, self._previous_costs)
        self.iteration += 1
        self.steps += rollout.steps
        self.typical_length, self._previous_costs = float(rollout.lengths.mean()), columns.bounded
        seconds = round(time.perf_counter() - self._started, 3)
        row = {"iteration": self.iteration, "steps": self.steps, "seconds": seconds}
        row |= columns.figures | metrics | columns.diagnostics
        self._writer.record(row, columns.episodes, self.policy_bytes(learnt))
        if self._is_best(row):  # of the policy that played the batch, not of its update
            self._writer.record_best(played, self.steps - rollout.steps)
        self._notices.of_row(row)
        return row

    def policy_bytes(self, actor: Actor) -> bytes:
        return files.policy_bytes(actor, self.steps, self.largest_step_costs)

    def state_dict(self) -> dict[str, Any]:
        return {name.lstrip("_"): getattr(self, name) for name in _STATE} | {
            "seconds": time.perf_counter() - self._started,
            "history": {column: np.array(values) for column, values in self._notices.history.items()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name in _STATE:
            setattr(self, name, state[name.lstrip("_")])
        self._started = time.perf_counter() - state["seconds"]
        self._notices.history = {column: values.tolist() for column, values in state["history"].items()}

    def _is_best(self, row: dict[str, float]) -> bool:
        """Whether this row's batch was inside every limit, with a higher return than any such before it."""
        limited = [spec for spec in self._problem.costs if spec.limit is not None]
        # Episodes that run on were played by several policies, so the estimate speaks for this one.
        gained, *costs = (
            row.get(f"estimated_{column}", row[column])
            for column in ("return", *(Limit.of(spec).column(spec.name) for spec in limited))
        )
        is_inside = not row["diverged"] and all(
            cost <= (spec.chance or row[f"limit.{spec.name}"])
            for spec, cost in zip(limited, costs, strict=True)
        )
        # Until a simulator's first episodes are over, an estimate is partly a guess.
        facts = self._problem.facts
        is_known = "estimated_return" not in row or self.steps >= (facts.num_envs or 0) * (facts.horizon or 0)
        if is_best := bool(is_known and is_inside and gained > self._best_return):
            self._best_return = gained
        return is_best
