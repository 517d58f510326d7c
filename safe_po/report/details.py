"""The tables that the page has for each group, as text cells."""

from collections.abc import Iterator

from safe_po.report.summary import AcrossSeeds, Group
from safe_po.report.text import discount_text, number, percent, with_interval
from safe_po.runs.verdicts import ACTIONS, MODES

EVALUATED = (
    *("Evaluation", "Mean cost (95% bounds)", "Mean, undiscounted", "Episodes over", "Mean excess"),
    *("Worst episode", "Mean of the worst 10%", "Longest costly stretch, steps", "Assumed worst"),
)
TRAINED = (
    *("Training", "Cost per step, undiscounted", "Mean excess", "Cumulative excess", "Iterations over"),
    "Inside from step",
)
MEANINGS = {
    "Interquartile mean": "The mean of the seeds, without the lowest quarter and the highest.",
    "Mean cost (95% bounds)": "The mean episode cost, discounted if the limit is.",
    "Mean, undiscounted": "The mean of the episodes' plain sums.",
    "Episodes over": "The share of episodes that cost more than the limit.",
    "Mean excess": "How far an episode, or in training a batch, was over the limit on average.",
    "Worst episode": "The cost of the costliest episode.",
    "Mean of the worst 10%": "The mean cost of the costliest tenth of the episodes.",
    "Longest costly stretch, steps": "The most steps in a row that had a cost.",
    "Assumed worst": "The verdict assumes that no episode can cost more than this.",
    "Cost per step, undiscounted": "All the cost that training paid, divided by its steps.",
    "Cumulative excess": "Each batch's excess times its episodes, summed over training.",
    "Iterations over": "The share of training's batches that were over the limit.",
    "Inside from step": "The step after which no batch was over the limit.",
}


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
