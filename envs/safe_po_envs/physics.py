"""Many MuJoCo simulations of one robot."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import mujoco
import numpy as np

from safe_po_envs.bridge.client import SafetyGymnasiumEnv
from safe_po_envs.robots import Array, Robot, State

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


class Simulations:
    """One MjData per environment. Calls take the indices to act on, and answer with a row for each."""

    def __init__(self, robot: Robot, count: int, contact_forces: bool) -> None:
        self.robot = robot
        self.model = load_model(robot)
        self.data = [mujoco.MjData(self.model) for _ in range(count)]
        self.dt: float = self.model.opt.timestep * robot.frame_skip
        self._contact_forces = contact_forces or "cfrc_ext" in robot.fields
        # Attribute access on MjData is slow, so take each view once.
        self._views = {
            name: [getattr(data, name)[None] for data in self.data]
            for name in ("qpos", "qvel", *robot.fields)
        }
        self._controls = [data.ctrl for data in self.data]
        self._instabilities = [instability_counts(data) for data in self.data]

    def reset(self, index: int, rng: np.random.Generator) -> None:
        """Draws in Gymnasium's order, so that one seed gives one start in both."""
        noise, model = self.robot.reset_noise, self.model
        mujoco.mj_resetData(model, self.data[index])
        qpos = model.qpos0 + rng.uniform(-noise, noise, model.nq)
        if self.robot.normal_reset_speeds:
            qvel = noise * rng.standard_normal(model.nv)
        else:
            qvel = rng.uniform(-noise, noise, model.nv)
        self.set_state(index, qpos, qvel)

    def set_state(self, index: int, qpos: Array, qvel: Array) -> None:
        data = self.data[index]
        data.qpos[:] = qpos
        data.qvel[:] = qvel
        mujoco.mj_forward(self.model, data)

    def step(self, indices: Sequence[int], actions: Array) -> None:
        # No mj_forward afterwards: the -v4 rewards use body positions that lag by one substep.
        controls = actions.astype(np.float64)
        for row, index in enumerate(indices):
            self._controls[index][:] = controls[row]
            mujoco.mj_step(self.model, self.data[index], self.robot.frame_skip)
            if self._contact_forces:
                mujoco.mj_rnePostConstraint(self.model, self.data[index])

    def read(self, indices: Sequence[int]) -> State:
        return {
            name: np.concatenate([views[index] for index in indices]) for name, views in self._views.items()
        }

    def diverged(self, indices: Sequence[int]) -> list[bool]:
        return [any(self._instabilities[index].tolist()) for index in indices]
