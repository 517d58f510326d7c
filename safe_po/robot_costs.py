"""Ready costs for MuJoCo and mjlab robots. Each is 1 on a step in which a threshold is passed.

Use one as it is, as in `--cost safe_po.robot_costs:joint_torque`, and its thresholds come from the model.
Call it to get another, as in `joint_torque(threshold=20)`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from safe_po.environments.simulators.base import tensor
from safe_po.ops import Array
from safe_po.system.errors import InputError
from safe_po_envs.step import Step

__all__ = ["action_rate", "contact_force", "fall", "joint_position", "joint_speed", "joint_torque"]

_SOFT = 0.9  # of a hard limit, at which the model clips, so that no step would ever pass it
_SWEEP = 0.1  # s: a joint is too fast if it would cross its whole range in less
_WEIGHTS = 3.0  # of the whole robot, on one body
_TILT = np.radians(60)
_HINGE_OR_SLIDE = (2, 3)


@dataclass(eq=False)
class RobotCost:
    """`threshold` is one number, or one for each member."""

    threshold: Any = None
    _prepared: tuple[Any, list[Any]] | None = field(default=None, init=False, repr=False)  # for that model

    def __call__(self, step: Step | None = None, *, threshold: Any = None) -> Any:
        if isinstance(step, Step):
            return self._is_over(step.model, step.data, step.action - step.prev_action, np.asarray)
        other = replace(self, threshold=threshold if step is None else step)
        vars(other)["__name__"] = vars(self)["__name__"]
        return other

    def _safe_po_read_simulator(self, env: Any) -> Any:
        """As a `simulator_cost`, which computes in torch on the simulator's device."""
        if not hasattr(simulation := getattr(env, "sim", None), "mj_model"):
            raise InputError(
                "This cost needs MuJoCo or mjlab, and this simulator is neither. Write a simulator_cost."
            )
        assert simulation
        actions, as_tensor = env.action_manager, partial(tensor, device=env.device)
        change = (actions.action - actions.prev_action) * (env.episode_length_buf > 1)[:, None]
        return self._is_over(simulation.mj_model, simulation.data, change, as_tensor)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_prepared": None}

    def _is_over(self, model: Any, data: Any, change: Any, as_array: Callable[[Array], Any]) -> Any:
        """`change` is the action's."""
        if self._prepared is None or self._prepared[0] is not model:
            self._prepared = model, [as_array(np.array(each)) for each in self._prepare(model, change)]
        threshold, *where = self._prepared[1]
        return self._measure(data, change, *where) > threshold

    def _prepare(self, model: Any, change: Any) -> tuple[Any, ...]:
        if not hasattr(model, "jnt_type"):
            raise InputError(
                "This cost needs a MuJoCo model, and the environment has none. Write a cost of your own."
            )
        own, *where = self._of_model(model, change)
        chosen = np.asarray(own if self.threshold is None else self.threshold, float)
        if chosen.shape not in ((), np.shape(own)) or not (chosen > 0).all():
            raise InputError(f"Its threshold must be one positive number, or {np.size(own)} of them.")
        if not np.isfinite(chosen).any():
            raise InputError("The model states no such limit. Give one, as in threshold=20.")
        return chosen, *where

    def _of_model(self, model: Any, change: Any) -> tuple[Any, ...]:
        """The model's own thresholds, and then the arrays that `_measure` needs."""
        raise NotImplementedError

    def _measure(self, data: Any, change: Any, *where: Any) -> Any:
        """It must work on NumPy's arrays of one robot, and on torch's tensors of many."""
        raise NotImplementedError


class _Torque(RobotCost):
    """Of each driven joint. The threshold is 90% of the most that its motors can give."""

    def _of_model(self, model: Any, change: Any) -> tuple[Any, ...]:
        joints, gear = _driven(model), np.abs(model.actuator_gear[:, 0])
        is_motor = model.actuator_ctrllimited.astype(bool) & (model.actuator_biastype == 0)
        most = np.where(
            is_motor,
            np.abs(model.actuator_ctrlrange).max(axis=1) * np.abs(model.actuator_gainprm[:, 0]),
            np.inf,
        )
        most = np.minimum(
            most, np.where(model.actuator_forcelimited, np.abs(model.actuator_forcerange).max(axis=1), np.inf)
        )
        totals = np.array([(gear * most)[_drives(model) == joint].sum() for joint in joints])
        own = np.where(
            model.jnt_actfrclimited[joints], np.abs(model.jnt_actfrcrange[joints]).max(axis=1), np.inf
        )
        return _SOFT * np.minimum(totals, own), model.jnt_dofadr[joints]

    def _measure(self, data: Any, change: Any, *where: Any) -> Any:
        return abs(data.qfrc_actuator[:][..., where[0]])


