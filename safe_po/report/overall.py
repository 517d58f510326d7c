"""Each method's results across tasks, as Agarwal et al. (arXiv 2108.13264) report them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.ops.seeds import across_tasks
from safe_po.report.grouping import identity, split
from safe_po.report.ranking import BEYOND, TOO_FEW, WITHIN, Pooled
from safe_po.report.section import Section
from safe_po.report.summary import Group, Overall

NORMALISATION = (
    "A run's return is normalised so that 0 is the lowest mean on its task, of any group's first batch or "
    "evaluation, and 1 is the highest mean that any group was evaluated at. Its cost is the bounded figure "
    "over its bound, or that figure plus 1 at a limit of 0, for the limit that is nearest to broken. Both "
    "are interquartile means over runs, with 95% stratified bootstrap intervals. Only a method that met "
    "every limit in every run, on every task, is ranked."
)


def overall(sections: Sequence[Section]) -> list[Overall]:
    """Best first. There is none unless some method was judged on two environments."""
    scored: dict[str, list[tuple[Group, Array]]] = defaultdict(list)
    for section in sections:
        evaluated = (
            pooled for pooled in section.pools if pooled.group.evaluated and not pooled.group.is_controller
        )
        for same_task in split(evaluated, lambda pooled: identity(pooled.records[0].task)):
            low, high = _range(same_task)
            for group, _ in (pooled for pooled in same_task if pooled.group.seeds_met):
                returns = np.array(group.return_["stochastic"].known)
                scored[group.method].append(
                    (group, (returns - low) / (high - low) if high > low else returns**0)
                )
    if all(len({group.env for group, _ in each}) < 2 for each in scored.values()):
        return []
    total = sum(bool(problem.conclusion.verdict) for section in sections for problem in section.problems)
    rows = [_row(method, each) for method, each in scored.items()]
    rows.sort(key=lambda row: (row.share_met < 1, row.problems < total, -row.share_met, -row.return_))
    return [_placed(row, place, rows[0], total) for place, row in enumerate(rows, start=1)]


def _range(same_task: Sequence[Pooled]) -> tuple[float, float]:
    means = [group.return_["stochastic"].mean for group, _ in same_task]
    firsts = (float(np.mean([record.returns[0] for record in records])) for _, records in same_task)
    return min(*means, *firsts), max(means)


def _costs(group: Group) -> Array:
    shares = [
        1 + (np.array(cost.figures["stochastic"]["value"].known) - bound) / (abs(bound) or 1)
        for cost in group.constraints.values()
        if (bound := Limit.of(cost).bound) is not None
    ]
    return np.max(shares, axis=0)


def _row(method: str, scored: Sequence[tuple[Group, Array]]) -> Overall:
    groups, returns = zip(*scored, strict=True)
    gained, spent = across_tasks(returns), across_tasks(list(map(_costs, groups)))
    runs = sum(len(group.seeds) for group in groups)
    return Overall(
        method=method,
        rank=None,
        standing="",
        problems=len(groups),
        runs=runs,
        share_met=sum(group.seeds_kept for group in groups) / runs,
        return_=gained[0],
        return_ci=gained[1],
        cost=spent[0],
        cost_ci=spent[1],
    )


def _placed(row: Overall, place: int, leader: Overall, total: int) -> Overall:
    if row.share_met < 1 or row.problems < total:
        reasons = [f"met in {round(row.share_met * row.runs)} of {row.runs} runs"] * (row.share_met < 1)
        reasons += [f"run on {row.problems} of {total} tasks"] * (row.problems < total)
        return replace(row, standing="; ".join(reasons))
    if row is leader:
        return replace(row, rank=place, standing="highest return that met")
    gap = TOO_FEW
    if row.return_ci and leader.return_ci:
        gap = BEYOND if row.return_ci[1] < leader.return_ci[0] else WITHIN
    return replace(row, rank=place, standing=f"gap to 1st: {gap}")
