"""Train the sweep files' runs that have no results yet, one on each core. It goes on where it stopped."""

import argparse
import sys
from collections.abc import Sequence
from concurrent.futures import as_completed

import loky

import safe_po
from benchmarks import ledger
from safe_po.sweeps.job import Job


def missing(sweeps: Sequence[str], seeds: int | None = None) -> list[tuple[str, Job]]:
    """Every sweep's first seed comes before any second, so that a start covers every table."""
    ranked = []
    for sweep in sweeps:
        jobs, done = ledger.planned(sweep), set(ledger.measured(sweep)["run"])
        order = list(dict.fromkeys(job.options["seed"] for job in jobs))[:seeds]
        wanted = (job for job in jobs if job.name not in done and job.options["seed"] in order)
        ranked += [(order.index(job.options["seed"]), sweep, job) for job in wanted]
    return [(sweep, job) for _, sweep, job in sorted(ranked, key=lambda each: each[0])]


def measure(job: Job) -> list[ledger.Row]:
    run = safe_po.train(**job.options, out=job.folder, resume=True, workers=1, quiet=True)
    return [{"run": job.name} | row for row in ledger.figures_of(run)]


def train(jobs: Sequence[tuple[str, Job]], cores: int | None = None) -> None:
    failed = []
    with loky.ProcessPoolExecutor(cores or loky.cpu_count()) as pool:
        futures = {pool.submit(measure, job): (sweep, job) for sweep, job in jobs}
        for count, future in enumerate(as_completed(futures), start=1):
            sweep, job = futures[future]
            if error := future.exception():
                failed.append(f"{sweep}: {job.name}: {error}")
            else:
                ledger.record(sweep, future.result())
            note = f"failed: {error}" if error else ""
            print(f"{count} of {len(jobs)}", f"{sweep}: {job.name}", note, flush=True)
    if failed:
        sys.exit("\n".join(["These runs failed:", *failed]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = ledger.sweep_names()
    parser.add_argument("--sweeps", nargs="+", choices=names, default=names, metavar="NAME")
    parser.add_argument("--seeds", type=int, metavar="N", help="only each sweep's first N")
    parser.add_argument("--cores", type=int)
    parser.add_argument("--dry-run", action="store_true", help="list them")
    given = parser.parse_args()
    jobs = missing(given.sweeps, given.seeds)
    if not given.dry_run:
        return train(jobs, given.cores)
    for sweep, job in jobs:
        print(f"{sweep}: {job.name}")
