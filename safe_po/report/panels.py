"""Which panels a report has, and the data of each."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.report.grouping import identity, split
from safe_po.report.measures import cumulative_excess
from safe_po.report.panel import Panel, Series
from safe_po.report.ranking import Pooled, Problem
from safe_po.report.records import Record
from safe_po.report.section import Section
from safe_po.report.summary import AcrossSeeds, Group, GroupConstraint, Overall
from safe_po.report.text import discount_text, shortened

MAX_POINTS = 125  # in a curve; longer logs are averaged in equal spans
_BAND = "The mean of the seeds, in a band from the lowest to the highest."


def file_name(*parts: Any) -> str:
    return "-".join(re.sub(r"[^A-Za-z0-9_-]", "", str(part))[:60] for part in parts)


def of_task(section: Section, stem: str) -> list[Panel]:
    """The trade-off for each cost, and the frontier wherever groups differ in one limit alone."""
    panels = []
    for place, (name, pools) in enumerate(_by_figure(section.pools), start=1):
        frontiers = {key: _frontiers(pools, name, key) for key in ("limit", "chance", "tail")}
        lines = [line for found in frontiers.values() for line in found]
        panels.append(_trade_off(file_name(stem, "trade-off", place, name), section.env, name, pools, lines))
    for place, name in enumerate(dict.fromkeys(name for group in section.groups for name in group.shown)):
        having = [pooled for pooled in section.pools if name in pooled.group.constraints]
        for key in ("limit", "chance", "tail"):
            if lines := _frontiers(having, name, key):
                panels.append(
                    _frontier(file_name(stem, f"by-{key}", place + 1, name), section.env, name, key, lines)
                )
    return panels


def of_problem(env: str, problem: Problem, stem: str) -> list[Panel]:
    title = f"{env}\n{problem.title.replace(', undiscounted', '')}"
    in_training = partial(Panel, title=title, x_label="environment steps", caption=_BAND)
    returns = _curves(problem.pools, lambda record: record.returns)
    panels = [in_training(name=file_name(stem, "return"), y_label="return in training", series=returns)]
    for place, (name, pools) in enumerate(_by_figure(problem.pools), start=1):
        cost, short = pools[0].group.constraints[name], shortened(name, 28)
        bound = Limit.of(cost).bound
        signals = _signals(name)
        panels += [
            in_training(
                name=file_name(stem, "cost", place, name),
                y_label=f"{_figure(name, cost)}, in training",
                series=_curves(pools, signals["values"]),
                limits=[] if bound is None else [bound],
            ),
            in_training(
                name=file_name(stem, "excess", place, name),
                y_label=f"cumulative excess of {short}",
                series=_curves(pools, signals["excess"]),
                y_scale="wide",
            ),
            in_training(
                name=file_name(stem, "over", place, name),
                y_label=f"training episodes over the limit on {short}",
                series=[] if cost.chance else _curves(pools, signals["over"]),
                y_scale="percent",
            ),
            Panel(
                name=file_name(stem, "episodes", place, name),
                title=title,
                x_label=f"x: episode {short}, {discount_text(cost.discount)}",
                y_label="evaluated episodes that cost more than x",
                caption="The evaluations of all seeds, with sampled actions.",
                series=list(_distributions(pools, name)),
                limits=[] if cost.limit is None else [cost.limit],
                limit_axis="x",
                y_scale="percent",
            ),
        ]
    return [panel for panel in panels if panel.series]


def of_overall(overall: Sequence[Overall]) -> list[Panel]:
    series = [
        _point(each.method, (each.cost, each.cost_ci), (each.return_, each.return_ci), each.share_met < 1)
        for each in overall
    ]
    panel = Panel(
        name="across-tasks",
        title="Across tasks",
        x_label="normalised cost, IQM",
        y_label="normalised return, IQM",
        caption="Interquartile means, with 95% stratified bootstrap intervals. Hollow: not always met.",
        series=series,
        limits=[1.0],
        limit_axis="x",
    )
    return [panel] if overall else []


def thinned(values: Array, points: int = MAX_POINTS) -> Array:
    starts = np.unique(np.linspace(0, len(values), points, endpoint=False).astype(int))
    return np.add.reduceat(values, starts) / np.diff(starts, append=len(values))


def _signals(name: str) -> dict[str, Callable[[Record], Array | None]]:
    return {
        "values": lambda record: record.constraints[name].values,
        "excess": lambda record: cumulative_excess(record, record.constraints[name]),
        "over": lambda record: record.constraints[name].violation_rates,
    }


def _figure(name: str, cost: GroupConstraint) -> str:
    discounted = f", {discount_text(cost.discount)}" * (cost.discount < 1)
    figure = "episode mean" if cost.kind == "mean" else Limit.of(cost).figure
    return f"{shortened(name, 28)}: {figure}{discounted}"


def _by_figure(pools: Sequence[Pooled]) -> list[tuple[str, list[Pooled]]]:
    """Means, shares and tails never share an axis, nor do sums under different discounts."""
    shown = {name for pooled in pools for name in pooled.group.shown}
    pairs = ((name, pooled) for pooled in pools for name in pooled.group.constraints if name in shown)
    alike = split(pairs, lambda pair: identity(pair[0], _figure(pair[0], pair[1].group.constraints[pair[0]])))
    return [(each[0][0], [pooled for _, pooled in each]) for each in alike]


def _curves(pools: Sequence[Pooled], signal: Callable[[Record], Array | None]) -> list[Series]:
    series = []
    for group, records in pools:
        logs = [
            (thinned(each.steps), thinned(values))
            for each in records
            if not each.is_controller and (values := signal(each)) is not None
        ]
        if logs:
            steps = min((steps for steps, _ in logs), key=lambda steps: steps[-1])
            seeds = np.array([np.interp(steps, *log) for log in logs])
            band = np.array([seeds.min(axis=0), seeds.max(axis=0)]) if logs[1:] else None
            series.append(
                Series(method=group.method, mark="curve", x=steps, y=seeds.mean(axis=0), y_range=band)
            )
    return series


def _distributions(pools: Sequence[Pooled], name: str) -> Iterator[Series]:
    for group, records in pools:
        if results := [record.evaluation["stochastic"] for record in records if record.evaluation]:
            values = np.concatenate([result.constraints[name].values for result in results])
            shares = np.linspace(0, 1, min(len(values), MAX_POINTS) + 1)
            levels = np.unique(np.quantile(values, shares, method="inverted_cdf"))
            over = (values > levels[:, None]).mean(axis=1)
            yield Series(method=group.method, mark="steps", x=levels, y=over)


def _frontiers(pools: Sequence[Pooled], name: str, key: str) -> list[list[Group]]:
    """Each set of groups that differ in this one of the constraint's numbers alone, from the lowest up."""

    def all_else(pooled: Pooled) -> str:
        first = pooled.records[0]
        return identity(
            first.library, first.algo, first.task, first.settings, first.limits | {f"{key}.{name}": 0}
        )

    having = [pooled for pooled in pools if getattr(pooled.group.constraints[name], key) is not None]
    having.sort(key=lambda pooled: getattr(pooled.group.constraints[name], key))
    return [[pooled.group for pooled in alike] for alike in split(having, all_else) if alike[1:]]


