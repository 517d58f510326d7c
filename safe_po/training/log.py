"""A run's log: its running totals, its rows, and its last and best policies."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from safe_po.acting.actor import Actor
from safe_po.environments.problem import Problem
from safe_po.ops.limits import Limit
from safe_po.rollout.rollout import Rollout
from safe_po.runs import files
from safe_po.runs.writer import RunWriter
from safe_po.settings.constraints import CostSpec
from safe_po.training.columns import columns_of
from safe_po.training.notices import Notices

_STATE = ("iteration", "steps", "typical_length", "largest_step_costs", "_previous_costs", "_best_return")


class Log:
    def __init__(self, problem: Problem, enforced: Sequence[CostSpec], writer: RunWriter) -> None:
        self._problem, self._writer = problem, writer
        self._notices = Notices(problem, enforced, writer.config)
        self._started = time.perf_counter()
        self._previous_costs = np.full(len(problem.costs), math.nan)
        self._best_return = -math.inf
        self.iteration = 0
        self.steps = 0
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
