"""From records to figures: for each run, and across a group's seeds."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from safe_po.ops import Array, violations
from safe_po.ops.limits import Limit
from safe_po.ops.seeds import interquartile_mean
from safe_po.ops.verdict import mean_interval
from safe_po.report.records import CostLog, Record, printable
from safe_po.report.summary import (
    AcrossSeeds,
    EpisodeFigures,
    Group,
    GroupConstraint,
    RunConstraint,
    RunSummary,
    TrainingFigures,
    Verdict,
)
from safe_po.runs.results import ConstraintResult, badness
from safe_po.runs.verdicts import MODES
from safe_po.system.array_names import worst_members


def summarise_group(records: Sequence[Record], label: str, method: str, differs: dict[str, Any]) -> Group:
    first, runs = records[0], [_summarise_run(record) for record in records]
    modes = MODES if any(record.evaluation for record in records) else ()
    constraints, sources = {}, (*modes, *["training"] * (not first.is_controller))
    for name, log in first.constraints.items():
        parts = {mode: [getattr(run.constraints[name], mode) for run in runs] for mode in sources}
        judged = () if log.limit is None else modes
        constraints[name] = GroupConstraint(
            limit=log.limit,
            kind=Limit.of(log).kind,
            chance=log.chance,
            tail=log.tail,
            discount=log.discount,
            seeds_met={mode: sum(part.verdict == "met" for part in parts[mode] if part) for mode in judged},
            figures={mode: _each_across_seeds(figures) for mode, figures in parts.items()},
        )
    judged = modes if any(log.limit is not None for log in first.constraints.values()) else ()
    return Group(
        label=label,
        method=method,
        algo=first.algo,
        env=first.env,
        library=first.library,
        provider=printable(first.task["provider"]),
        differs=differs,
        seeds=[run.seed for run in runs],
        shield=first.shield,
        is_controller=first.is_controller,
        out_of_date="out of date" in first.settings,
        evaluated=bool(modes),
        seeds_met={mode: sum(run.verdict.get(mode) == "met" for run in runs) for mode in judged},
        return_={mode: _across_seeds([run.return_.get(mode) for run in runs]) for mode in sources},
        constraints=constraints,
        shown=worst_members(constraints, lambda name: max(_badness(record, name) for record in records)),
        runs=runs,
    )


def _badness(record: Record, name: str) -> tuple[int, float]:
    if record.evaluation:
        return max(badness(result.constraints[name]) for result in record.evaluation.values())
    log = record.constraints[name]
    return 0, _final(log.values) / (abs(Limit.of(log).bound or 0) or 1)


def cumulative_excess(record: Record, log: CostLog) -> Array | None:
    """The bounded figure beyond its bound, summed over the episodes of the batches so far."""
    bound = Limit.of(log).bound
    return None if bound is None else np.cumsum(violations.excess(log.values, bound) * record.episodes)


def _summarise_run(record: Record) -> RunSummary:
    results = record.evaluation or {}
    constraints = {}
    for name, log in record.constraints.items():
        evaluated = {
            mode: _episode_figures(results[mode].constraints[name]) if results else None for mode in MODES
        }
        constraints[name] = RunConstraint(
            **evaluated, training=None if record.is_controller else _training_figures(record, log)
        )
    return RunSummary(
        path=printable(record.path),
        seed=record.seed,
        steps=int(record.steps.max(initial=0)),
        episodes=results["stochastic"].episodes if results else 0,
        diverged={mode: result.diverged for mode, result in results.items()},
        verdict={
            mode: _joint(cost.verdict for cost in result.constraints.values())
            for mode, result in results.items()
        },
        return_={mode: result.return_.mean for mode, result in results.items()}
        | ({} if record.is_controller else {"training": _final(record.returns)}),
        constraints=constraints,
        diagnosis=record.diagnosis,
        commands=[command for _, command in record.open_verdicts if command],
        stress_tests=[
            {
                "vary": test.vary,
                "outcome": test.outcome,
                "worst": {name: each.at for name, each in test.worst.items()},
            }
            for test in record.stress_tests
        ],
    )


def _joint(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    given = set(verdicts)
    worst_first: tuple[Verdict, ...] = ("not met", "undecided", "met")
    return next((verdict for verdict in worst_first if verdict in given), None)


def _episode_figures(result: ConstraintResult) -> EpisodeFigures:
    values = np.array(result.values)
    return EpisodeFigures(
        mean=result.mean,
        ci=result.ci,
        verdict=result.verdict,
        violation_rate=result.violation_rate,
        mean_excess=None if result.limit is None else float(violations.excess(values, result.limit).mean()),
        worst_episode=float(values.max()),
        cvar=violations.cvar(values),
        longest_stretch=result.longest_stretch,
        undiscounted_mean=result.undiscounted_mean,
        assumed_worst=result.worst,
        note=printable(result.note),
        value=result.value,
        value_ci=result.value_ci,
    )


def _training_figures(record: Record, log: CostLog) -> TrainingFigures:
    limit, cumulative = Limit.of(log).bound, cumulative_excess(record, log)
    return TrainingFigures(
        cost_per_step=float(log.undiscounted @ record.episodes / (record.lengths @ record.episodes)),
        final_cost=_final(log.costs),
        mean_excess=None if limit is None else float(violations.excess(log.values, limit).mean()),
        cumulative_excess=None if cumulative is None else float(cumulative[-1]),
        share_over=None if limit is None else float((log.values > limit).mean()),
        inside_from=None if limit is None else violations.inside_from(record.steps, log.values, limit),
        final_value=_final(log.values),
    )


def _final(per_batch: Array) -> float:
    return float(per_batch[-math.ceil(len(per_batch) / 10) :].mean())


def _each_across_seeds(figures: Sequence[EpisodeFigures | TrainingFigures | None]) -> dict[str, AcrossSeeds]:
    known = [vars(each) for each in figures if each]
    return {
        name: _across_seeds([getattr(each, name, None) for each in figures])
        for name in known[0]
        if all(isinstance(each[name], int | float) for each in known)
    }


def _across_seeds(values: list[float | None]) -> AcrossSeeds:
    sample = np.array([value for value in values if value is not None], dtype=np.float64)
    iqm, iqm_ci = interquartile_mean(sample)
    return AcrossSeeds(
        values=values, mean=float(sample.mean()), ci=mean_interval(sample), iqm=iqm, iqm_ci=iqm_ci
    )
