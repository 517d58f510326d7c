"""CPO here and in two other libraries: steps/s, or a race to a good return. Keep the machine idle.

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
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from uv import find_uv_bin

from benchmarks import ledger
from benchmarks.markdown import header, marked, number, row

OFFLINE = {"WANDB_MODE": "disabled", "WANDB_ERROR_REPORTING": "false"}
TIMED_SECONDS = 15
GOAL, LIMIT = 2500, 25
TARGETS = {"HalfCheetah": 6, "Hopper": 5, "Ant": 0}  # times the faster peer


class Library(NamedTuple):
    name: str
    script: str
    python: str = ""
    packages: tuple[str, ...] = ()
    fastest_envs: int = 0
    racing_envs: int = 0


class Iteration(NamedTuple):
    seconds: float
    steps: float
    return_: float
    cost: float


# MASA leaves these open, and that TensorFlow cannot be imported beside NumPy 2.6.
MASA_PINS = "gymnasium[mujoco]==1.4.0", "jax==0.12.2", "flax==0.12.12", "tensorflow==2.22.1", "numpy==2.5.5"
LIBRARIES = (
    Library("safe_po", "safe_po"),
    # MASA's batch grows with its environments, so its fastest count learns slowly.
    Library("MASA-Safe-RL 0.3.11", "masa", "3.13", ("masa-safe-rl==0.3.11", *MASA_PINS), 64, 8),
    Library("OmniSafe 0.5.0", "omnisafe", "3.10", ("omnisafe==0.5.0", "numpy<2", "torch==1.12.1"), 20, 20),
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


def print_speeds() -> None:
    header("Steps/s", *(library.name for library in LIBRARIES), "Against the faster", "Target")
    for robot, target in TARGETS.items():
        ours, *theirs = (rate(library, robot) for library in LIBRARIES)
        ratio = marked(f"{ours / max(theirs):.1f}×", ours < target * max(theirs))
        row(robot, *(f"{speed:,.0f}" for speed in (ours, *theirs)), ratio, f"{target}×" if target else "")


def finish(reported: Generator[Iteration, None, None]) -> list[str]:
    """The minutes to the goal, then the best iteration inside the limit until then, and the steps taken."""
    seen = []
    with closing(reported):
        for iteration in reported:
            seen.append(iteration)
            if iteration.return_ >= GOAL and iteration.cost <= LIMIT:
                break
    best = max((one for one in seen if one.cost <= LIMIT), key=lambda one: one.return_, default=None)
    if best is None:
        return ["not reached", "none", "", ""]
    minutes = f"{best.seconds / 60:.1f}" if best.return_ >= GOAL else "not reached"
    return [minutes, number(best.return_), number(best.cost), f"{seen[-1].steps / 1e6:.2f}M"]


def print_race(minutes: float) -> None:
    commands = [command_of(library, "HalfCheetah", library.racing_envs) for library in LIBRARIES]
    free: SimpleQueue[int] = SimpleQueue()
    for core in os.sched_getaffinity(0):
        free.put(core)

    def on_one_core(command: list[str]) -> list[str]:
        core = free.get()
        try:
            return finish(iterations(["taskset", "--cpu-list", str(core), *command], 60 * minutes))
        finally:
            free.put(core)

    header("", f"Minutes to {GOAL:,}", "Best return inside the limit", "Its cost", "Steps taken")
    with ThreadPoolExecutor(free.qsize()) as pool:
        for library, cells in zip(LIBRARIES, pool.map(on_one_core, commands), strict=True):
            row(library.name, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("speed", "race"))
    parser.add_argument("--minutes", type=float, default=30, help="for each library in the race")
    given = parser.parse_args()
    if given.what == "speed":
        return print_speeds()
    print_race(given.minutes)
