"""Seconds until `--help` has answered, and until training takes its first step. Run it on an idle machine."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPEATS = 5
# The check before training plays step 0 alone, so step 1 belongs to the first batch.
COST = """
import time

def stamp(step):
    if step.t == 1:
        raise SystemExit(f"reached at {time.time()} ")
    return 0.0
"""


def run(folder: str, flags: str, cache: str = "") -> str:
    command = [sys.executable, "-m", "safe_po", *flags.split()]
    variables = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, f"cache {cache}"))}
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True).stderr


def help_seconds(folder: str) -> float:
    began = time.time()
    run(folder, "--help")
    return time.time() - began


def first_step_seconds(folder: str, algo: str, cache: str) -> float:
    began = time.time()
    flags = f"train --algo {algo} --env SafetyHalfCheetahVelocity-v1 --cost clock.py:stamp --limit stamp=1"
    return float(run(folder, flags, cache).partition("reached at ")[2].split()[0].rstrip(".")) - began


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "clock.py").write_text(COST)
        print(f"--help: {statistics.median(help_seconds(folder) for _ in range(REPEATS)):.2f} s")
        for algo in ("cpo", "ppo-lag"):
            # Each cache is empty the first time round, and full the second.
            first, later = (
                statistics.median(first_step_seconds(folder, algo, f"{algo} {n}") for n in range(REPEATS))
                for _ in range(2)
            )
            print(f"{algo}'s first step: {later:.1f} s once compiled, and {first:.1f} s the first time")
