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
from safe_po.planning.plan import Plan
from safe_po.policies.actor import Actor
from safe_po.rollout.rollout import Rollout
from safe_po.runs import files
from safe_po.runs.findings import Findings
from safe_po.runs.writer import RunWriter
from safe_po.settings.constraints import CostSpec
from safe_po.training.notices import Notices


class Played(NamedTuple):
    rollout: Rollout
    first_step: int  # the run's total before it


class Columns(NamedTuple):
    episodes: dict[str, Array]
    figures: dict[str, float]  # of progress.csv, before the learner's metrics
    diagnostics: dict[str, float]  # after them
    bounded: Array  # each limit's mean, chance or tail; NaN if no episode ended


def columns_of(played: Sequence[Played], problem: Problem) -> Columns:
    specs = problem.costs
    parts = (
        (
            *rollout._episodes([spec.discount for spec in specs]),
            first + rollout.lengths.cumsum()[~rollout._cut],
        )
        for rollout, first in played
    )
    returns, costs, undiscounted, lengths, metrics, steps = map(np.concatenate, zip(*parts, strict=True))
    episodes = {"steps": steps, "return": returns, "length": lengths}
    figures, diagnostics = {"return": _mean(returns), "length": _mean(lengths)}, {}
    bounded = np.full(len(specs), math.nan)
    for k, spec in enumerate(specs):
        if len(returns):
            bounded[k] = Limit.of(spec).value(costs[:, k])
        episodes[f"cost.{spec.name}"] = costs[:, k]
        figures |= _of_cost(spec, costs[:, k], float(bounded[k]))
        diagnostics[f"realised_change.{spec.name}"] = math.nan  # the log fills it in
        if spec.discount < 1:
            episodes[f"cost_undiscounted.{spec.name}"] = undiscounted[:, k]
            diagnostics[f"cost_undiscounted.{spec.name}"] = _mean(undiscounted[:, k])
    for name, column in reported(problem.metrics, metrics).items():
        episodes[f"metric.{name}"], figures[f"metric.{name}"] = column, _mean(column)
    diverged = sum(len(rollout.diverged_lengths) for rollout, _ in played)
    return Columns(episodes, figures | {"episodes": len(returns), "diverged": diverged}, diagnostics, bounded)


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
    "typical_length",
    "largest_step_costs",
    "_previous_costs",
    "_best_return",
)


class Log:
    """A row holds one batch, and any trial episodes that were played beside it."""

    def __init__(self, plan: Plan, writer: RunWriter) -> None:
        self._problem, self._writer, self._marks_trials = plan.problem, writer, plan.may_play_trials
        self._notices = Notices(plan.problem, plan.enforced, writer.config)
        self._started = time.perf_counter()
        self._previous_costs = np.full(len(plan.problem.costs), math.nan)
        self._best_return = -math.inf
        self._played: list[Played] = []  # since the last row
        self.iteration = 0
        self.steps = 0
        self.typical_length: float | None = None
        self.largest_step_costs = {cost.name: -math.inf for cost in plan.problem.costs}

    def add_trial(self, rollout: Rollout) -> None:
        self._played.append(Played(rollout, self.steps))
        self.steps += rollout.steps

    def add_batch(self, rollout: Rollout, metrics: dict[str, float], played: Actor) -> None:
        """Take in the rollout that was learnt from, and the actor that `played` it."""
        of_steps = rollout.signals[:, 1:].max(axis=0).tolist()
        for cost, largest in zip(self._problem.costs, of_steps, strict=True):
            self.largest_step_costs[cost.name] = max(self.largest_step_costs[cost.name], largest)
        self._notices.of_rollout(rollout, self.iteration + 1, self.largest_step_costs)
        self._batch, self._metrics, self._actor = Played(rollout, self.steps), metrics, played
        self._played.append(self._batch)
        self.steps, self.typical_length = self.steps + rollout.steps, float(rollout.lengths.mean())

    def record(self, shipped: Actor, findings: Findings, labels: dict[str, int]) -> dict[str, float]:
        """Write an iteration, and return its row of progress.csv. `labels` are columns of both logs."""
        own = columns_of([self._batch], self._problem)
        every = columns_of(self._played, self._problem) if self._played[1:] else own
        self.iteration += 1
        seconds = round(time.perf_counter() - self._started, 3)
        row = {"iteration": self.iteration, "steps": self.steps, "seconds": seconds, **labels}
        row |= every.figures | self._metrics | every.diagnostics
        for cost, change in zip(self._problem.costs, own.bounded - self._previous_costs, strict=True):
            row[f"realised_change.{cost.name}"] = change
        steps = every.episodes["steps"]
        marks = {name: np.full(len(steps), value) for name, value in labels.items()}
        if self._marks_trials:
            marks["trial"] = 1 - np.isin(steps, own.episodes["steps"])
        self._writer.record(row, every.episodes | marks, self.policy_bytes(shipped), findings)
        if self._is_best(row | own.figures):  # of the policy that played the batch, not of its update
            self._writer.record_best(self._actor, self._batch.first_step)
        self._notices.of_row(row)
        self._played, self._previous_costs = (
            [],
            own.bounded if own.figures["episodes"] else self._previous_costs,
        )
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
