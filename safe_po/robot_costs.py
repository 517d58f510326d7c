"""Ready costs for MuJoCo and mjlab robots. Each is 1 on a step in which a threshold is passed.

Use one as it is, as in `--cost safe_po.robot_costs:joint_torque`, and its thresholds come from the model.
Call it to get another, as in `joint_torque(threshold=20)`. For mjlab, also give it `env=`.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from safe_po.environments.infos import host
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
    """`threshold` is one number, or one for each member. `env` is an mjlab environment."""

    threshold: Any = None
    env: Any = field(default=None, repr=False)
    _prepared: tuple[Any, Any, Any] | None = field(default=None, init=False, repr=False)

    def __call__(self, step: Step | None = None, *, threshold: Any = None, env: Any = None) -> Any:
        if not isinstance(step, Step):
            return self._with(threshold if step is None else step, env)
        simulation = None if self.env is None else getattr(self.env, "unwrapped", self.env).sim
        model, data = (
            (step.model, step.data) if simulation is None else (simulation.mj_model, simulation.data)
        )
        if self._prepared is None or self._prepared[0] is not model:
            self._prepared = model, *self._prepare(model)
        return self._measure(step, data, self._prepared[1]) > self._prepared[2]

    @property
    def _safe_po_batch_cost(self) -> bool:
        return self.env is not None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_prepared": None}

    def _with(self, threshold: Any, env: Any) -> Self:
        other = replace(self, threshold=threshold, env=env)
        vars(other)["__name__"] = vars(self)["__name__"]
        return other

    def _prepare(self, model: Any) -> tuple[Any, Array]:
        if not hasattr(model, "jnt_type"):
            raise InputError(
                "It needs a MuJoCo model, and this environment shows none. For mjlab, give it env=."
            )
        where, own = self._of_model(model)
        chosen = np.asarray(own if self.threshold is None else self.threshold, float)
        if chosen.shape not in ((), np.shape(own)) or not (chosen > 0).all():
            raise InputError(f"Its threshold must be one positive number, or {np.size(own)} of them.")
        if not np.isfinite(chosen).any():
            raise InputError("The model has no limit of that kind. Give one, as threshold=.")
        return where, chosen

    def _of_model(self, model: Any) -> tuple[Any, Any]:
        """What `_measure` needs of the model, and the model's own thresholds."""
        raise NotImplementedError

    def _measure(self, step: Step, data: Any, where: Any) -> Array:
        raise NotImplementedError


class _Torque(RobotCost):
    """Of each driven joint. The threshold is 90% of the most that its motors can give."""

    def _of_model(self, model: Any) -> tuple[Any, Any]:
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
        return model.jnt_dofadr[joints], _SOFT * np.minimum(totals, own)

    def _measure(self, step: Step, data: Any, where: Any) -> Array:
        return np.abs(host(data.qfrc_actuator[:])[..., where])


class _Speed(RobotCost):
    """Of each driven joint. A model states no top speed, so the threshold is its range in 0.1 s."""

    def _of_model(self, model: Any) -> tuple[Any, Any]:
        joints = _driven(model)
        return model.jnt_dofadr[joints], np.where(
            model.jnt_limited[joints], np.ptp(model.jnt_range[joints], axis=1) / _SWEEP, np.inf
        )

    def _measure(self, step: Step, data: Any, where: Any) -> Array:
        return np.abs(host(data.qvel[:])[..., where])


class _Position(RobotCost):
    """Of each driven joint, from the middle of its range. The threshold is 90% of the way to either end."""

    def _of_model(self, model: Any) -> tuple[Any, Any]:
        ranges = model.jnt_range[joints := _driven(model)]
        own = np.where(model.jnt_limited[joints], _SOFT * np.ptp(ranges, axis=1) / 2, np.inf)
        return (model.jnt_qposadr[joints], ranges.mean(axis=1)), own

    def _measure(self, step: Step, data: Any, where: Any) -> Array:
        return np.asarray(np.abs(host(data.qpos[:])[..., where[0]] - where[1]))


class _ActionRate(RobotCost):
    """The change of each action in one step. The threshold is half its control's range, or 1 for mjlab."""

    def _of_model(self, model: Any) -> tuple[Any, Any]:
        if self.env is not None:  # its actions have no bounds, and are of about that size
            return None, np.ones(getattr(self.env, "unwrapped", self.env).single_action_space.shape)
        return None, np.where(
            model.actuator_ctrllimited, np.ptp(model.actuator_ctrlrange, axis=1) / 2, np.inf
        )

    def _measure(self, step: Step, data: Any, where: Any) -> Array:
        return np.asarray(np.abs(step.action - step.prev_action))


class _Contact(RobotCost):
    """The outside force on each of the robot's bodies. The threshold is three times the robot's weight."""

    def _of_model(self, model: Any) -> tuple[Any, Any]:
        bodies = np.flatnonzero(model.body_rootid == _root(model))
        weight = model.body_mass[bodies].sum() * np.linalg.norm(model.opt.gravity)
        return bodies, np.full(len(bodies), _WEIGHTS * weight or np.inf)

    def _measure(self, step: Step, data: Any, where: Any) -> Array:
        return np.asarray(np.linalg.norm(host(data.cfrc_ext[:])[..., where, 3:], axis=-1))


class _Fall(RobotCost):
    """One number, for how far the trunk has tipped from how the model stands. The threshold is 60°."""

    def _of_model(self, model: Any) -> tuple[Any, Any]:
        w, x, y, z = model.body_quat[trunk := _trunk(model)]
        return (trunk, np.array([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)])), _TILT

    def _measure(self, step: Step, data: Any, where: Any) -> Array:
        frames = host(data.xmat[:])
        frames = frames.reshape(*np.shape(step.reward), -1, 9)
        return np.asarray(np.arccos(np.clip(frames[..., where[0], 6:] @ where[1], -1, 1)))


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
