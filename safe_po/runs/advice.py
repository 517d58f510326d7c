"""What a run tells its user after the verdicts: what went wrong, and what to try next."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from safe_po.ops.limits import Limit
from safe_po.runs.diagnosis import diagnosis, or_auto
from safe_po.runs.findings import HISTORY, Findings, action_text
from safe_po.runs.results import Evaluation
from safe_po.runs.trouble import FEWEST_BATCHES, as_bounded, enforced_costs, troubles
from safe_po.settings.algorithms import ALGORITHMS, AUTO, CONSTRAINED, WITH_TARGETS
from safe_po.system.array_names import split_member

if TYPE_CHECKING:
    from pandas import DataFrame

Config = Mapping[str, Any]

_APART = 0.2  # of the larger return
_LATE, _NEAR, _OPPOSED = 0.2, 0.5, -0.3  # the last share of the log; of a limit; a correlation
_QUIET = -3


def advice(
    progress: "DataFrame", config: Config, findings: Findings, judged: Mapping[str, Evaluation] | None
) -> list[str]:
    """`judged` holds the final evaluation of each mode, if there is one."""
    lines = list(troubles(progress, config).values())
    if progress["steps"].iloc[-1] < config["steps"]:
        return lines
    if "attempt" in progress and findings.lineage:
        progress = progress[progress["attempt"].isin(findings.lineage)]
    results = (pair for each in (judged or {}).values() for pair in each.constraints.items())
    unmet = {name for name, result in results if result.verdict != "met"}
    lines = [*_broken(progress, config, judged or {}), *diagnosis(progress, config, unmet), *lines]
    ended = progress.assign(**as_bounded(progress, config)).dropna(subset="return")
    if len(ended) >= FEWEST_BATCHES:
        lines += [*_conflicts(ended, config), *_too_noisy(ended, config, findings)]
    lines += _needs_history(config, findings)
    if judged:
        lines += _under_a_constant(judged["deterministic"], config, findings)
        lines += _modes_differ(judged["stochastic"], judged["deterministic"], findings)
    return lines


def _broken(progress: "DataFrame", config: Config, judged: Mapping[str, Evaluation]) -> Iterator[str]:
    results = (pair for each in judged.values() for pair in each.constraints.items())
    names = dict.fromkeys(split_member(name)[0] for name, result in results if result.verdict == "not met")
    if not names:
        return
    limits = f"limit{'s' * (len(names) > 1)} of {', '.join(map(repr, names))}"
    if (algo := config["algo"]) in ALGORITHMS and algo not in (AUTO, *CONSTRAINED):
        yield f"{algo} enforces nothing. To keep the {limits}, train with --algo {AUTO}."
    else:
        aim = ", or train again with a larger --margin" * (algo in WITH_TARGETS)
        yield f"To keep the {limits}, resume with --steps {2 * config['steps']}{aim}."


def _conflicts(ended: "DataFrame", config: Config) -> Iterator[str]:
    """Pairs of limits of which one is broken, the other binds, and each cost rises as the other falls."""
    late = ended.tail(round(_LATE * len(ended))).mean(numeric_only=True)
    for pair in combinations(enforced_costs(ended, config), 2):
        first, second = pair
        costs, limits = ([late[f"{kind}.{name}"] for name in pair] for kind in ("cost", "limit"))
        is_over = np.greater(costs, limits)
        if not is_over.any() or (np.subtract(limits, costs) > _NEAR * np.abs(limits)).any():
            continue
        conflict = f"The limits of {first!r} and {second!r} seem to conflict."
        if is_over[1] and late.get(f"target.{second}", -np.inf) > limits[1]:
            yield f"{conflict} The run gave up {second!r}, since {first!r} was given first."
        elif ended[[f"cost.{name}" for name in pair]].corr().iloc[0, 1] < _OPPOSED:
            yield f"{conflict} In training, each cost rose as the other fell."


def _too_noisy(ended: "DataFrame", config: Config, findings: Findings) -> Iterator[str]:
    """Where noise causes the cost, a policy may learn only to hide it."""
    log_std = findings.shipped.log_std if findings.shipped else None
    over = [ended[f"cost.{name}"] > ended[f"limit.{name}"] for name in enforced_costs(ended, config)]
    if log_std is not None and log_std > _QUIET and over and np.any(over, axis=0).all():
        yield f"If random actions alone can cause the cost, start again with --log-std {_QUIET}."


def _needs_history(config: Config, findings: Findings) -> Iterator[str]:
    if findings.needs_history and all(each.history == 1 for each in findings.attempts):
        yield (
            "The observation is not the whole state: the last few steps predict the next one much better "
            f"than the latest does alone. Try --history {HISTORY}{', without --init' * bool(config['init'])}."
        )


def _under_a_constant(shipped: Evaluation, config: Config, findings: Findings) -> Iterator[str]:
    constant, return_ = findings.constant, shipped.return_
    if constant and return_.ci and constant.return_ - 2 * constant.error > return_.ci[1]:
        remedy = f"more --steps{or_auto(config)}"
        yield (
            f"The policy earns less than the constant action {action_text(constant.action)}, which kept "
            f"the limits in a trial: {return_.mean:.4g} against {constant.return_:.4g}. Try {remedy}."
        )


def _modes_differ(sampled: Evaluation, shipped: Evaluation, findings: Findings) -> Iterator[str]:
    differences, (first, second) = [], (shipped.return_, sampled.return_)
    is_apart = abs(first.mean - second.mean) > _APART * max(abs(first.mean), abs(second.mean))
    if is_apart and first.ci and second.ci and (first.ci[1] < second.ci[0] or second.ci[1] < first.ci[0]):
        differences.append(f"it earns {first.mean:.4g} against {second.mean:.4g}")
    is_worse = bool(differences) and first.mean < second.mean
    for name, cost in shipped.constraints.items():
        other, bound = sampled.constraints[name], Limit.of(cost).bound
        if bound is not None and cost.value > bound and cost.value_ci[0] > other.value_ci[1]:
            differences.append(f"its {name!r} is {cost.value:.4g} against {other.value:.4g}")
            is_worse = True
    if differences:
        is_continuous = findings.shipped is not None and findings.shipped.log_std is not None
        remedy = " Deploy it with sampled actions" + ", or train with a lower --final-log-std" * is_continuous
        remedy = f"{remedy}." if is_worse and _keeps_limits(sampled) else ""
        yield f"The deterministic policy differs from the sampled one: {', and '.join(differences)}.{remedy}"


def _keeps_limits(result: Evaluation) -> bool:
    return all(each.verdict in ("met", None) for each in result.constraints.values())
