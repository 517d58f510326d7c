"""What long jobs cost beyond their training: checkpoints, idle cores in a sweep, and growing memory."""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import psutil
from loky import cpu_count

import safe_po
from safe_po.training.checkpoints import Checkpoints

TASK = "SafetyHalfCheetahVelocity-v1"


def checkpoints(out: str) -> None:
    usual, spent = Checkpoints.save, []

    def timed(checkpoints: Checkpoints) -> None:
        began = time.perf_counter()
        usual(checkpoints)
        spent.append(time.perf_counter() - began)

    Checkpoints.save = timed  # type: ignore[assignment, method-assign]
    for algo, task in (("cpo", TASK), ("ppo-lag", TASK), ("cpo", "HazardGrid-v0")):
        spent.clear()
        run = safe_po.train(algo, task, steps=500_000, eval_episodes=0, out=out, overwrite=True, quiet=True)
        share, each = sum(spent) / run.progress["seconds"].iloc[-1], 1000 * sum(spent) / len(spent)
        print(f"{algo} on {task}: {len(spent)} checkpoints of {each:.1f} ms, {share:.2%} of the time")
    Checkpoints.save = usual  # type: ignore[method-assign]


def sweep(out: str) -> None:
    """Five runs, so that the last has no partner on two cores. Start-up and the report count too."""
    flags = f"sweep --algo cpo --env {TASK} --seeds 0 1 2 3 4 --steps 5e5 --quiet --out".split()
    began, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, "-m", "safe_po", *flags, out], check=True, stdout=subprocess.DEVNULL)
    seconds, after = time.perf_counter() - began, os.times()
    used = after.children_user + after.children_system - before.children_user - before.children_system
    print(f"A sweep of {seconds:.0f} s kept {cpu_count()} cores {used / seconds / cpu_count():.1%} busy")


def memory(out: str) -> None:
    this, sizes = psutil.Process(), {}

    def measure(row: dict[str, float]) -> None:
        sizes[row["steps"]] = sum(each.memory_info().rss for each in (this, *this.children(recursive=True)))

    run = safe_po.train("cpo", TASK, steps=10_000_000, workers=2, out=out, callback=measure, quiet=True)
    early, late = max(size for steps, size in sizes.items() if steps <= 1e6), max(sizes.values())
    print(
        f"Most memory: {early / 1e6:.0f} MB by 1M steps, {late / 1e6:.0f} MB by 10M, {late / early - 1:+.1%}"
    )
    print(run)


def main() -> None:
    measures = {measure.__name__: measure for measure in (checkpoints, sweep, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    with tempfile.TemporaryDirectory() as out:
        measures[parser.parse_args().measure](out)
