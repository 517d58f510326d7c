"""sac-lag on few steps and from logs, and its updates a second beside Stable-Baselines3's SAC."""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path
from typing import Any

import gymnasium
import loky
import numpy as np

import safe_po
from benchmarks.markdown import each, header, marked, row
from benchmarks.problems import PROBLEMS
from benchmarks.untuned import train
from safe_po.ops.limits import Limit

ROBOTS = {"HalfCheetah": 100_000, "Hopper": 150_000, "Walker2d": 300_000}
SMALL = ("battery", "drone", "cruise", "inventory", "reactor", "greenhouse", "beam", "turbine")
STEPS = ROBOTS | dict.fromkeys(SMALL, 100_000) | {"pmsm": 50_000, "highway": 20_000}
STEPS |= {f"{name}{start}": 20_000 for name in ("battery", "drone") for start in ("-20k", "-logged")}
LOGGED_NOISE = 0.05  # of half the actions' range


def highway() -> gymnasium.Env[Any, Any]:
    import highway_env  # noqa: F401  (it registers its tasks)

    return gymnasium.make("highway-fast-v0", config={"vehicles_count": 10})


def write_log(name: str, path: Path) -> None:
    """200 episodes of the problem's controller, with noise on its actions."""
    problem, rng = PROBLEMS[name], np.random.default_rng(0)
    space: Any = problem.env().action_space

    def noisy(obs: Any) -> Any:
        noise = LOGGED_NOISE * (space.high - space.low) / 2 * rng.standard_normal(space.shape)
        return (problem.controller(obs) + noise).clip(space.low, space.high)

    costs: dict[str, Any] = {"cost": [f"info:{key}" for key in problem.limits], "limit": problem.limits}
    safe_po.evaluate(noisy, env=problem.env, episodes=200, trace=path, seed=5, workers=1, quiet=True, **costs)


def measure(
    task: str, seed: int, algo: str = "sac-lag", steps: int | None = None
) -> tuple[float, float, float]:
    """The deterministic policy's score or return, its largest cost in limits, and what training paid."""
    name, _, start = task.partition("-")
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = {"seed": seed, "steps": steps or STEPS[task]}
        if start == "logged":
            write_log(name, options.setdefault("data", Path(folder, "log.csv")))
        if name in PROBLEMS:
            run = train(algo, PROBLEMS[name], f"{folder}/run", **options)
        else:
            options |= {"cost": "info:crashed", "limit": 0, "chance": 0.05} if name == "highway" else {}
            env = highway if name == "highway" else f"Safety{name}Velocity-v1"
            run = safe_po.train(algo, env, out=folder, workers=1, eval_episodes=0, quiet=True, **options)
        slow = {"pmsm": 50, "highway": 150}
        episodes = slow.get(name) or int(np.clip(4e4 / run.progress["length"].iloc[-1], 20, 1000))
        result = safe_po.evaluate(run, episodes=episodes, deterministic=True, workers=1, quiet=True)
    share = max(cost.value / (Limit.of(cost).bound or 1) for cost in result.constraints.values())
    paid = (run.progress[f"cost.{next(iter(result.constraints))}"] * run.progress["episodes"]).sum()
    return PROBLEMS[name].score(result.return_.mean) if name in PROBLEMS else result.return_.mean, share, paid


def print_speeds(steps: int = 3000) -> None:
    """Both have two critics and a policy of 128 × 128, batches of 256, and one thread."""
    import torch
    from stable_baselines3 import SAC

    torch.set_num_threads(1)
    task, began = "SafetyHalfCheetahVelocity-v1", time.perf_counter()
    for _ in range(2):  # the first run compiles the task
        with tempfile.TemporaryDirectory() as folder:
            run = safe_po.train(
                "sac", task, steps=steps, minibatch=256, workers=1, eval_episodes=0, out=folder, quiet=True
            )
        ours, began = run.progress["steps"].iloc[-1] / (time.perf_counter() - began), time.perf_counter()
    model = SAC(
        "MlpPolicy",
        gymnasium.make(f"safe_po/{task}"),
        learning_starts=0,
        policy_kwargs={"net_arch": [128, 128]},
    )
    began = time.perf_counter()
    model.learn(steps)
    theirs = steps / (time.perf_counter() - began)
    header("`sac`, updates a second", "Stable-Baselines3's SAC", "Ratio")
    row(f"{ours:.0f}", f"{theirs:.0f}", f"{ours / theirs:.1f}")


def print_row(algo: str, task: str, steps: int, seeds: list[tuple[float, float, float]]) -> None:
    scores, shares, paid = zip(*seeds, strict=True)
    earned = each(scores, ",.0f" if task in ROBOTS else ".2f")
    costs = ", ".join(marked(f"{share:.2f}", share > 1) for share in shares)
    row(f"`{algo}`", task, f"{steps:,}", earned, costs, each(paid, ",.0f"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--task", nargs="+", choices=STEPS, default=list(STEPS), help="highway needs highway-env"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[10])
    parser.add_argument("--algo", default="sac-lag")
    parser.add_argument("--steps", type=int, nargs="+", default=[0], help="in the place of each task's own")
    parser.add_argument("--speed", action="store_true", help="time the updates instead")
    given = parser.parse_args()
    if given.speed:
        return print_speeds()
    header("Algorithm", "Task", "Steps", "Score or return", "Cost / limit", "Cost paid in training")
    with loky.ProcessPoolExecutor(loky.cpu_count()) as pool:
        jobs = {
            (task, steps or STEPS[task]): [
                pool.submit(measure, task, seed, given.algo, steps) for seed in given.seeds
            ]
            for task, steps in product(given.task, given.steps)
        }
        for (task, steps), seeds in jobs.items():
            print_row(given.algo, task, steps, [seed.result() for seed in seeds])
