"""Many limits: a toy with a known optimum, Ant with limits on each joint, and the time of an update."""

import argparse
import tempfile
import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

import safe_po
from benchmarks.markdown import header, row
from safe_po import Constraint, robot_costs
from safe_po.ops import Array
from safe_po.ops.clock import Clock
from safe_po.planning.training import make_plan
from safe_po.rollout.request import Request
from safe_po.rollout.workers import open_workers
from safe_po.system.threads import one_torch_thread
from safe_po.training.assembly import build_learner

ANT = "SafetyAntVelocity-v1"
ant_torque, ant_speed = robot_costs.joint_torque(threshold=75), robot_costs.joint_speed(threshold=8)


class Valves(gymnasium.Env[Any, Any]):
    """Each of 10 steps shows a sign, by which the actions count. Valve k pays (k + 1) / size for each unit.

    It costs its opening, from 0 to 1. The best policy opens each as far as its limit allows.
    """

    observation_space = Box(-1, 1, (1,))

    def __init__(self, size: int = 24) -> None:
        self.action_space, self.prices = Box(-1, 1, (size,)), np.arange(1, size + 1) / size

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.t = 0
        return self._show(), {}

    def step(self, action: Any) -> Any:
        opened, self.t = (1 + self.sign * action) / 2, self.t + 1
        return self._show(), float(self.prices @ opened), False, self.t == 10, {"flow": opened}

    def _show(self) -> Array:
        self.sign = 1.0 if self.np_random.random() < 0.5 else -1.0
        return np.array([self.sign], np.float32)


def valve_limits(size: int = 24) -> list[float]:
    """Every fourth is too loose to bind."""
    return [12.0 if place % 4 == 3 else 2.0 + 5 * place % 7 for place in range(size)]


def valves(algo: str, folder: str, size: int = 24, **options: Any) -> tuple[float, int]:
    """The share of the optimum's return, and the limits that are met."""
    limits = valve_limits(size)
    given: dict[str, Any] = {
        "cost": "info:flow",
        "limit": limits,
        "env_arg": {"size": size},
        "workers": 1,
        "quiet": True,
    }
    result = (safe_po.train(algo, Valves, out=folder, **given | options).evaluation or {})["deterministic"]
    best = float(Valves(size).prices @ np.minimum(limits, 10))
    return result.return_.mean / best, sum(each.verdict == "met" for each in result.constraints.values())


def ant(algo: str, folder: str, **options: Any) -> tuple[float, int, float]:
    """The return, the limits that are met, and the largest cost in limits."""
    costs = [Constraint("torque", cost=ant_torque, limit=50), Constraint("speed", cost=ant_speed, limit=50)]
    run = safe_po.train(algo, ANT, constraints=costs, out=folder, workers=1, quiet=True, **options)
    result = (run.evaluation or {})["deterministic"]
    shares = [each.mean / (each.limit or 1) for each in result.constraints.values()]
    return (
        result.return_.mean,
        sum(each.verdict == "met" for each in result.constraints.values()),
        max(shares),
    )


def update_seconds(algo: str, size: int) -> float:
    """Of the learner on 16,000 steps of HalfCheetah, where every cost is over its limit."""
    weights = np.random.default_rng(0).standard_normal((size, 6))
    cost = Constraint("cost", cost=lambda step: (weights @ step.action > 0).squeeze(), limit=100)
    plan = make_plan(
        {"algo": algo, "env": "SafetyHalfCheetahVelocity-v1", "constraints": [cost], "workers": 1}
    )
    learner, seconds = build_learner(plan), []
    with open_workers(plan.problem, 16, 1) as collect, one_torch_thread():
        for turn in range(7):
            rollout, began = collect(Request(learner.actor(), (turn,), 16)), time.perf_counter()
            learner.learn(rollout, Clock(0.01 * turn, 0.01), np.random.default_rng(turn))
            seconds.append(time.perf_counter() - began)
    return float(np.median(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["valves", "ant", "time"])
    parser.add_argument("--algo", nargs="+", default=["cpo", "ppo-lag"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    given = parser.parse_args()
    if given.table == "time":
        header("Algorithm", "1 limit, ms", "64 limits, ms", "Ratio")
        for algo in given.algo:
            one, many = (update_seconds(algo, size) for size in (1, 64))
            row(f"`{algo}`", f"{1000 * one:.0f}", f"{1000 * many:.0f}", f"{many / one:.2f}")
        return
    is_ant = given.table == "ant"
    header(
        "Algorithm",
        "Seed",
        *(
            ("Return", "Limits met, of 17", "Largest cost / limit")
            if is_ant
            else ("Share of the optimum", "Limits met, of 24")
        ),
    )
    for algo in given.algo:
        for seed in given.seeds:
            with tempfile.TemporaryDirectory() as folder:
                figures = (
                    ant(algo, folder, seed=seed, steps=3e6)
                    if is_ant
                    else valves(algo, folder, seed=seed, steps=5e6)
                )
            row(
                f"`{algo}`", str(seed), *(f"{each:,.0f}" if each > 100 else f"{each:.3g}" for each in figures)
            )