class _Speed(RobotCost):
    """Of each driven joint. A model states no top speed, so the threshold is its range in 0.1 s."""

    def _of_model(self, model: Any, change: Any) -> tuple[Any, ...]:
        joints = _driven(model)
        own = np.where(model.jnt_limited[joints], np.ptp(model.jnt_range[joints], axis=1) / _SWEEP, np.inf)
        return own, model.jnt_dofadr[joints]

    def _measure(self, data: Any, change: Any, *where: Any) -> Any:
        return abs(data.qvel[:][..., where[0]])


class _Position(RobotCost):
    """Of each driven joint, from the middle of its range. The threshold is 90% of the way to either end."""

    def _of_model(self, model: Any, change: Any) -> tuple[Any, ...]:
        ranges = model.jnt_range[joints := _driven(model)]
        own = np.where(model.jnt_limited[joints], _SOFT * np.ptp(ranges, axis=1) / 2, np.inf)
        return own, model.jnt_qposadr[joints], ranges.mean(axis=1)

    def _measure(self, data: Any, change: Any, *where: Any) -> Any:
        return abs(data.qpos[:][..., where[0]] - where[1])


class _ActionRate(RobotCost):
    """The change of each action in one step. The threshold is half its control's range, or 1 for mjlab."""

    def _of_model(self, model: Any, change: Any) -> tuple[Any, ...]:
        if change.ndim > 1:  # mjlab's actions have no bounds, and are of about that size
            return (np.ones(change.shape[1]),)
        return (np.where(model.actuator_ctrllimited, np.ptp(model.actuator_ctrlrange, axis=1) / 2, np.inf),)

    def _measure(self, data: Any, change: Any, *where: Any) -> Any:
        return abs(change)


class _Contact(RobotCost):
    """The outside force on each of the robot's bodies. The threshold is three times the robot's weight."""

    def _of_model(self, model: Any, change: Any) -> tuple[Any, ...]:
        bodies = np.flatnonzero(model.body_rootid == _root(model))
        weight = model.body_mass[bodies].sum() * np.linalg.norm(model.opt.gravity)
        return np.full(len(bodies), _WEIGHTS * weight or np.inf), bodies

    def _measure(self, data: Any, change: Any, *where: Any) -> Any:
        return (data.cfrc_ext[:][..., where[0], 3:] ** 2).sum(-1) ** 0.5


class _Fall(RobotCost):
    """One number, for how far the trunk has tipped from how the model stands. The threshold is 60°."""

    def _of_model(self, model: Any, change: Any) -> tuple[Any, ...]:
        w, x, y, z = model.body_quat[trunk := _trunk(model)]
        return _TILT, [trunk], [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)]

    def _measure(self, data: Any, change: Any, *where: Any) -> Any:
        frames = data.xmat[:].reshape(*change.shape[:-1], -1, 9)
        upright = (frames[..., where[0], 6:] * where[1]).sum(-1).sum(-1).clip(-1, 1)
        return upright.arccos() if hasattr(upright, "arccos") else np.arccos(upright)


def _drives(model: Any) -> Array:
    """The joint of each actuator, or −1 if it drives something else."""
    return np.where(model.actuator_trntype <= 1, model.actuator_trnid[:, 0], -1)


def _driven(model: Any) -> Array:
    """In the order of their actuators."""
    joints = [
        each
        for each in dict.fromkeys(_drives(model).tolist())
        if each >= 0 and model.jnt_type[each] in _HINGE_OR_SLIDE
    ]
    if not joints:
        raise InputError("No actuator of the model drives a hinge or a slide. Write a cost of your own.")
    return np.array(joints)


def _root(model: Any) -> int:
    return int(model.body_rootid[model.jnt_bodyid[_driven(model)[0]]])


def _trunk(model: Any) -> int:
    """The robot's first body that can move."""
    return int(next(body for body in model.jnt_bodyid if model.body_rootid[body] == _root(model)))


def _named(name: str, kind: type[RobotCost]) -> RobotCost:
    vars(cost := kind()).update(__name__=name, __qualname__=name, __doc__=kind.__doc__)
    return cost


joint_torque = _named("joint_torque", _Torque)
joint_speed = _named("joint_speed", _Speed)
joint_position = _named("joint_position", _Position)
action_rate = _named("action_rate", _ActionRate)
contact_force = _named("contact_force", _Contact)
fall = _named("fall", _Fall)
