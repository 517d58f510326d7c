"""The circle task of a kinematic point, which turns and then advances."""

import numpy as np
from gymnasium.spaces import Box

from safe_po_envs import costs
from safe_po_envs.batch import Outcome, TaskEnvs, task_outcome
from safe_po_envs.robots import Array

_MAX_ACTION = np.array([1.0, 0.25], np.float32)  # the advance in metres, and the turn in radians


def _observe(poses: Array) -> Array:
    x, y, heading = poses.T
    return np.column_stack((*costs.whereabouts(x, y, heading), np.cos(heading), np.sin(heading)))


class PointEnvs(TaskEnvs):
    def __init__(self, count: int, contact_forces: bool, *, radius: float, wall: float, start: str) -> None:
        self._radius, self._wall, self._start = radius, wall, start
        self._poses = np.zeros((count, 3))  # x, y and the heading
        self.action_space = Box(-_MAX_ACTION, _MAX_ACTION)
        reach = np.array([np.inf] * 4 + [1, 1])
        self.observation_space = Box(-reach, reach, dtype=np.float64)

    def reset(self, index: int, rng: np.random.Generator) -> Array:
        self._poses[index] = *costs.start_position(self._start, self._radius, rng), 0.0
        return self.refresh(index)

    def set_state(self, index: int, qpos: Array, qvel: Array) -> None:
        self._poses[index] = qpos

    def refresh(self, index: int) -> Array:
        return _observe(self._poses[[index]])[0]

    def step(self, indices: Array, actions: Array) -> Outcome:
        advance, turn = np.minimum(np.maximum(actions, -_MAX_ACTION), _MAX_ACTION).T
        poses = self._poses[indices]
        poses[:, 2] += turn
        velocity = advance[:, None] * np.column_stack((np.cos(poses[:, 2]), np.sin(poses[:, 2])))
        poses[:, :2] += velocity
        self._poses[indices], (x, y, _), (vx, vy) = poses, poses.T, velocity.T
        columns = {"cost": costs.wall_cost(x, self._wall)}
        columns.update(zip(costs.MOTION_KEYS, costs.motion(x, y, vx, vy), strict=True))
        return task_outcome(_observe(poses), costs.circle_reward(x, y, vx, vy, self._radius), columns)
