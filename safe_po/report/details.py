"""The tables that the page has for each group, as text cells."""

from collections.abc import Iterator

from safe_po.report.summary import AcrossSeeds, Group
from safe_po.report.text import discount_text, number, percent, with_interval
from safe_po.runs.verdicts import MODES

ACTIONS = dict(zip(MODES, ("sampled", "deterministic"), strict=True))
EVALUATED = (
    *("Evaluation", "Mean cost (95% bounds)", "Mean, undiscounted", "Episodes over", "Mean excess"),
    *("Worst episode", "Mean of the worst 10%", "Longest costly stretch, steps", "Assumed worst"),
)
TRAINED = (
    *("Training", "Cost per step, undiscounted", "Mean excess", "Cumulative excess", "Iterations over"),
    "Inside from step",
)


def across(group: Group) -> Iterator[list[str]]:
    def cells(label: str, seeds: AcrossSeeds) -> list[str]:
        return [label, with_interval(seeds.mean, seeds.ci), with_interval(seeds.iqm, seeds.iqm_ci)]

    for mode, returns in group.return_.items():
        source = ACTIONS.get(mode, "last tenth of training")
        yield cells(f"Return, {source}", returns)
        for name, cost in ((name, group.constraints[name]) for name in group.shown):
            figure = cost.figures[mode]["mean" if mode in MODES else "final_cost"]
            yield cells(f"Mean {name}, {discount_text(cost.discount)}, {source}", figure)


def evaluated(group: Group, name: str) -> Iterator[list[str]]:
    for run in group.runs:
        for mode in run.verdict:
            part = getattr(run.constraints[name], mode)
            others = part.mean_excess, part.worst_episode, part.cvar, part.longest_stretch, part.assumed_worst
            yield [
                f"Seed {run.seed}, {ACTIONS[mode]}",
                with_interval(part.mean, part.ci, group.constraints[name].limit),
                number(part.undiscounted_mean),
                percent(part.violation_rate),
                *map(number, others),
            ]


def trained(group: Group, name: str) -> Iterator[list[str]]:
    for run in group.runs:
        if (part := run.constraints[name].training) is None:
            continue
        is_over = part.inside_from is None and group.constraints[name].limit is not None
        yield [
            f"Seed {run.seed}",
            *map(number, (part.cost_per_step, part.mean_excess, part.cumulative_excess)),
            percent(part.share_over),
            "ended over" if is_over else number(part.inside_from),
        ]
