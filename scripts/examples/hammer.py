"""An own MuJoCo robot with two limits: put the tip down quickly, with little torque and a soft landing."""

from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.envs.mujoco import MujocoEnv
from gymnasium.spaces import Box

import safe_po

XML = str(Path(__file__).resolve().with_suffix(".xml"))


class Hammer(MujocoEnv):
    def __init__(self) -> None:
        space = Box(-np.inf, np.inf, (2,), np.float64)
        super().__init__(XML, frame_skip=4, observation_space=space)

    def reset_model(self) -> Any:
        self.set_state(self.np_random.uniform(1.0, 1.4, 1), np.zeros(1))  # type: ignore[no-untyped-call]
        return self.state_vector()

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self.do_simulation(action, self.frame_skip)
        return self.state_vector(), -max(self.data.qpos[0], 0.0), False, False, {}


def torque(step: safe_po.Step) -> float:
    """1 on a step with over 3 N·m."""
    return float(abs(step.data.actuator_force[0]) > 3)


def impact(step: safe_po.Step) -> float:
    """The newtons by which the table's force on the tip exceeds 15."""
    return max(float(np.linalg.norm(step.data.body("tip").cfrc_ext[3:])) - 15, 0.0)


if __name__ == "__main__":
    safe_po.train(
        "cpo",
        Hammer,
        max_episode_steps=50,
        steps=100_000,
        constraints=[
            safe_po.Constraint("torque", cost=torque, limit=3),
            safe_po.Constraint("impact", cost=impact, limit=10),
        ],
    )
