"""Which group to choose for each problem, and how sure that is."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from safe_po.ops.seeds import difference_interval
from safe_po.report.grouping import describe, identity, split
from safe_po.report.records import Record
from safe_po.report.signing_off import against_controllers, of_stress_tests
from safe_po.report.summary import Conclusion, Group, Verdict
from safe_po.report.text import count, limit_text, number, percent
from safe_po.runs.verdicts import MODES
from safe_po.system.array_names import arrays_in

ENOUGH_SEEDS = 3
BEYOND, WITHIN, TOO_FEW = "beyond the noise", "within the noise", "too few seeds to tell"
_UNSEEN = " A cost never occurred, so its size is unknown. Declare it with `safe-po eval --worst --save`."


class Pooled(NamedTuple):
    group: Group
    records: list[Record]


class Problem(NamedTuple):
    """One task under one set of limits, which is as far as a ranking reaches."""

    title: str
    pools: list[Pooled]  # in order of rank
    conclusion: Conclusion

    @property
    def groups(self) -> list[Group]:
        return [pooled.group for pooled in self.pools]


def rank(pools: Sequence[Pooled]) -> list[Problem]:
    """The groups of one environment, by problem, from the tightest limits to none."""
    problems = []
    evaluated = [pooled for pooled in pools if pooled.group.evaluated]
    for same_task in split(evaluated, lambda pooled: identity(pooled.records[0].task)):
        highest = max((pooled.group for pooled in same_task), key=_mean_return)
        for rivals in split(sorted(same_task, key=_tightness), lambda pooled: identity(_binding(pooled))):
            problems.append(_ranked(rivals, highest))
    # A log stands beside the evaluations under its limits, even if another library's task made it.
    logs = [pooled for pooled in pools if not pooled.group.evaluated]
    for alike in split(
        sorted(logs, key=_tightness),
        lambda pooled: identity(_limit_texts(pooled.group), pooled.records[0].task),
    ):
        marked = [
            Pooled(replace(group, standing="training log, no evaluation"), runs) for group, runs in alike
        ]
        hosts = [each for each in problems if _limit_texts(each.groups[0]) == _limit_texts(marked[0].group)]
        hosts.sort(key=lambda each: each.pools[0].records[0].task != marked[0].records[0].task)
        if hosts:
            hosts[0].pools.extend(marked)
        else:
            problems.append(_unjudged(marked, "it has training logs only, with no evaluation"))
    return problems


def _ranked(rivals: list[Pooled], highest: Group) -> Problem:
    rivals.sort(key=lambda pooled: (not _met(pooled.group), -_mean_return(pooled.group)))
    groups, ranked = [pooled.group for pooled in rivals], []
    for place, (group, records) in enumerate(rivals, start=1):
        group = replace(
            group,
            rank=place if _met(group) else None,
            standing=_standing(group, groups[0]),
            return_given_up=_mean_return(highest) - _mean_return(group),
        )
        ranked.append(Pooled(group, records))
    if not groups[0].seeds_met:
        return _unjudged(ranked, "none of its runs has a limit")
    verdict: Verdict = "met" if _met(groups[0]) else "not met" if all(map(is_broken, groups)) else "undecided"
    title = _title(rivals[0])
    parts = [_conclusion(groups, highest), *_where_modes_differ(groups), *against_controllers(rivals)]
    text = " ".join([*parts, *of_stress_tests(rivals)])
    return Problem(title, ranked, Conclusion(env=highest.env, problem=title, text=text, verdict=verdict))


def _unjudged(pools: list[Pooled], reason: str) -> Problem:
    conclusion = Conclusion(env=pools[0].group.env, problem="", text=f"No verdict, since {reason}.")
    return Problem(_title(pools[0]), pools, conclusion)


def _tightness(pooled: Pooled) -> list[tuple[float, ...]]:
    costs = pooled.group.constraints.values()
    limits = [(cost.limit, cost.chance or cost.tail or 1) for cost in costs if cost.limit is not None]
    return list(limits) or [(math.inf,)]


def is_broken(group: Group) -> bool:
    return any(map(group.seeds_broken, MODES))


def _binding(pooled: Pooled) -> dict[str, Any]:
    """The limits, without the costs that are only watched."""
    limited = {name for name, cost in pooled.group.constraints.items() if cost.limit is not None}
    return {key: value for key, value in pooled.records[0].limits.items() if key.partition(".")[2] in limited}


def _met(group: Group) -> bool:
    return group.seeds_kept == len(group.seeds)


def _mean_return(group: Group) -> float:
    return group.return_["stochastic"].mean


def _gap(leader: Group, other: Group) -> str:
    if min(len(leader.seeds), len(other.seeds)) < ENOUGH_SEEDS:
        return TOO_FEW
    low, _ = difference_interval(*(np.array(group.return_["stochastic"].known) for group in (leader, other)))
    return BEYOND if low > 0 else WITHIN


def _standing(group: Group, leader: Group) -> str:
    if not group.seeds_met:
        return "no limit"
    if not _met(group):
        verdict = "not met" if is_broken(group) else "undecided"
        verdict += " with deterministic actions" * (is_broken(group) and not group.seeds_broken("stochastic"))
        if diverged := sum(run.diverged.get("stochastic", 0) for run in group.runs):
            verdict += f"; {count(diverged, 'episode')} diverged"
        missing = sum(not run.verdict for run in group.runs)
        return f"{verdict}; {count(missing, 'seed')} not evaluated" if missing else verdict
    if group is not leader and (group.is_controller or leader.is_controller):
        return "met"
    return "highest return that met" if group is leader else f"gap to 1st: {_gap(leader, group)}"


def _conclusion(groups: Sequence[Group], highest: Group) -> str:
    met = [group for group in groups if _met(group)]
    if not met:
        nearest = max(groups, key=lambda group: group.seeds_kept / len(group.seeds))
        kept = nearest.seeds_kept
        if not kept:
            is_stale = any(group.out_of_date for group in groups)
            text = "No run was shown to meet every limit." + " Verdicts are out of date." * is_stale
            return text + _UNSEEN * any(map(_has_unseen_cost, groups))
        share = f"{kept} of {len(nearest.seeds)}"
        return f"No group met every limit on all its seeds. {nearest.label} did on {share}."
    leader, seeds = met[0], len(met[0].seeds)
    on_seeds = {1: "on its one seed", 2: "on both seeds"}.get(seeds, f"on all {seeds} seeds")
    behind = f" behind the shield {leader.shield}" if leader.shield else ""
    text = f"{leader.label} met every limit {on_seeds}{behind}, with return {number(_mean_return(leader))}"
    if len(groups) > 1:
        text += ". No other group met them" if len(met) == 1 else ". No group that met them earned more"
    text += "."
    if (shipped := number(leader.return_["deterministic"].mean)) != number(_mean_return(leader)):
        text += f" With deterministic actions, its return is {shipped}."
    trained = [] if leader.is_controller else [group for group in met if not group.is_controller]
    gaps = {
        gap: [other.label for other in trained[1:] if _gap(trained[0], other) == gap]
        for gap in (WITHIN, TOO_FEW)
    }
    if gaps[WITHIN]:
        text += f" Its lead over {_some(gaps[WITHIN])} is {WITHIN}."
    if gaps[TOO_FEW]:
        text += f" There are {TOO_FEW} it from {_some(gaps[TOO_FEW])}. Run {ENOUGH_SEEDS} of each."
    if len(trained) > 1 and not any(gaps.values()):
        text += f" Its lead is {BEYOND}."
    if len(met) == 1 and seeds < ENOUGH_SEEDS and not leader.is_controller:
        text += f" That is too few seeds to tell how another would end: run {ENOUGH_SEEDS} or more."
    if diverged := sum(sum(run.diverged.values()) for run in leader.runs):
        text += f" Its simulation diverged in {count(diverged, 'evaluation episode')}."
    if (unsure := seeds - leader.seeds_met["deterministic"]) > 0:
        text += f" With deterministic actions, its verdict is undecided on {count(unsure, 'seed')}."
    if highest is not leader and (given_up := _mean_return(highest) - _mean_return(leader)) > 0:
        text += f" It gives up {number(given_up)} of return against {highest.label}."
    for name, cost in ((name, leader.constraints[name]) for name in leader.shown):
        if cost.limit is not None and not leader.is_controller:
            share = percent(cost.figures["training"]["share_over"].mean)
            text += f" In training, {name} was over its limit in {share} of iterations."
    return text


def _has_unseen_cost(group: Group) -> bool:
    parts = (each.stochastic for run in group.runs for each in run.constraints.values())
    return any(part and part.verdict == "undecided" and not part.assumed_worst for part in parts)


def _where_modes_differ(groups: Sequence[Group]) -> Iterator[str]:
    """The tables are of sampled actions, but the deterministic ones are what ships."""
    broken = [
        group.label
        for group in groups
        if group.seeds_broken("deterministic") > group.seeds_broken("stochastic")
    ]
    if broken:
        yield f"With deterministic actions, which are what ships, {_some(broken)} BROKE a limit."
    kept = [
        group.label
        for group in groups
        if not _met(group) and group.seeds_met["deterministic"] == len(group.seeds)
    ]
    if kept:
        yield f"With deterministic actions alone, {_some(kept)} met every limit on all seeds."


def _some(labels: Sequence[str]) -> str:
    return " and ".join(labels) if len(labels) <= 2 else f"{labels[0]} and {len(labels) - 1} others"


def _limit_texts(group: Group) -> list[str]:
    texts = []
    for array, names in arrays_in(group.constraints).items():
        if limits := {
            limit_text(cost) for name in names if (cost := group.constraints[name]).limit is not None
        }:
            each = f"{array}, for each of {len(names)}," if names[1:] else array
            texts.append(f"{each} {limits.pop() if len(limits) == 1 else 'its own limit'}")
    return texts


def _title(pooled: Pooled) -> str:
    telling = {*pooled.records[0].task, *(key for key in _binding(pooled) if key.startswith("cost."))}
    differs = describe({key: value for key, value in pooled.group.differs.items() if key in telling})
    return "; ".join(filter(None, [*(_limit_texts(pooled.group) or ["no limit"]), differs]))
