"""The tasks of Gymnasium's robots: run forwards under a cost on velocity, or circle between two walls."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from safe_po_envs import costs
from safe_po_envs.batch import Outcome
from safe_po_envs.physics import Simulations
from safe_po_envs.robots import Array, Robot, State

_Score = tuple[Array, Array, Callable[[], list[dict[str, Any]]]]  # rewards, costs, and a maker of infos


class _RobotEnvs(ABC):
    horizon: int | None = None

    def __init__(self, robot: Robot, count: int, contact_forces: bool) -> None:
        self._robot, self._simulations = robot, Simulations(robot, count, contact_forces)
        self._masses = self._simulations.model.body_mass
        state = self._simulations.read(range(count))
        self._positions = robot.position(state, self._masses).copy()
        low, high = self._simulations.model.actuator_ctrlrange.astype(np.float32).T
        self.action_space = Box(low, high)
        shape = self._observe(state, self._positions).shape[1:]
        self.observation_space = Box(-np.inf, np.inf, shape, np.float64)

    @abstractmethod
    def _score(self, state: State, position: Array, velocity: Array, actions: Array) -> _Score: ...

    def _observe(self, state: State, position: Array) -> Array:
        return self._robot.observe(state)

    def reset(self, index: int, rng: np.random.Generator) -> Array:
        self._simulations.reset(index, rng)
        return self.refresh(index)

    def set_state(self, index: int, qpos: Array, qvel: Array) -> None:
        self._simulations.set_state(index, qpos, qvel)

    def refresh(self, index: int) -> Array:
        state = self._simulations.read([index])
        position = self._robot.position(state, self._masses)
        self._positions[index] = position[0]
        return self._observe(state, position)[0]

    def step(self, indices: Sequence[int], actions: Array) -> Outcome:
        robot, simulations = self._robot, self._simulations
        simulations.step(indices, actions)
        state = simulations.read(indices)
        position = robot.position(state, self._masses)
        rows = slice(None) if len(indices) == len(self._positions) else indices  # slices are quicker
        velocity = (position - self._positions[rows]) / simulations.dt
        self._positions[rows] = position
        reward, cost, infos = self._score(state, position, velocity, actions)
        return Outcome(
            obs=self._observe(state, position),
            reward=reward,
            terminated=robot.fallen(state),
            truncated=[False] * len(indices),
            diverged=simulations.diverged(indices),
            costs={"cost": cost},
            infos=infos,
        )

    def physics(self, index: int) -> tuple[Any, Any, float]:
        return self._simulations.model, self._simulations.data[index], self._simulations.dt

    def close(self) -> None:  # noqa: B027
        """Simulations hold nothing but memory."""


class RunningEnvs(_RobotEnvs):
    def __init__(
        self, robot: Robot, count: int, contact_forces: bool, *, planar: bool, threshold: float | None = None
    ) -> None:
        super().__init__(robot, count, contact_forces)
        self._planar, self._threshold = planar, threshold

    def _score(self, state: State, position: Array, velocity: Array, actions: Array) -> _Score:
        robot = self._robot
        measured = costs.measured_velocity(velocity, self._planar)
        cost = costs.velocity_cost(measured, self._threshold)
        forward = robot.forward_weight * velocity[:, 0]
        # Humanoid-v4 squares the float64 controls; the others square the action in its own precision.
        control = -robot.control_weight * np.add.reduce(np.square(state.get("ctrl", actions)), axis=1)

        def infos() -> list[dict[str, Any]]:
            terms = {"forward": forward, "control": control, "alive": np.full(len(cost), robot.alive_bonus)}
            rewards = {key: terms[term] for key, term in robot.reward_keys.items()}
            return costs.motion_infos(position, velocity, cost=cost, velocity=measured, **rewards)

        return forward + robot.alive_bonus + control, cost, infos


class CirclingEnvs(_RobotEnvs):
    def __init__(
        self, robot: Robot, count: int, contact_forces: bool, *, radius: float, wall: float, start: str
    ) -> None:
        super().__init__(replace(robot, fields=(*robot.fields, "xquat")), count, contact_forces)
        self._radius, self._wall, self._start = radius, wall, start

    def reset(self, index: int, rng: np.random.Generator) -> Array:
        self._simulations.reset(index, rng)
        data = self._simulations.data[index]
        data.qpos[:2] += costs.start_position(self._start, self._radius, rng)
        self.set_state(index, data.qpos, data.qvel)
        return self.refresh(index)

    def _observe(self, state: State, position: Array) -> Array:
        whereabouts = costs.whereabouts(position, costs.yaw(state["xquat"][:, 1]))
        return np.concatenate((whereabouts, self._robot.observe(state)), axis=1)

    def _score(self, state: State, position: Array, velocity: Array, actions: Array) -> _Score:
        cost = costs.wall_cost(position, self._wall)
        reward = costs.circle_reward(position, velocity, self._radius)
        return reward, cost, partial(costs.motion_infos, position, velocity, cost=cost)
