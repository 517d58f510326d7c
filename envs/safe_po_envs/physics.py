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


@contextmanager
def mujoco_log(*, console: bool) -> Iterator[None]:
    """Keep MuJoCo from writing MUJOCO_LOG.TXT into the current folder."""
    before, during = mujoco.MjLogConfig.get(), mujoco.MjLogConfig.get()
    during.logto_file = False
    during.logto_console = console
    during.set()
    try:
        yield
    finally:
        before.set()


def load_model(robot: Robot) -> mujoco.MjModel:
    # Gymnasium's half_cheetah.xml draws a deprecation warning that a user can do nothing about.
    with mujoco_log(console=False):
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
    counts = np.zeros(0) if data is None else instability_counts(data)
    counts[:] = 0
    return lambda: any(counts.tolist())


def compute_contact_forces(model: Any, data: Any) -> None:
    """`mj_step` leaves cfrc_ext zero. Safety-Gymnasium's tasks compute it themselves."""
    if isinstance(model, mujoco.MjModel):
        mujoco.mj_rnePostConstraint(model, data)
