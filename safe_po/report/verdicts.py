"""The verdict table, as text cells that the terminal, the page, Markdown and LaTeX share."""

from collections.abc import Iterator
from typing import NamedTuple

from safe_po.report.summary import Group, GroupConstraint
from safe_po.report.text import NOTHING, limit_text, number, percent, with_interval


class Row(NamedTuple):
    """One constraint of one group. The group's own cells are empty after its first row."""

    rank: str
    group: str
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
    "Rank",
    "Group",
    "Return",
    "Return given up",
    "Constraint",
    "Seeds that met it",
    "Mean cost",
    "Highest upper bound",
    "Episodes over",
    "Met, deterministic",
    "Training: mean excess",
    "Training: iterations over",
)

KEY = (
    "Figures are of sampled actions unless they say otherwise. Brackets hold 95% intervals across seeds. "
    "A seed met a limit if the 95% upper bound on its mean episode cost is within it. "
    "Costs are discounted as their constraint says."
)
LOG_MARK = "*"
LOG_KEY = f"{LOG_MARK} From the last tenth of a training log, with no evaluation and so no verdict."


def rows(group: Group) -> Iterator[Row]:
    mark, returns = "" if group.evaluated else LOG_MARK, group.return_[group.mode]
    own = (
        str(group.rank or NOTHING),
        group.label,
        with_interval(returns.mean, returns.ci) + mark,
        number(group.return_given_up),
    )
    for name, constraint in group.constraints.items():
        figures, training = constraint.figures[group.mode], constraint.figures["training"]
        cost = figures["mean" if group.evaluated else "final_cost"]
        evaluated = [part for run in group.runs if (part := run.constraints[name].stochastic)]
        yield Row(
            *own,
            f"{name}: {limit_text(constraint.limit, constraint.discount)}",
            _seeds_met(group, constraint, "stochastic"),
            with_interval(cost.mean, cost.ci, constraint.limit) + mark,
            number(max((part.ci[1] for part in evaluated), default=None), constraint.limit),
            percent(figures["violation_rate"].mean if "violation_rate" in figures else None),
            _seeds_met(group, constraint, "deterministic"),
            number(training["mean_excess"].mean if "mean_excess" in training else None),
            percent(training["share_over"].mean if "share_over" in training else None),
        )
        own = ("", "", "", "")
    if not group.constraints:
        yield Row(*own, "no cost", *[NOTHING] * 7)


def _seeds_met(group: Group, constraint: GroupConstraint, mode: str) -> str:
    return f"{constraint.seeds_met[mode]} of {len(group.seeds)}" if constraint.seeds_met else NOTHING
