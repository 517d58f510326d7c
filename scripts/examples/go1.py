"""Train mjlab's Go1 to follow a velocity command, with limits in the place of its penalties, and export it.

It needs mjlab and the extra `onnx`. Learning a gait takes a GPU. On a CPU, `--num-envs 32 --steps 2e4` shows
that the program runs.
"""

import argparse
from typing import Any

import mjlab.tasks  # noqa: F401  (it registers them)
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.tasks.registry import load_env_cfg

import safe_po
from safe_po import Constraint, robot_costs

REWARDS = ("track_linear_velocity", "track_angular_velocity", "pose")  # every other term is a penalty


def make_env(num_envs: int, seconds: float) -> Any:
    cfg = load_env_cfg("Mjlab-Velocity-Flat-Unitree-Go1")
    cfg.scene.num_envs, cfg.episode_length_s = num_envs, seconds
    cfg.rewards = {name: cfg.rewards[name] for name in REWARDS}
    cfg.curriculum = {}  # a task that changes earns no verdict
    return ManagerBasedRlEnv(cfg, "cuda:0" if torch.cuda.is_available() else "cpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--num-envs", type=int, default=4096)
    parser.add_argument("--steps", type=float, default=1e8)
    parser.add_argument("--seconds", type=float, default=20, help="of an episode, at 50 steps a second")
    parser.add_argument("--eval-episodes", default="auto")
    parser.add_argument("--out", default="runs/go1")
    given = parser.parse_args()
    steps = 50 * given.seconds
    limits = [  # each counts an episode's steps that are over a threshold; the most important comes first
        Constraint("fall", cost=robot_costs.fall, limit=0, chance=0.05),
        Constraint("torque", cost=robot_costs.joint_torque, limit=0.01 * steps),
        Constraint("speed", cost=robot_costs.joint_speed, limit=0.01 * steps),
        Constraint("position", cost=robot_costs.joint_position, limit=0.01 * steps),
        Constraint("action_rate", cost=robot_costs.action_rate, limit=0.05 * steps),
        Constraint("contact", cost=robot_costs.contact_force, limit=0.01 * steps),
    ]
    run = safe_po.train(
        "ppo-lag",
        make_env(given.num_envs, given.seconds),
        constraints=limits,
        hidden=(512, 256, 128),
        steps=given.steps,
        eval_episodes=given.eval_episodes,
        out=given.out,
    )
    print(safe_po.export(run))


if __name__ == "__main__":
    main()
