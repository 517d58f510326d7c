"""Train mjlab's Go1 to follow a velocity command, with limits in the place of its penalties, and export it.

It needs mjlab and the extra `onnx`. Learning a gait takes a GPU. To see on a CPU that the program runs, give
`--num-envs 8 --steps 300 --seconds 0.2 --eval-episodes 2`.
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

    def share_of_steps(name: str, cost: Any, share: float) -> Constraint:
        return Constraint(name, cost=cost, limit=share * steps, worst=steps)

    limits = [  # the most important comes first
        Constraint("fall", cost=robot_costs.fall, limit=0, chance=0.05),
        share_of_steps("torque", robot_costs.joint_torque, 0.01),
        share_of_steps("speed", robot_costs.joint_speed, 0.01),
        share_of_steps("position", robot_costs.joint_position, 0.01),
        share_of_steps("action_rate", robot_costs.action_rate, 0.05),
        share_of_steps("contact", robot_costs.contact_force, 0.01),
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
