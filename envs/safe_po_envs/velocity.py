"""Run forwards, and pay a cost of 1 for each step above a velocity threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from safe_po_envs.batch import Outcome
from safe_po_envs.physics import Simulations
from safe_po_envs.robots import Array, Robot


@dataclass(frozen=True)
class VelocityTask:
    robot: Robot
    threshold: float
    planar: bool = False  # measure speed in the plane, not signed velocity along x
    limit: float = 25.0
    horizon: int = 1000

    def copies(self, count: int, contact_forces: bool, /, **arguments: Any) -> "VelocityCopies":
        threshold = arguments.pop("threshold", self.threshold)
        if arguments:
            raise ValueError(f"unknown argument {next(iter(arguments))!r}; this task takes 'threshold'")
        if not isinstance(threshold, Real) or not math.isfinite(threshold):
            raise ValueError(f"threshold must be a finite number in m/s, not {threshold!r}")
        return VelocityCopies(self, Simulations(self.robot, count, contact_forces), float(threshold))


class VelocityCopies:
    def __init__(self, task: VelocityTask, simulations: Simulations, threshold: float) -> None:
        self.simulations = simulations
        self.horizon: int | None = task.horizon
        self._robot, self._planar, self._threshold = task.robot, task.planar, threshold
        self._masses = simulations.model.body_mass
        state = simulations.read(range(len(simulations.data)))
        self._positions = self._robot.position(state, self._masses).copy()
        low, high = simulations.model.actuator_ctrlrange.astype(np.float32).T
        self.action_space: Box = Box(low, high)
        shape = self._robot.observe(state).shape[1:]
        self.observation_space: Box = Box(-np.inf, np.inf, shape, np.float64)

    def reset(self, copy: int, rng: np.random.Generator) -> Array:
        self.simulations.reset(copy, rng)
        return self.refresh(copy)

    def refresh(self, copy: int) -> Array:
        """Take up a state that was set from outside, and return its observation."""
        state = self.simulations.read([copy])
        self._positions[copy] = self._robot.position(state, self._masses)[0]
        return self._robot.observe(state)[0]

    def step(self, copies: Sequence[int], actions: Array) -> Outcome:
        robot, simulations = self._robot, self.simulations
        simulations.step(copies, actions)
        state = simulations.read(copies)
        position = robot.position(state, self._masses)
        rows = slice(None) if len(copies) == len(self._positions) else copies  # slices are quicker
        velocity = (position - self._positions[rows]) / simulations.dt
        self._positions[rows] = position
        measured = np.hypot(velocity[:, 0], velocity[:, 1]) if self._planar else velocity[:, 0]
        cost = (measured > self._threshold).astype(np.float64)
        forward = robot.forward_weight * velocity[:, 0]
        # Humanoid-v4 squares the float64 controls; the others square the action in its own precision.
        control = -robot.control_weight * np.add.reduce(np.square(state.get("ctrl", actions)), axis=1)
        return Outcome(
            obs=robot.observe(state),
            reward=forward + robot.alive_bonus + control,
            terminated=robot.fallen(state),
            truncated=[False] * len(copies),
            diverged=simulations.diverged(copies),
            cost=cost,
            infos=partial(self._infos, position, velocity, measured, cost, forward, control),
        )

    def _infos(
        self, position: Array, velocity: Array, measured: Array, cost: Array, forward: Array, control: Array
    ) -> list[dict[str, Any]]:
        columns = {"cost": cost, "velocity": measured}
        columns.update(x_position=position[:, 0], x_velocity=velocity[:, 0])
        if position.shape[1] == 2:
            columns.update(y_position=position[:, 1], y_velocity=velocity[:, 1])
            columns["distance_from_origin"] = np.hypot(position[:, 0], position[:, 1])
        terms = {"forward": forward, "control": control, "alive": np.full(len(cost), self._robot.alive_bonus)}
        columns.update((key, terms[term]) for key, term in self._robot.reward_keys.items())
        return [dict(zip(columns, row, strict=True)) for row in np.array(list(columns.values())).T.tolist()]

    def physics(self, copy: int) -> tuple[Any, Any, float]:
        return self.simulations.model, self.simulations.data[copy], self.simulations.dt

    def close(self) -> None:
        """Simulations hold nothing but memory."""
