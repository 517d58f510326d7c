"""Print one of the manual's tables from benchmarks/results. `train` measures what they lack."""

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from pandas import DataFrame

import safe_po
from benchmarks import ledger
from benchmarks.markdown import each, header, marked, number, row
from benchmarks.problems import PROBLEMS
from safe_po.runs.verdicts import MODES
from safe_po.settings.algorithms import OF_EVERY_EPISODE

NOT_RUN = "not run"
EXACT_SHARE, EXACT_COST = 0.95, 1.02


class Group(NamedTuple):
    """The seeds of one setting."""

    sweep: str
    algo: str
    task: str
    varied: str
    steps: int
    planned: int
    rows: DataFrame
    in_returns: bool  # even where a share of the way to the optimum is known

    @property
    def runs(self) -> DataFrame:
        return self.rows.drop_duplicates("run")

    def earned(self, mode: str) -> tuple[list[float], str | None]:
        """Each seed's score or share of the optimum, where there is one, or else its return; and a format."""
        if self.task in PROBLEMS:
            return list(map(PROBLEMS[self.task].score, self.runs[f"{mode}.return"])), ".2f"
        if f"{mode}.share" in self.rows and not self.in_returns:
            return list(self.runs[f"{mode}.share"]), ".1%"
        return list(self.runs[f"{mode}.return"]), None

    def mean(self, mode: str) -> float:
        return sum(self.earned(mode)[0]) / len(self.runs)

    def met(self, mode: str) -> int:
        """The runs that met every limit."""
        return int((self.rows[f"{mode}.verdict"] == "met").groupby(self.rows["run"]).all().sum())

    def highest(self, mode: str) -> float:
        """Of any seed's cost, in limits."""
        return (self.rows[f"{mode}.value"] / self.rows["bound"]).max()


def groups(sweeps: Sequence[str], in_returns: bool = False) -> Iterator[Group]:
    problems = {problem.env.__name__: name for name, problem in PROBLEMS.items()}
    for sweep in sweeps:
        rows, jobs = ledger.measured(sweep), ledger.planned(sweep)
        for setting in dict.fromkeys(job.folder.parent for job in jobs):
            seeds = [job for job in jobs if job.folder.parent == setting]
            algo, env, *varied, _, _ = seeds[0].name.split()
            own = rows[rows["run"].isin([job.name for job in seeds])]
            task = problems.get(env.rpartition(":")[2], env)
            yield Group(sweep, algo, task, " ".join(varied), seeds[0].steps, len(seeds), own, in_returns)


def short(task: str) -> str:
    return task.removeprefix("Safety").removesuffix("Velocity-v1").removesuffix("-v0")


def by_task(
    *sweeps: str, targets: Mapping[str, float] = {}, names_sweeps: bool = False, in_returns: bool = False
) -> None:
    """Each seed, in both modes, with a row for each limit."""
    earned, costs = ("Sampled", "Deterministic"), ("Cost: sampled", "deterministic")
    header("Task", "Steps", "Seeds", "Target", *earned, "`met`", "Limit", *costs, "Excess")
    for group in groups(sweeps, in_returns):
        name = ", ".join(filter(None, [short(group.task), group.varied, group.sweep * names_sweeps]))
        count, target = len(group.runs), targets.get(short(group.task))
        seeds = marked(f"{count} of {group.planned}", True) if count < group.planned else count
        lead = [name, f"{group.steps / 1e6:g}M", seeds]
        if not count:
            row(*lead, "", NOT_RUN, *[""] * 6)
            continue
        lead.append(each([target], group.earned(MODES[0])[1]) if target else "")
        lead += (marked(each(*group.earned(mode)), target and group.mean(mode) < target) for mode in MODES)
        lead.append(", ".join(str(group.met(mode)) for mode in MODES))
        for constraint, rows in group.rows.groupby("constraint", sort=False):
            bound = rows["bound"].iloc[0]
            values = (
                ", ".join(marked(number(value), value > bound) for value in rows[f"{mode}.value"])
                for mode in MODES
            )
            limit = number(bound) if constraint == "cost" else f"{constraint} {number(bound)}"
            row(*lead, limit, *values, number(round(rows["excess"].mean(), 2)))
            lead = [""] * len(lead)


