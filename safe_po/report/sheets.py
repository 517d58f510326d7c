"""The report as rows of data: for each group, for each run, and for each iteration."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any

from safe_po.report.measures import cumulative_excess
from safe_po.report.section import Section
from safe_po.report.summary import AcrossSeeds, EpisodeFigures, Group, GroupConstraint, TrainingFigures
from safe_po.runs.verdicts import MODES

Cells = dict[str, Any]

_FORMULA_STARTS = ("=", "+", "-", "@")
_STATISTICS = ("mean", "low", "high", "iqm", "iqm_low", "iqm_high")
_EPISODE_FIGURES = [field.name for field in fields(EpisodeFigures) if field.name not in ("ci", "value_ci")]
_TRAINING_FIGURES = [field.name for field in fields(TrainingFigures)]


def group_rows(groups: Iterable[Group]) -> Iterator[Cells]:
    """A row for each group and constraint."""
    for group in groups:
        head = _naming(group) | {"seeds": len(group.seeds), "rank": group.rank, "standing": group.standing}
        head["return_given_up"] = group.return_given_up
        for mode in (*MODES, "training"):
            head |= _statistics(f"{mode}.return", group.return_.get(mode))
        for name, constraint in group.constraints.items():
            row = head | _of_limit(name, constraint)
            for mode in MODES:
                figures = constraint.figures.get(mode, {})
                row[f"{mode}.seeds_met"] = constraint.seeds_met.get(mode)
                row |= _statistics(f"{mode}.cost", figures.get("mean"))
                row |= _statistics(f"{mode}.value", figures.get("value"))
                shown = ("undiscounted_mean", "violation_rate", "mean_excess", "cvar")
                row |= {f"{mode}.{key}": figures[key].mean if key in figures else None for key in shown}
            figures = constraint.figures.get("training", {})
            yield row | {
                f"training.{key}": figures[key].mean if key in figures else None for key in _TRAINING_FIGURES
            }
        if not group.constraints:
            yield head


def run_rows(groups: Iterable[Group]) -> Iterator[Cells]:
    """A row for each run and constraint."""
    for group in groups:
        for run in group.runs:
            head = _naming(group) | {"seed": run.seed, "run": run.path, "steps": run.steps}
            head |= {f"{mode}.return": run.return_.get(mode) for mode in (*MODES, "training")}
            head |= {f"{mode}.diverged": run.diverged.get(mode) for mode in MODES}
            for name, parts in run.constraints.items():
                constraint = group.constraints[name]
                row = head | _of_limit(name, constraint)
                for mode in MODES:
                    part = getattr(parts, mode)
                    row[f"{mode}.low"], row[f"{mode}.high"] = part.ci if part else (None, None)
                    row[f"{mode}.value_low"], row[f"{mode}.value_high"] = (
                        part.value_ci if part else (None, None)
                    )
                    row |= {f"{mode}.{key}": getattr(part, key, None) for key in _EPISODE_FIGURES}
                yield row | {
                    f"training.{key}": getattr(parts.training, key, None) for key in _TRAINING_FIGURES
                }
            if not run.constraints:
                yield head


def as_csv(rows: Iterable[Cells]) -> str:
    table = list(rows)
    text = io.StringIO()
    writer = csv.DictWriter(
        text, list(dict.fromkeys(key for row in table for key in row)), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in row.items()} for row in table)
    return text.getvalue()


def curves_csv(sections: Sequence[Section]) -> str:
    """A row for each run, constraint and iteration, unsmoothed."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    naming = ["env", "group", "seed", "constraint", "limit", "discount"]
    writer.writerow([*naming, "steps", "return", "cost", "undiscounted_cost", "cumulative_excess", "value"])
    for group, records in (pooled for section in sections for pooled in section.pools):
        for record in records:
            empty = [None] * len(record.steps)
            for name in record.constraints or [""]:
                log = record.constraints.get(name)
                head = [_inert(group.env), _inert(group.label), record.seed, _inert(name)]
                head += [log.limit, log.discount] if log else [None, None]
                costs = (
                    (log.costs, log.undiscounted, cumulative_excess(record, log), log.values)
                    if log
                    else (None,) * 4
                )
                columns = (record.steps.astype(int), record.returns, *costs)
                lists = (empty if column is None else column.tolist() for column in columns)
                writer.writerows([*head, *cells] for cells in zip(*lists, strict=True))
    return text.getvalue()


def _of_limit(name: str, constraint: GroupConstraint) -> Cells:
    keys = ("limit", "discount", "kind", "chance", "tail")
    return {"constraint": name} | {key: getattr(constraint, key) for key in keys}


def _naming(group: Group) -> Cells:
    return {
        key: getattr(group, key)
        for key in ("env", "label", "algo", "library", "provider", "method", "shield")
    }


def _statistics(name: str, figure: AcrossSeeds | None) -> Cells:
    values: Sequence[float | None] = [None] * len(_STATISTICS)
    if figure:
        values = (figure.mean, *(figure.ci or (None, None)), figure.iqm, *(figure.iqm_ci or (None, None)))
    return {f"{name}.{statistic}": value for statistic, value in zip(_STATISTICS, values, strict=True)}


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; after an apostrophe it is text."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value
