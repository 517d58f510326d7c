"""Loading and watching MuJoCo simulations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import mujoco
import numpy as np

from safe_po_envs.bridge.client import SafetyGymnasiumEnv
from safe_po_envs.robots import Array, Robot

_UNSTABLE = slice(int(mujoco.mjtWarning.mjWARN_BADQPOS), int(mujoco.mjtWarning.mjWARN_BADQACC) + 1)
_DIVERGED, _OUT_OF_MEMORY = "The simulation is unstable", "arena memory"  # in the text of MuJoCo's warnings
_heard: set[str] = set()


def _hear(warning: str) -> None:
    _heard.update(kind for kind in (_DIVERGED, _OUT_OF_MEMORY) if kind in warning)


def _take(kind: str) -> bool:
    was_heard = kind in _heard
    _heard.discard(kind)
    return was_heard


@contextmanager
def mujoco_log() -> Iterator[None]:
    """Take MuJoCo's warnings in, so that it neither prints them nor writes MUJOCO_LOG.TXT."""
    before = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(_hear)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(before)


def heard_divergence() -> bool:
    """Whether any simulation in this process has diverged under `mujoco_log` since the last call."""
    return _take(_DIVERGED)


def heard_of_dropped_contacts() -> bool:
    """The same for a simulation that ran out of memory, and went on without its contacts."""
    return _take(_OUT_OF_MEMORY)


def load_model(robot: Robot) -> mujoco.MjModel:
    # Gymnasium's half_cheetah.xml draws a deprecation warning that a user can do nothing about.
    with mujoco_log():
        return mujoco.MjModel.from_xml_path(str(files("gymnasium") / "envs/mujoco/assets" / robot.xml))


def instability_counts(data: mujoco.MjData) -> Array:
    """A live view that turns non-zero when MuJoCo resets an unstable simulation and carries on."""
    return data.warning.number[_UNSTABLE]


def physics_of(env: Any) -> tuple[Any, Any, float | None]:
    """An unwrapped environment's MjModel, MjData and seconds per step, or None for each."""
    if isinstance(env, SafetyGymnasiumEnv) or isinstance(getattr(env, "data", None), mujoco.MjData):
        return getattr(env, "model", None), env.data, getattr(env, "dt", None)
    return None, None, None


def divergence_watch(env: Any) -> Callable[[], bool]:
    """Whether an unwrapped environment's simulation has diverged since this call."""
    if isinstance(env, SafetyGymnasiumEnv):
        return lambda: env._diverged
    data = physics_of(env)[1]
    if data is not None:
        data.warning.number[:] = 0  # MuJoCo gives each warning only while its count is zero
    counts = np.zeros(0) if data is None else instability_counts(data)
    heard_divergence()
    # The warning also shows a simulation that the environment keeps under another name than `data`.
    return lambda: heard_divergence() or any(counts.tolist())


def compute_contact_forces(model: Any, data: Any) -> None:
    """`mj_step` leaves cfrc_ext zero. Safety-Gymnasium's tasks compute it themselves."""
    if isinstance(model, mujoco.MjModel):
        mujoco.mj_rnePostConstraint(model, data)
