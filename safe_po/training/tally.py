"""A run's running totals, the rows that it logs, and the warnings that they call for."""

import math
import time
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from safe_po.environments.metrics import reported, warn_of_unreported
from safe_po.ops import Array
from safe_po.planning.plan import Plan
from safe_po.rollout.collector import Rollout
from safe_po.runs import trouble
from safe_po.system.errors import SafePOError, SafePOWarning

_STATE = ("iteration", "steps", "typical_length", "largest_step_costs", "_previous_costs", "_best_return")


class Tally:
    def __init__(self, plan: Plan, config: Mapping[str, Any]) -> None:
        self._plan, self._config = plan, config
        self._started = time.perf_counter()
        self._previous_costs = np.full(len(plan.problem.costs), math.nan)
        self._warned: set[str] = set()
        self._best_return = -math.inf
        self._history: dict[str, list[float]] = {}
        self.iteration = 0
        self.steps = 0
        self.typical_length: float | None = None
        self.largest_step_costs = {cost.name: -math.inf for cost in plan.problem.costs}

    def check(self, rollout: Rollout) -> None:
        """Say what the user should know of a rollout before it is learnt from."""
        if not len(rollout.lengths):
            raise SafePOError(
                "The simulation diverged in every episode of a batch, which leaves nothing to learn from. "
                "Shorten the model's timestep, or weaken its actuators."
            )
        if len(rollout.diverged_lengths):
            self._warn_once(
                "diverged",
                f"The simulation diverged in iteration {self.iteration + 1}. Such episodes are left out of "
                "learning and of the logs; the column `diverged` of progress.csv counts them.",
            )
        if not self.iteration:
            warn_of_unreported(
                self._plan.problem.metrics,
                rollout.metrics,
                self._plan.problem.facts.info_keys,
                "the first batch",
            )
        for cost, largest in zip(
            self._plan.problem.costs, rollout.signals[:, 1:].max(axis=0).tolist(), strict=True
        ):
            self.largest_step_costs[cost.name] = largest = max(self.largest_step_costs[cost.name], largest)
            # At the limit, a batch holds limit × episodes of cost, which may be less than one step's worth.
            if cost in self._plan.enforced and cost.limit and 0 < cost.limit * len(rollout.lengths) < largest:
                steps = math.ceil(3 * largest / cost.limit * rollout.lengths.mean())
                self._warn_once(
                    f"rare {cost.name}",
                    f"A batch of {len(rollout.lengths)} episodes is too small to see {cost.name!r} as rarely "
                    f"as its limit allows, so learning will be noisy. Try --batch-size {steps} or more.",
                )

    def count(self, rollout: Rollout, metrics: dict[str, float]) -> tuple[dict[str, float], dict[str, Array]]:
        """Add an iteration, and return its row of progress.csv and its columns of episodes.csv."""
        specs = self._plan.problem.costs
        returns, undiscounted = rollout.returns(), rollout.episode_costs()
        costs = rollout.episode_costs([spec.discount for spec in specs])
        episodes = {
            "steps": self.steps + np.cumsum(rollout.lengths),
            "return": returns,
            "length": rollout.lengths,
        }
        self.iteration += 1
        self.steps += rollout.steps
        self.typical_length = float(rollout.lengths.mean())
        row = {
            "iteration": self.iteration,
            "steps": self.steps,
            "seconds": round(time.perf_counter() - self._started, 3),
            "return": returns.mean(),
            "length": self.typical_length,
        }
        diagnostics = {"episodes": len(returns), "diverged": len(rollout.diverged_lengths), **metrics}
        for spec, cost, plain, before in zip(
            specs, costs.T, undiscounted.T, self._previous_costs, strict=True
        ):
            watched = spec.limit is None
            episodes[f"cost.{spec.name}"] = cost
            row[f"cost.{spec.name}"], row[f"cost_std.{spec.name}"] = cost.mean(), cost.std()
            row[f"limit.{spec.name}"] = math.nan if watched else spec.limit
            row[f"violation_rate.{spec.name}"] = math.nan if watched else (cost > spec.limit).mean()
            diagnostics[f"realised_change.{spec.name}"] = cost.mean() - before
            if spec.discount < 1:
                episodes[f"cost_undiscounted.{spec.name}"] = plain
                diagnostics[f"cost_undiscounted.{spec.name}"] = plain.mean()
        for name, values in reported(self._plan.problem.metrics, rollout.metrics).items():
            episodes[f"metric.{name}"], row[f"metric.{name}"] = values, values.mean()
        self._previous_costs = costs.mean(axis=0)
        return row | diagnostics, episodes

    def review(self, row: dict[str, float]) -> None:
        """Warn of limits that look out of reach, now that this row is known."""
        for column, value in row.items():
            if column.startswith(trouble.COLUMNS):
                self._history.setdefault(column, []).append(value)
        for topic, message in trouble.troubles(self._history, self._config).items():
            self._warn_once(topic, message)

    def is_best(self, row: dict[str, float]) -> bool:
        """Whether this row's batch was inside every limit, with a higher return than any such before it."""
        limited = [spec for spec in self._plan.problem.costs if spec.limit is not None]
        is_inside = not row["diverged"] and all(
            row[f"cost.{spec.name}"] <= row[f"limit.{spec.name}"] for spec in limited
        )
        if is_best := bool(is_inside and row["return"] > self._best_return):
            self._best_return = row["return"]
        return is_best

    def state_dict(self) -> dict[str, Any]:
        return {name.lstrip("_"): getattr(self, name) for name in _STATE} | {
            "seconds": time.perf_counter() - self._started,
            "history": {column: np.array(values) for column, values in self._history.items()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name in _STATE:
            setattr(self, name, state[name.lstrip("_")])
        self._started = time.perf_counter() - state["seconds"]
        self._history = {column: values.tolist() for column, values in state["history"].items()}

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            warnings.warn(message, SafePOWarning, stacklevel=1)