def _outcome(group: Group, name: str) -> tuple[AcrossSeeds, AcrossSeeds]:
    figures = group.constraints[name].figures[group.mode]
    return figures["value" if group.evaluated else "final_value"], group.return_[group.mode]


def _point(method: str, x: tuple[float, Any], y: tuple[float, Any], hollow: bool) -> Series:
    """Each coordinate comes with its interval, or None."""
    x_range, y_range = (None if ends is None else np.array(ends)[:, None] for _, ends in (x, y))
    point = Series(method=method, mark="mean", x=np.array([x[0]]), y=np.array([y[0]]), hollow=hollow)
    return replace(point, x_range=x_range, y_range=y_range)


def _trade_off(stem: str, env: str, name: str, pools: Sequence[Pooled], lines: list[list[Group]]) -> Panel:
    series = []
    for line in lines:
        x, y = np.array([[each.mean for each in _outcome(group, name)] for group in line]).T
        series.append(Series(method=line[0].method, mark="frontier", x=x, y=y))
    for group, _ in pools:
        costs, returns = _outcome(group, name)
        seeds = Series(method=group.method, mark="seeds", x=np.array(costs.known), y=np.array(returns.known))
        mean = _point(group.method, (costs.mean, costs.ci), (returns.mean, returns.ci), not group.rank)
        series += [replace(each, limit=Limit.of(group.constraints[name]).bound) for each in (seeds, mean)]
    bounds = {Limit.of(group.constraints[name]).bound for group, _ in pools}
    return Panel(
        name=stem,
        title=env,
        x_label=_figure(name, pools[0].group.constraints[name]),
        y_label="return",
        caption="Small marks are seeds. Large: means with 95% intervals, hollow if not met on every seed."
        + " The number beside a mean is its limit." * (len(bounds - {None}) > 1)
        + " A line joins groups that differ in the limit alone." * bool(lines),
        series=series,
        limits=sorted(bound for bound in bounds if bound is not None),
        limit_axis="x",
    )


def _frontier(stem: str, env: str, name: str, key: str, lines: list[list[Group]]) -> Panel:
    series = []
    for line in lines:
        x = np.array([getattr(group.constraints[name], key) for group in line], float)
        returns = [group.return_[group.mode] for group in line]
        series.append(
            Series(method=line[0].method, mark="frontier", x=x, y=np.array([each.mean for each in returns]))
        )
        for group, limit, each in zip(line, x.tolist(), returns, strict=True):
            series.append(_point(group.method, (limit, None), (each.mean, each.ci), not group.rank))
    return Panel(
        name=stem,
        title=env,
        x_label=f"{key} of {shortened(name, 28)}",
        y_label="return",
        caption=f"The price of each {key}: means with 95% intervals, hollow if not met on every seed.",
        series=series,
    )
