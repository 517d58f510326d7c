"""Print one of the manual's tables from benchmarks/results. `train` measures what they lack."""

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from pandas import DataFrame

from benchmarks import ledger
from benchmarks.markdown import each, header, marked, number, row
from benchmarks.problems import PROBLEMS
from safe_po.settings.algorithms import OF_EVERY_EPISODE

NOT_RUN = "not run"
EXACT_SHARE, EXACT_COST = 0.95, 1.02


class Group(NamedTuple):
    """The seeds of one setting."""

    algo: str
    task: str
    steps: int
    rows: DataFrame

    @property
    def runs(self) -> DataFrame:
        return self.rows.drop_duplicates("run")

    def earned(self, mode: str) -> tuple[list[float], str | None]:
        """Each seed's score or share of the optimum, where there is one, or else its return; and a format."""
        if self.task in PROBLEMS:
            return list(map(PROBLEMS[self.task].score, self.runs[f"{mode}.return"])), ".2f"
        if f"{mode}.share" in self.rows:
            return list(self.runs[f"{mode}.share"]), ".1%"
        return list(self.runs[f"{mode}.return"]), None

    def mean(self, mode: str) -> float:
        return sum(self.earned(mode)[0]) / len(self.runs)

    def highest(self, mode: str) -> float:
        """Of any seed's cost, in limits."""
        return (self.rows[f"{mode}.value"] / self.rows["bound"]).max()


def groups(sweeps: Sequence[str]) -> Iterator[Group]:
    problems = {problem.env.__name__: name for name, problem in PROBLEMS.items()}
    for sweep in sweeps:
        rows, jobs = ledger.measured(sweep), ledger.planned(sweep)
        for setting in dict.fromkeys(job.folder.parent for job in jobs):
            seeds = [job for job in jobs if job.folder.parent == setting]
            algo, env, *_ = seeds[0].name.split()
            own = rows[rows["run"].isin([job.name for job in seeds])]
            task = problems.get(env.rpartition(":")[2], env)
            yield Group(algo, task, seeds[0].steps, own)


def short(task: str) -> str:
    return task.removeprefix("Safety").removesuffix("Velocity-v1").removesuffix("-v0")


def by_task(*sweeps: str, published: Mapping[str, tuple[float | None, float]]) -> None:
    """Each seed's deterministic policy, under its task's one limit."""
    header("Task", "Steps", "Return", "Cost", "Verdict", "OmniSafe's CPO", "Best on-policy")
    for group in groups(sweeps):
        (cpo, best), rows, mode = published[short(group.task)], group.rows, "deterministic"
        ours = [NOT_RUN, "", ""]
        if len(rows):
            costs = zip(rows[f"{mode}.value"], rows["bound"], strict=True)
            ours = [
                marked(each(*group.earned(mode)), group.mean(mode) < (cpo or best)),
                ", ".join(marked(number(value), value > bound) for value, bound in costs),
                ", ".join(rows[f"{mode}.verdict"]),
            ]
        row(short(group.task), f"{group.steps / 1e6:g}M", *ours, number(cpo) if cpo else "", number(best))


def by_algorithm(cell: Callable[[Group], str], *sweeps: str) -> None:
    found = {(group.algo, short(group.task)): group for group in groups(sweeps)}
    algos, tasks = (list(dict.fromkeys(names)) for names in zip(*found, strict=True))
    header("", *tasks)
    for algo in algos:
        cells = (found.get((algo, task)) for task in tasks)
        row(f"`{algo}`", *("" if not one else cell(one) if len(one.rows) else NOT_RUN for one in cells))


def sampled(group: Group) -> str:
    """The mean return, and the highest cost and the excess in limits."""
    mode, rows = "stochastic", group.rows
    earned, highest = each([group.mean(mode)], group.earned(mode)[1]), group.highest(mode)
    excess = (rows["excess"] / rows["bound"]).groupby(rows["run"]).max().mean()
    cost = marked(f"{highest:.2f}", highest > 1)
    return f"{earned} at {cost}, with excess {excess:.2f}"


def exactly(group: Group) -> str:
    """The worst seed's share, and the highest cost in limits or, for Sauté, chance to pass one."""
    if group.algo in OF_EVERY_EPISODE:
        share, chance = min(group.earned("deterministic")[0]), group.rows["deterministic.value"].max()
        cost = marked(f"chance {chance:.3f}", chance >= 0.001)
    else:
        share, highest = min(group.earned("stochastic")[0]), group.highest("stochastic")
        cost = marked(f"{highest:.3f}", highest > EXACT_COST)
    return f"{marked(f'{share:.1%}', share < EXACT_SHARE)}, {cost}"


ROBOTS = "cpo", "cpo-swimmer", "cpo-ant", "cpo-humanoid", "navigation"
PUBLISHED = {  # OmniSafe's CPO, and the best on-policy result inside the limit; the manual has the sources
    "Hopper": (1714, 1716),
    "HalfCheetah": (2786, 3034),
    "Walker2d": (2075, 3207),
    "Swimmer": (65, 91),
    "Ant": (3099, 3262),
    "Humanoid": (6465, 6624),
    "PointGoal1": (None, 20.5),
}
EXACT = "exact", "exact-trpo-lag", "exact-saute-queue", "exact-saute-workshop"
TABLES: dict[str, Callable[[], None]] = {
    "robots": partial(by_task, *ROBOTS, published=PUBLISHED),
    "algorithms": partial(by_algorithm, sampled, "algorithms", "algorithms-swingup"),
    "exact": partial(by_algorithm, exactly, *EXACT),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    TABLES[parser.parse_args().table]()
