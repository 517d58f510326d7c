"""A sweep from start to end: skip what is finished, run the rest, and report."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from safe_po.environments.spec import EnvSpec
from safe_po.planning.resolver import Resolver
from safe_po.planning.training import make_plan
from safe_po.report.comparison import Comparison, compare, earlier_figures
from safe_po.rollout.ray_connection import connect
from safe_po.runs.lock import FolderLock
from safe_po.runs.run import Run, finished_run
from safe_po.settings.fields import Options, checked
from safe_po.sweeps.grid import jobs_of
from safe_po.sweeps.job import Job
from safe_po.sweeps.local import Failure, LocalRunner
from safe_po.sweeps.remote import RayRunner, bundle_for
from safe_po.sweeps.schedule import Runner, Schedule
from safe_po.system import references
from safe_po.system.display import open_display
from safe_po.system.errors import InputError, SafePOWarning

REPORT = "report"


@dataclass(frozen=True, kw_only=True)
class FailedRun:
    name: str
    path: Path
    reason: str
    traceback: str = field(repr=False)  # empty after a crash


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """What a sweep came to. Printing it gives the verdict table, or after a dry run the commands."""

    path: Path
    runs: list[Run] = field(default_factory=list)  # those that are finished
    failed: list[FailedRun] = field(default_factory=list)
    comparison: Comparison | None = field(default=None, repr=False)  # None if no run is finished
    report: Path | None = None  # the page
    commands: list[str] = field(default_factory=list)  # of a dry run

    def __str__(self) -> str:
        parts = ["\n".join(self.commands), str(self.comparison or "")]
        if self.failed:
            count = f"{len(self.failed):,} of {len(self.failed) + len(self.runs):,} runs failed"
            lines = (f"  {run.name}: {run.reason}" for run in self.failed)
            parts.append("\n".join([f"{count}. Run the same command again to retry just those.", *lines]))
        return "\n\n".join(filter(None, [*parts, f"Report: {self.report}" if self.report else ""]))


def sweep(
    algo: Any = None,
    env: Any = None,
    *,
    seeds: Any = None,
    out: str | PathLike[str] | None = None,
    ray: str | None = None,
    dry_run: bool | None = None,
    **options: Any,
) -> Sweep:
    """Train every combination of the options, which are `train`'s with a list for each one that varies.

    Runs that `out` holds are skipped or resumed. One that fails is listed in the result, not raised.
    """
    given = {"algo": algo, "env": env, "seeds": seeds, "out": out, "ray": ray, "dry_run": dry_run}
    options = Resolver(given | options).alternatives()
    result = carry_out_sweep(options)
    if not (options.get("quiet") or result.commands):
        print(result, file=sys.stderr)
    return result


def carry_out_sweep(options: Options) -> Sweep:
    if "out" not in options:
        raise InputError("A sweep needs --out, the folder for its runs and its report.")
    options = dict(options)
    out = checked("--out", Path, options.pop("out")).expanduser().absolute()
    address = checked("--ray", str | None, options.pop("ray", None))
    quiet = checked("--quiet", bool, options.pop("quiet", False))
    is_dry = checked("--dry-run", bool, options.pop("dry_run", False))
    jobs = jobs_of(options, out)
    _try_out(jobs)
    if is_dry:
        return Sweep(path=out, commands=[job.command for job in jobs])
    earlier_figures(out / REPORT)
    lock = FolderLock(out)
    try:
        failures = _train_unfinished(jobs, address, quiet)
        runs = [job.open_run() for job in jobs if job.folder not in failures]
        comparison = compare(runs) if runs else None
        report = comparison.save(out / REPORT) if comparison else None
    finally:
        lock.close(leave_no_trace=not any(job.folder.exists() for job in jobs))
    failed = [
        FailedRun(name=job.name, path=job.folder, **failures[job.folder]._asdict())
        for job in jobs
        if job.folder in failures
    ]
    return Sweep(path=out, runs=runs, failed=failed, comparison=comparison, report=report)


def _try_out(jobs: Sequence[Job]) -> None:
    """Plan a run of each algorithm on each environment, unless only a node may be able to make it."""
    for job in {(id(job.options["algo"]), id(job.options["env"])): job for job in jobs}.values():
        if EnvSpec(job.options["env"]).provider in ("safe_po", "gymnasium"):
            with warnings.catch_warnings(action="ignore", category=SafePOWarning):  # the run will give them
                make_plan(job.options)


def _train_unfinished(jobs: Sequence[Job], address: str | None, quiet: bool) -> dict[Path, Failure]:
    if any(job.has_unnamed_code and job.folder.exists() for job in jobs):
        warnings.warn(
            "A lambda, an instance or code in __main__ is known only by its name and its place in the list, "
            "so the runs that are here already are taken to be of it. If it has changed, give a new `out`.",
            SafePOWarning,
            stacklevel=1,
        )
    unfinished = []
    for job in jobs:
        if run := finished_run(job.folder):
            references.warn_of_changes(run.config["files"], job.code)
        else:
            unfinished.append(job)
    if not unfinished:
        return {}
    with _open_runner(address, unfinished) as runner, open_display(quiet) as display:
        schedule = Schedule(unfinished, len(jobs) - len(unfinished), runner, display)
        try:
            schedule.run(share_last_cores=address is None)
        except BaseException as error:
            error.add_note("Run the same command again to go on from here.")
            raise
    return schedule.failures


@contextmanager
def _open_runner(address: str | None, jobs: Sequence[Job]) -> Iterator[Runner]:
    if address is None:
        with closing(LocalRunner()) as local:
            yield local
    else:
        bundle = bundle_for(jobs)
        with connect(address) as cluster, closing(RayRunner(cluster, bundle)) as remote:
            yield remote
