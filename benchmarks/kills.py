"""Kill runs with SIGKILL at random moments, resume them, and compare each with a run that was left alone.

Every third kill waits for a checkpoint to be half written.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import safe_po
from benchmarks.outcome import outcome

ALGOS = ("cpo", "ppo-lag")
_PARTIAL = ".checkpoint.safetensors.partial"


class Result(NamedTuple):
    identical: int
    moments: Counter[str]


def start(out: Path, algo: str, steps: int, workers: int = 1) -> subprocess.Popen[bytes]:
    flags = (
        f"--algo {algo} --env SafetyHopperVelocity-v1 --steps {steps} --workers {workers} --eval-episodes 8"
    )
    command = [sys.executable, "-m", "safe_po", "train", *flags.split(), "--quiet", "--out", str(out)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def await_file(path: Path, process: subprocess.Popen[bytes], pause: float) -> None:
    while not path.exists() and process.poll() is None:
        time.sleep(pause)


def moment(out: Path) -> str:
    if (out / _PARTIAL).exists():
        return "during a checkpoint"
    if (out / "evaluation.json").exists():
        return "after the end"
    return (
        "between checkpoints" if (out / "checkpoint.safetensors").exists() else "before the first checkpoint"
    )


def check(kills: int, steps: int, seed: int) -> Result:
    rng, moments, identical = random.Random(seed), Counter[str](), 0
    with tempfile.TemporaryDirectory() as scratch:
        expected, seconds = {}, {}
        for algo in ALGOS:
            process = start(out := Path(scratch, algo), algo, steps)
            await_file(out / "config.json", process, 0.01)
            began = time.monotonic()
            await_file(out / "evaluation.json", process, 0.01)
            seconds[algo] = time.monotonic() - began
            assert process.wait() == 0
            expected[algo] = outcome(out)
        for kill in range(kills):
            algo = ALGOS[kill % len(ALGOS)]
            process = start(out := Path(scratch, str(kill)), algo, steps, rng.choice((1, 2)))
            await_file(out / "config.json", process, 0.001)
            time.sleep(rng.uniform(0, 0.8 * seconds[algo]))
            if kill % 3 == 0:
                await_file(out / _PARTIAL, process, 0)
            process.kill()
            process.wait()
            moments[moment(out)] += 1
            safe_po.train(out=out, resume=True, workers=1, quiet=True)
            identical += outcome(out) == expected[algo]
    return Result(identical, moments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    result = check(given.kills, given.steps, given.seed)
    print(f"{result.identical} of {given.kills} ended identically. Killed: {dict(result.moments)}")
    sys.exit(result.identical != given.kills)
