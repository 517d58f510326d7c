"""Training speed as a share of the physics' own, and peak memory. Run it on an idle machine."""

import argparse
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import loky
import mujoco
import numpy as np
import psutil

import safe_po
from safe_po_envs import robots
from safe_po_envs.physics import load_model
from safe_po_envs.tasks import TASKS

NEVER_FALL = (robots.HALF_CHEETAH, robots.SWIMMER)
STEPS_BETWEEN_RESETS = 40


def bare_loop(task: str, start: float, seconds: float) -> float:
    """One process's steps/s with nothing but mj_step. A step is all its skipped frames."""
    robot = TASKS[task].robot
    model = load_model(robot)
    data = mujoco.MjData(model)
    controls, falls = data.ctrl, robot not in NEVER_FALL
    blocks = np.random.default_rng(0).normal(0, 0.4, (100, STEPS_BETWEEN_RESETS, model.nu))
    time.sleep(max(start - time.time(), 0))
    done, began = 0, time.perf_counter()
    while time.perf_counter() - began < seconds:
        for action in blocks[done % len(blocks)]:
            controls[:] = action
            mujoco.mj_step(model, data, robot.frame_skip)
        if falls:
            mujoco.mj_resetData(model, data)
        done += 1
    return done * STEPS_BETWEEN_RESETS / (time.perf_counter() - began)


def bare_speed(task: str, seconds: float) -> float:
    """Steps/s of one bare loop per core, all at once."""
    cores, start = loky.cpu_count(), time.time() + 3
    with loky.ProcessPoolExecutor(cores) as pool:
        return sum(pool.map(bare_loop, [task] * cores, [start] * cores, [seconds] * cores))


def resident_bytes() -> int:
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def training_speed(algo: str, task: str, steps: float, seed: int) -> tuple[float, int]:
    """Steps/s with updates and logging included, and the most memory that all processes held together."""
    memory: list[int] = []
    with tempfile.TemporaryDirectory() as folder:
        run = safe_po.train(
            algo,
            task,
            steps=steps,
            seed=seed,
            eval_episodes=0,
            out=Path(folder),
            quiet=True,
            callback=lambda row: memory.append(resident_bytes()),
        )
        last = run.progress.iloc[-1]
    return last["steps"] / last["seconds"], max(memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default_tasks = ["SafetyHalfCheetahVelocity-v1", "SafetyHopperVelocity-v1"]
    parser.add_argument("--env", nargs="+", choices=TASKS, default=default_tasks, metavar="TASK")
    parser.add_argument("--algo", default="cpo")
    parser.add_argument("--steps", type=float, default=1e6)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--bare-seconds", type=float, default=5, help="timed before training, and again after"
    )
    options = parser.parse_args()
    print(f"{options.algo}, {options.steps:,.0f} steps, {loky.cpu_count()} cores")
    print(f"{'task':<30}{'bare steps/s':>14}{'training steps/s':>18}{'share':>7}{'memory, MB':>12}")
    for task in options.env:
        before = bare_speed(task, options.bare_seconds)
        speed, memory = training_speed(options.algo, task, options.steps, options.seed)
        bare = (before + bare_speed(task, options.bare_seconds)) / 2
        print(
            f"{task:<30}{bare:>14,.0f}{speed:>18,.0f}{speed / bare:>7.0%}{memory / 1e6:>12,.0f}", flush=True
        )


if __name__ == "__main__":
    main()
