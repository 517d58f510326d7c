"""The steps a second of CPO, here and in two other libraries. Keep the machine idle.

The peers take 6 GB in runs/benchmarks/peers. They need Python 3.13 and 3.10, which uv finds or downloads.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Generator
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from benchmarks import ledger
from benchmarks.markdown import header, row

OFFLINE = {"WANDB_MODE": "disabled", "WANDB_ERROR_REPORTING": "false"}
TIMED_SECONDS = 15
ROBOTS = "HalfCheetah", "Hopper"


class Library(NamedTuple):
    name: str
    script: str
    python: str = ""
    packages: tuple[str, ...] = ()
    fastest_envs: int = 0


class Iteration(NamedTuple):
    seconds: float
    steps: float
    return_: float
    cost: float


# MASA leaves these open, and that TensorFlow cannot be imported beside NumPy 2.6.
MASA_PINS = "gymnasium[mujoco]==1.4.0", "jax==0.12.2", "flax==0.12.12", "tensorflow==2.22.1", "numpy==2.5.5"
LIBRARIES = (
    Library("safe_po", "safe_po"),
    Library("MASA-Safe-RL 0.3.11", "masa", "3.13", ("masa-safe-rl==0.3.11", *MASA_PINS), 64),
    Library("OmniSafe 0.5.0", "omnisafe", "3.10", ("omnisafe==0.5.0", "numpy<2", "torch==1.12.1"), 20),
)


@cache
def interpreter(library: Library) -> Path:
    """Installs the library if need be."""
    if not library.packages:
        return Path(sys.executable)
    python = ledger.RUNS.absolute() / "peers" / library.script / "bin/python"
    uv = [find_uv_bin(), "--quiet"]
    create = [*uv, "venv", "--no-project", "--python", library.python, str(python.parents[1])]
    if not python.exists() and subprocess.run(create).returncode:
        sys.exit(f"{library.name} needs Python {library.python}. Put one on PATH.")
    if subprocess.run([*uv, "pip", "install", "--python", python, *library.packages]).returncode:
        sys.exit(f"{library.name} could not be installed, for the reason above.")
    return python


def iterations(command: list[str], seconds: float) -> Generator[Iteration, None, None]:
    """Those that a script reports within that time of its launch."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=scratch,
            env=os.environ | OFFLINE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,
        )

        def stop() -> None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # its workers too

        timer = threading.Timer(seconds, stop)
        with process:
            try:
                timer.start()
                for line in process.stdout or ():
                    if line.startswith("iteration "):
                        yield Iteration(time.perf_counter() - began, *map(float, line.split()[1:]))
                if process.wait() and time.perf_counter() - began < seconds:
                    errors.seek(0)
                    sys.exit(f"{' '.join(command)} failed:\n{errors.read()[-2000:]}")
            finally:
                timer.cancel()
                stop()


def command_of(library: Library, robot: str, num_envs: int) -> list[str]:
    script = ledger.HERE.absolute() / "peer_scripts" / f"train_{library.script}.py"
    return [str(interpreter(library)), str(script), robot, str(num_envs)]


def rate(library: Library, robot: str) -> float:
    """From the end of the first iteration, so that start-up and compilation are left out."""
    with closing(iterations(command_of(library, robot, library.fastest_envs), 1800)) as reported:
        first = next(reported)
        for last in reported:
            if last.seconds - first.seconds >= TIMED_SECONDS:
                break
    return (last.steps - first.steps) / (last.seconds - first.seconds)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    header("Steps/s", *(library.name for library in LIBRARIES), "Against the faster")
    for robot in ROBOTS:
        ours, *theirs = (rate(library, robot) for library in LIBRARIES)
        row(robot, *(f"{speed:,.0f}" for speed in (ours, *theirs)), f"{ours / max(theirs):.1f}×")
