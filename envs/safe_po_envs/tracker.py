"""Following a robot in someone else's MuJoCo environment."""

from typing import Any

import gymnasium
import mujoco
import numpy as np

from safe_po_envs import robots
from safe_po_envs.costs import yaw
from safe_po_envs.physics import physics_of
from safe_po_envs.robots import Array
from safe_po_envs.single import TaskEnv
from safe_po_envs.step import five_values

# Gymnasium's classes have these names in -v4 and -v5 alike.
_ROBOTS = {
    "HopperEnv": robots.HOPPER,
    "HalfCheetahEnv": robots.HALF_CHEETAH,
    "Walker2dEnv": robots.WALKER,
    "SwimmerEnv": robots.SWIMMER,
    "AntEnv": robots.ANT,
    "HumanoidEnv": robots.HUMANOID,
}


class Tracker:
    """Reads the simulation, not `info`, where x_position means one thing in -v4 and another in -v5."""

    def __init__(self, env: gymnasium.Env[Any, Any], body: str | None) -> None:
        self._env = env
        self._body: str | int | None = body
        self._robot = None if body is not None else _known_robot(env.unwrapped)

    def position(self) -> Array:
        """x and y."""
        model, data = self._physics()
        if self._robot is None:
            self._body = _travelling_body(model) if self._body is None else self._body
            return np.array(data.body(self._body).xpos[:2])
        frames = data.xpos.ravel(), data.xipos.ravel()
        return np.array(robots.position(self._robot.rules.followed, data.qpos, *frames, model.body_mass))

    def heading(self) -> float:
        body = self._physics()[1].body(1 if self._body is None else self._body)
        return yaw(body.xquat)

    def step(self, action: Any) -> tuple[tuple[Any, Any, Any, Any, dict[str, Any]], Array, Array]:
        """Step the environment, and give its result, the new position and the mean velocity."""
        before, began = self.position(), self._physics()[1].time
        result = five_values(self._env.step(action))
        position = self.position()
        seconds = self._physics()[1].time - began or physics_of(self._env.unwrapped)[2]
        if not seconds:
            raise ValueError("the step did not advance data.time; give the environment a `dt` in seconds")
        return result, position, (position - before) / seconds

    def _physics(self) -> tuple[Any, Any]:
        model, data, _ = physics_of(self._env.unwrapped)
        if model is None:
            raise ValueError(
                f"{self._env.unwrapped} has no MuJoCo `model` and `data` to measure; use FunctionCost instead"
            )
        return model, data


def _travelling_body(model: Any) -> int:
    """The first body, unless it is fixed in place, as an arm's base is: its cost would always be zero."""
    travels = np.isin(model.jnt_type, [int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_SLIDE)])
    if 1 not in model.jnt_bodyid[travels]:
        names = ", ".join(filter(None, (model.body(index).name for index in range(1, model.nbody))))
        raise ValueError(f"the model's first body cannot travel, so name one to follow with body=: {names}")
    return 1


def _known_robot(env: gymnasium.Env[Any, Any]) -> robots.Robot | None:
    if isinstance(env, TaskEnv):
        return env._robot
    names = [cls.__name__ for cls in type(env).__mro__ if cls.__module__.startswith("gymnasium.envs.mujoco")]
    return next((_ROBOTS[name] for name in names if name in _ROBOTS), None)
