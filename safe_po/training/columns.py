"""What a rollout adds to progress.csv and episodes.csv."""

import math
from typing import NamedTuple

import numpy as np

from safe_po.environments.metrics import reported
from safe_po.environments.problem import Problem
from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.rollout.rollout import Rollout
from safe_po.settings.constraints import CostSpec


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
