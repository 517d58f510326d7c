"""Print the steps/s of MASA's CPO with its defaults. The benchmark `peers` runs it in that Python."""

import sys
import time
from typing import Any

import gymnasium
import jax
from masa.algorithms.on_policy.cpo import CPO
from masa.common.constraints.cmdp import CumulativeCostEnv
from masa.common.labelled_env import LabelledEnv
from masa.common.wrappers import ConstraintMonitor, RewardMonitor, VecWrapper

# The observation's index of the forward speed, and its threshold. MASA's labels see the observation alone.
SPEEDS = {"HalfCheetah": (8, 3.2096), "Hopper": (5, 0.7402), "Ant": (13, 2.6222)}


def make_env(robot: str) -> Any:
    index, threshold = SPEEDS[robot]
    env = LabelledEnv(
        gymnasium.make(f"{robot}-v4"), lambda obs: {"fast"} if obs[index] > threshold else set()
    )
    return RewardMonitor(ConstraintMonitor(CumulativeCostEnv(env, lambda labels: len(labels), budget=25.0)))


def main(robot: str, num_envs: int) -> None:
    jax.config.update("jax_enable_x64", False)  # which importing MASA turns on
    algo = CPO(VecWrapper([make_env(robot) for _ in range(num_envs)]), seed=0)
    algo.train(algo.train_ratio, log_freq=0)  # so that compilation is left out
    began = time.perf_counter()
    algo.train(algo.train_ratio, log_freq=0)
    print(algo.train_ratio / (time.perf_counter() - began))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
