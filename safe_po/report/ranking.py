"""Which group to choose for each problem, and how sure that is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from safe_po.ops.seeds import difference_interval
from safe_po.report.grouping import describe, identity, split
from safe_po.report.records import Record
from safe_po.report.summary import Conclusion, Group
from safe_po.report.text import count, limit_text, number, percent

ENOUGH_SEEDS = 3
_BEYOND, _WITHIN, _TOO_FEW = "beyond the noise", "within the noise", "too few seeds to tell"


class Pooled(NamedTuple):
    group: Group
    records: list[Record]


def rank(pools: Sequence[Pooled]) -> tuple[list[Pooled], list[Conclusion]]:
    """The groups of one environment, with their ranks and in their order."""
    ranked, conclusions = [], []
    evaluated = [pooled for pooled in pools if pooled.group.evaluated]
    for same_task in split(evaluated, lambda pooled: identity(pooled.records[0].task)):
        highest = max((pooled.group for pooled in same_task), key=_mean_return)
        for rivals in split(same_task, lambda pooled: identity(_binding(pooled))):
            rivals.sort(key=lambda pooled: (not _met(pooled.group), -_mean_return(pooled.group)))
            groups = [pooled.group for pooled in rivals]
            for place, (group, records) in enumerate(rivals):
                group = replace(
                    group,
                    rank=place + 1 if _met(group) else None,
                    standing=_standing(group, groups[0]),
                    return_given_up=_mean_return(highest) - _mean_return(group),
                )
                ranked.append(Pooled(group, records))
            if groups[0].seeds_met:
                text = _conclusion(groups, highest)
                conclusions.append(Conclusion(env=highest.env, problem=_problem(rivals[0]), text=text))
    logs = (pooled for pooled in pools if not pooled.group.evaluated)
    ranked += [
        Pooled(replace(group, standing="training log, no evaluation"), records) for group, records in logs
    ]
    if not conclusions:
        reason = (
            "none of its runs has a limit" if evaluated else "it has training logs only, with no evaluation"
        )
        conclusions.append(
            Conclusion(env=pools[0].group.env, problem="", text=f"No verdict, since {reason}.")
        )
    return ranked, conclusions


def _binding(pooled: Pooled) -> dict[str, Any]:
    """The limits, without the costs that are only watched."""
    limited = {name for name, cost in pooled.group.constraints.items() if cost.limit is not None}
    return {key: value for key, value in pooled.records[0].limits.items() if key.partition(".")[2] in limited}


def _met(group: Group) -> bool:
    return group.seeds_met.get("stochastic") == len(group.seeds)


def _mean_return(group: Group) -> float:
    return group.return_["stochastic"].mean


def _gap(leader: Group, other: Group) -> str:
    if min(len(leader.seeds), len(other.seeds)) < ENOUGH_SEEDS:
        return _TOO_FEW
    low, _ = difference_interval(*(np.array(group.return_["stochastic"].values) for group in (leader, other)))
    return _BEYOND if low > 0 else _WITHIN


def _standing(group: Group, leader: Group) -> str:
    if not group.seeds_met:
        return "no limit"
    if not _met(group):
        verdict = (
            "not met" if any(run.verdict["stochastic"] == "not met" for run in group.runs) else "undecided"
        )
        diverged = sum(run.diverged["stochastic"] for run in group.runs)
        return f"{verdict}; {count(diverged, 'episode')} diverged" if diverged else verdict
    return "highest return that met" if group is leader else f"gap to 1st: {_gap(leader, group)}"


def _conclusion(groups: Sequence[Group], highest: Group) -> str:
    met = [group for group in groups if _met(group)]
    if not met:
        nearest = max(groups, key=lambda group: group.seeds_met["stochastic"] / len(group.seeds))
        kept = nearest.seeds_met["stochastic"]
        if not kept:
            return "No run was shown to meet every limit."
        share = f"{kept} of {len(nearest.seeds)}"
        return f"No group met every limit on all its seeds. {nearest.label} did on {share}."
    leader, seeds = met[0], len(met[0].seeds)
    on_seeds = {1: "on its one seed", 2: "on both seeds"}.get(seeds, f"on all {seeds} seeds")
    text = f"{leader.label} met every limit {on_seeds}, with return {number(_mean_return(leader))}"
    if len(groups) > 1:
        text += ", and no other group did" if len(met) == 1 else ", the highest that did"
    text += "."
    gaps = {
        gap: [other.label for other in met[1:] if _gap(leader, other) == gap] for gap in (_WITHIN, _TOO_FEW)
    }
    if gaps[_WITHIN]:
        text += f" Its lead over {_some(gaps[_WITHIN])} is {_WITHIN}."
    if gaps[_TOO_FEW]:
        text += f" There are {_TOO_FEW} it from {_some(gaps[_TOO_FEW])}: that takes {ENOUGH_SEEDS} each."
    if len(met) > 1 and not any(gaps.values()):
        text += f" Its lead is {_BEYOND}."
    if len(met) == 1 and seeds < ENOUGH_SEEDS:
        text += f" That is too few seeds to tell how another would end: run {ENOUGH_SEEDS} or more."
    if diverged := sum(sum(run.diverged.values()) for run in leader.runs):
        text += f" Its simulation diverged in {count(diverged, 'evaluation episode')}."
    if (unsure := seeds - leader.seeds_met["deterministic"]) > 0:
        text += f" With deterministic actions, {count(unsure, 'seed')} did not show it."
    if highest is not leader and (given_up := _mean_return(highest) - _mean_return(leader)) > 0:
        text += f" It gives up {number(given_up)} of return against {highest.label}."
    for name, cost in leader.constraints.items():
        if cost.limit is not None:
            share = percent(cost.figures["training"]["share_over"].mean)
            text += f" In training, {name} was over its limit in {share} of iterations."
    return text


def _some(labels: Sequence[str]) -> str:
    return " and ".join(labels) if len(labels) <= 2 else f"{labels[0]} and {len(labels) - 1} others"


def _problem(pooled: Pooled) -> str:
    group = pooled.group
    telling = {*pooled.records[0].task, *(key for key in _binding(pooled) if key.startswith("cost."))}
    limited = [(name, cost) for name, cost in group.constraints.items() if cost.limit is not None]
    parts = [f"{name} {limit_text(cost.limit, cost.discount)}" for name, cost in limited]
    parts.append(describe({key: value for key, value in group.differs.items() if key in telling}))
    return "; ".join(filter(None, parts))
