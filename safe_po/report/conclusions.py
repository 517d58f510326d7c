"""The tables, as text cells that the terminal, the page, Markdown and LaTeX share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from safe_po.ops.limits import Limit
from safe_po.report.ranking import Problem
from safe_po.report.summary import Group, Overall
from safe_po.report.text import NOTHING, limit_text, number, percent, with_interval


class Row(NamedTuple):
    """One constraint of one group. The group's own cells are empty after its first row."""

    rank: str
    group: str
    standing: str
    return_: str
    given_up: str
    constraint: str
    met: str
    cost: str
    upper_bound: str
    episodes_over: str
    met_deterministic: str
    training_excess: str
    training_over: str


HEADINGS = Row(
    rank="Rank",
    group="Group",
    standing="Standing",
    return_="Return",
    given_up="Return given up",
    constraint="Constraint",
    met="Seeds that met it",
    cost="Cost",
    upper_bound="Highest upper bound",
    episodes_over="Episodes over",
    met_deterministic="Met, deterministic",
    training_excess="Training: mean excess",
    training_over="Training: iterations over",
)
MEANINGS = Row(
    rank="By mean return, among the groups whose every seed met every limit with sampled actions, and broke "
    "none with deterministic ones.",
    group="Runs that differ only in their seed, named by the settings that tell them from the others.",
    standing="Why it has no rank, or whether its gap to the first is beyond the noise, by Welch's test.",
    return_="Evaluation: the mean episode return, with its 95% interval across seeds.",
    given_up="Evaluation: how far that is under the highest of any group on this task, under any limit.",
    constraint="The cost, the kind of its limit, and its discount.",
    met="Evaluation: the seeds whose 95% upper bound is within the limit.",
    cost="Evaluation: the figure that the limit bounds. That is the mean episode cost, or for a chance limit "
    "the share of episodes over, or for a tail limit the mean of the costliest.",
    upper_bound="Evaluation: the largest of the seeds' 95% upper bounds on that figure.",
    episodes_over="Evaluation: the share of single episodes that cost more than the limit.",
    met_deterministic="Evaluation with no noise in the actions, as when deployed: the seeds that met it.",
    training_excess="Training: by how much a batch's figure was over its bound, on average.",
    training_over="Training: the share of batches that were over.",
)
OVERALL_HEADINGS = ("Rank", "Method", "Runs that met every limit", "Return", "Cost", "Tasks", "Standing")

KEY = (
    "Figures are of evaluations with sampled actions unless they say otherwise. Brackets hold 95% intervals "
    "across seeds. Cost is the figure that the limit bounds, and a seed met the limit if the 95% upper bound "
    "on that is within it."
)
LOG_MARK = "*"
LOG_KEY = f"{LOG_MARK} From the last tenth of a training log, with no evaluation and so no verdict."


def key(groups: Iterable[Group]) -> str:
    return KEY if all(group.evaluated for group in groups) else f"{KEY} {LOG_KEY}"


def has_one_constraint(problem: Problem) -> bool:
    """Then its title says all that a column would."""
    texts = {row.constraint for group in problem.groups for row in rows(group)}
    return len(texts) == 1 == len(problem.groups[0].constraints) and any(
        cost.limit is not None for cost in problem.groups[0].constraints.values()
    )


def rows(group: Group) -> Iterator[Row]:
    mark, returns = "" if group.evaluated else LOG_MARK, group.return_[group.mode]
    caveats = ["out of date"] * group.out_of_date + [f"behind the shield {group.shield}"] * bool(group.shield)
    if any(test["outcome"] == "broken" for run in group.runs for test in run.stress_tests):
        caveats.append("failed a stress test")
    own = (
        str(group.rank or NOTHING),
        group.label,
        "; ".join([group.standing, *caveats]),
        with_interval(returns.mean, returns.ci) + mark,
        number(group.return_given_up),
    )
    for name, size in group.shown.items():
        constraint = group.constraints[name]
        figures, training = constraint.figures[group.mode], constraint.figures.get("training", {})
        cost, bound = figures["value" if group.evaluated else "final_value"], Limit.of(constraint).bound
        evaluated = [part for run in group.runs if (part := run.constraints[name].stochastic)]
        uppers = [part.value_ci[1] for part in evaluated if part.assumed_worst or constraint.chance]
        yield Row(
            *own,
            f"{name}{f', the worst of {size}' * (size > 1)}: {limit_text(constraint)}",
            _seeds_met(group, name, "stochastic"),
            with_interval(cost.mean, cost.ci, bound) + mark,
            number(max(uppers, default=None), bound),
            percent(figures["violation_rate"].mean if "violation_rate" in figures else None),
            _seeds_met(group, name, "deterministic"),
            number(training["mean_excess"].mean if "mean_excess" in training else None),
            percent(training["share_over"].mean if "share_over" in training else None),
        )
        own = ("", "", "", "", "")
    if not group.constraints:
        yield Row(*own, "no cost", *[NOTHING] * 7)


def overall_rows(overall: Sequence[Overall]) -> Iterator[list[str]]:
    for each in overall:
        yield [
            str(each.rank or NOTHING),
            each.method,
            f"{percent(each.share_met)} of {each.runs}",
            with_interval(each.return_, each.return_ci),
            with_interval(each.cost, each.cost_ci, 1.0),
            str(each.problems),
            each.standing,
        ]


def _seeds_met(group: Group, name: str, mode: str) -> str:
    if not (met := group.constraints[name].seeds_met):
        return NOTHING
    parts = (getattr(run.constraints[name], mode) for run in group.runs)
    broken = sum(part.verdict == "not met" for part in parts if part)
    return f"{met[mode]} of {len(group.seeds)}" + f" ({broken} broke it)" * bool(broken)
