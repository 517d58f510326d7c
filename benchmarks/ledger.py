"""The figures of each finished run of the sweep files. They are committed, so none is measured twice."""

from pathlib import Path
from typing import Any

import pandas

import safe_po
from safe_po.evaluation.optimum import TABLES
from safe_po.planning.resolver import Resolver
from safe_po.report.sheets import run_rows
from safe_po.runs.files import write_whole
from safe_po.runs.verdicts import MODES
from safe_po.settings.algorithms import OF_EVERY_EPISODE
from safe_po.sweeps.grid import jobs_of
from safe_po.sweeps.job import Job

HERE = Path(__file__).parent
SWEEPS, RESULTS, RUNS = HERE / "sweeps", HERE / "results", Path("runs/benchmarks")
NEVER = 1e-9  # a chance must be positive

Row = dict[str, Any]


def sweep_names() -> list[str]:
    return sorted(file.stem for file in SWEEPS.glob("*.toml"))


def planned(sweep: str) -> list[Job]:
    options = Resolver({"config": SWEEPS / f"{sweep}.toml"}).alternatives()
    return jobs_of(options, RUNS.absolute() / sweep)


def measured(sweep: str) -> pandas.DataFrame:
    """A row for each run and limit. `value` is the figure that `bound` limits: a mean, a chance or a tail."""
    file = RESULTS / f"{sweep}.csv"
    return pandas.read_csv(file) if file.exists() else pandas.DataFrame({"run": []})


def record(sweep: str, rows: list[Row]) -> None:
    table = pandas.DataFrame([*measured(sweep).to_dict("records"), *rows]).sort_values("run", kind="stable")
    write_whole(RESULTS / f"{sweep}.csv", table.to_csv(index=False, float_format="%.8g").encode())


def from_report(row: Row) -> Row:
    kept = {key: row[key] for key in ("algo", "env", "seed", "steps", "constraint")}
    is_chance = row.get("kind") == "chance"
    kept |= {"bound": row["chance" if is_chance else "limit"], "excess": row["training.mean_excess"]}
    for mode in MODES:
        kept |= {f"{mode}.{key}": row.get(f"{mode}.{key}") for key in ("return", "verdict", "violation_rate")}
        kept[f"{mode}.value"] = row[f"{mode}.value"]
    return kept


def against_every_episode(run: safe_po.Run) -> safe_po.Solution:
    """The deterministic policy beside the optimum that never passes a limit."""
    names = [each["name"] for each in run.config["constraints"] if each["limit"] is not None]
    return safe_po.solve(run, chance=dict.fromkeys(names, NEVER), deterministic=True)


def figures_of(run: safe_po.Run) -> list[Row]:
    """Those of its evaluation, or exact ones where the task has them."""
    rows = [from_report(row) for row in run_rows(safe_po.compare([run]).groups) if row["limit"] is not None]
    if run.config["env"] not in TABLES:
        return rows
    if run.config["algo"] in OF_EVERY_EPISODE:
        solutions = {"deterministic": against_every_episode(run)}
    else:
        solutions = {mode: safe_po.solve(run, deterministic=mode == "deterministic") for mode in MODES}
    for mode, solution in solutions.items():
        learnt = solution.learnt
        assert learnt
        for row in rows:
            value = (learnt.costs | learnt.values)[row["constraint"]]
            row |= {f"{mode}.return": learnt.return_, f"{mode}.share": solution.share, f"{mode}.value": value}
    return rows