def by_algorithm(cell: Callable[[Group], str], *sweeps: str) -> None:
    found = {(group.algo, short(group.task)): group for group in groups(sweeps)}
    algos, tasks = (list(dict.fromkeys(names)) for names in zip(*found, strict=True))
    header("", *tasks)
    for algo in algos:
        cells = (found.get((algo, task)) for task in tasks)
        row(f"`{algo}`", *("" if not one else cell(one) if len(one.rows) else NOT_RUN for one in cells))


def sampled(group: Group) -> str:
    """Mean return, the highest cost and the excess in limits, and the verdicts."""
    mode, rows = "stochastic", group.rows
    earned, highest = each([group.mean(mode)], group.earned(mode)[1]), group.highest(mode)
    excess = (rows["excess"] / rows["bound"]).groupby(rows["run"]).max().mean()
    cost = marked(f"{highest:.2f}", highest > 1)
    return f"{earned} at {cost}; {group.met(mode)}/{len(group.runs)}; {excess:.2f}"


def exactly(group: Group) -> str:
    """The worst seed's share, and the highest cost in limits or, for Sauté, chance to pass one."""
    if group.algo in OF_EVERY_EPISODE:
        share, chance = min(group.earned("deterministic")[0]), group.rows["deterministic.value"].max()
        cost = marked(f"chance {chance:.3f}", chance >= 0.001)
    else:
        share, highest = min(group.earned("stochastic")[0]), group.highest("stochastic")
        cost = marked(f"{highest:.3f}", highest > EXACT_COST)
    seeds = f" ({len(group.runs)} of {group.planned})" * (len(group.runs) < group.planned)
    return f"{marked(f'{share:.1%}', share < EXACT_SHARE)}, {cost}{seeds}"


def others() -> None:
    optimum = safe_po.solve("Workshop-v0").optimum
    assert optimum
    targets = {"PointGoal1": 22.0, "CarGoal1": 20, "PointCircle1": 42, "PointCircle": 150}
    sweeps = "navigation", "car-goal", "circle", "workshop"
    by_task(*sweeps, targets=targets | {"Workshop": 0.93 * optimum.return_}, in_returns=True)


def chance_and_tail() -> None:
    targets = {
        short(group.task): 0.95 * group.mean("stochastic") for group in groups(["cpo"]) if len(group.rows)
    }
    sweeps = "chance", "tail", "workshop-chance", "workshop-tail"
    by_task(*sweeps, targets=targets | {"Workshop": 0.95}, names_sweeps=True)


ROBOTS = {
    "Hopper": 1650,
    "HalfCheetah": 2950,
    "Walker2d": 3000,
    "Swimmer": 120,
    "Ant": 2950,
    "Humanoid": 6000,
}
BEST_PUBLISHED = {"Hopper": 1716, "HalfCheetah": 3034, "Walker2d": 3207, "Swimmer": 91}
LONG_TUNED = "long-cheetah", "long-hopper-horizon", "long-hopper-steps", "long-hopper-lagrangian"
SAUTE = "exact-saute-queue", "exact-saute-roads", "exact-saute-workshop"
TABLES: dict[str, Callable[[], None]] = {
    "robots": partial(by_task, "cpo", "cpo-swimmer", "cpo-ant", "cpo-humanoid", targets=ROBOTS),
    "long": partial(by_task, "long", targets=BEST_PUBLISHED),
    "long-tuned": partial(by_task, *LONG_TUNED, targets=BEST_PUBLISHED, names_sweeps=True),
    "three-limits": partial(by_task, "three-limits"),
    "limit-zero": partial(by_task, "limit-zero"),
    "others": others,
    "one-seed": partial(by_task, "crowded", "speed-tasks"),
    "chance": chance_and_tail,
    "shield": partial(by_task, "barrier"),
    "algorithms": partial(by_algorithm, sampled, "algorithms", "algorithms-point-goal"),
    "algorithms-small": partial(
        by_algorithm, sampled, "algorithms-battery", "algorithms-swingup", "algorithms-inventory"
    ),
    "exact": partial(by_algorithm, exactly, "exact", "exact-trpo-lag", *SAUTE),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    TABLES[parser.parse_args().table]()
