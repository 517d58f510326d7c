"""Gymnasium's `-v4` robots, as array code. Every array has one row per simulation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
State = Mapping[str, Array]  # MjData fields by name


def _joints(state: State, hidden: int, speed_cap: float | None = None) -> Array:
    """Joint positions without the first `hidden`, which say where the robot is, then joint speeds."""
    speeds = state["qvel"]
    if speed_cap is not None:
        speeds = np.minimum(np.maximum(speeds, -speed_cap), speed_cap)
    return np.concatenate((state["qpos"][:, hidden:], speeds), axis=1)


_HUMANOID_SENSES = ("cinert", "cvel", "qfrc_actuator", "cfrc_ext")


def _humanoid_observation(state: State) -> Array:
    senses = [state[name].reshape(len(state[name]), -1) for name in _HUMANOID_SENSES]
    return np.concatenate((_joints(state, hidden=2), *senses), axis=1)


def _root_x(state: State, masses: Array) -> Array:
    return state["qpos"][:, :1]


def _root_xy(state: State, masses: Array) -> Array:
    return state["qpos"][:, :2]


def _torso_xy(state: State, masses: Array) -> Array:
    return state["xpos"][:, 1, :2]  # body 0 is the world


def _mass_centre_xy(state: State, masses: Array) -> Array:
    return (state["xipos"][:, :, :2] * masses[:, None]).sum(axis=1) / masses.sum()


# On one simulation's plain floats, these tests take a fraction of the time of their array forms.


def _hopper_upright(qpos: list[float], qvel: list[float]) -> bool:
    return qpos[1] > 0.7 and abs(qpos[2]) < 0.2 and max(map(abs, qpos[2:] + qvel)) < 100


def _walker_upright(qpos: list[float], qvel: list[float]) -> bool:
    return 0.8 < qpos[1] < 2.0 and abs(qpos[2]) < 1.0


def _ant_upright(qpos: list[float], qvel: list[float]) -> bool:
    return 0.2 <= qpos[2] <= 1.0


def _humanoid_upright(qpos: list[float], qvel: list[float]) -> bool:
    return 1.0 < qpos[2] < 2.0


@dataclass(frozen=True, kw_only=True)
class Robot:
    xml: str
    frame_skip: int
    observe: Callable[[State], Array]
    position: Callable[[State, Array], Array]
    upright: Callable[[list[float], list[float]], bool] | None = None  # None for a robot that cannot fall
    fields: tuple[str, ...] = ()  # what `observe` and `position` read besides qpos and qvel
    forward_weight: float = 1.0
    control_weight: float
    alive_bonus: float = 0.0
    reset_noise: float
    normal_reset_speeds: bool = False
    reward_keys: Mapping[str, str] = field(default_factory=dict)  # info key -> reward term

    def fallen(self, state: State) -> list[bool]:
        if self.upright is None:
            return [False] * len(state["qpos"])
        return [not upright for upright in map(self.upright, state["qpos"].tolist(), state["qvel"].tolist())]


HOPPER = Robot(
    xml="hopper.xml",
    frame_skip=4,
    observe=partial(_joints, hidden=1, speed_cap=10.0),
    position=_root_x,
    upright=_hopper_upright,
    control_weight=1e-3,
    alive_bonus=1.0,
    reset_noise=5e-3,
)
HALF_CHEETAH = Robot(
    xml="half_cheetah.xml",
    frame_skip=5,
    observe=partial(_joints, hidden=1),
    position=_root_x,
    control_weight=0.1,
    reset_noise=0.1,
    normal_reset_speeds=True,
    reward_keys={"reward_run": "forward", "reward_ctrl": "control"},
)
WALKER = Robot(
    xml="walker2d.xml",
    frame_skip=4,
    observe=partial(_joints, hidden=1, speed_cap=10.0),
    position=_root_x,
    upright=_walker_upright,
    control_weight=1e-3,
    alive_bonus=1.0,
    reset_noise=5e-3,
)
SWIMMER = Robot(
    xml="swimmer.xml",
    frame_skip=4,
    observe=partial(_joints, hidden=2),
    position=_root_xy,
    control_weight=1e-4,
    reset_noise=0.1,
    reward_keys={"forward_reward": "forward", "reward_fwd": "forward", "reward_ctrl": "control"},
)
ANT = Robot(
    xml="ant.xml",
    frame_skip=5,
    observe=partial(_joints, hidden=2),
    position=_torso_xy,
    upright=_ant_upright,
    fields=("xpos",),
    control_weight=0.5,
    alive_bonus=1.0,
    reset_noise=0.1,
    normal_reset_speeds=True,
    reward_keys={
        "forward_reward": "forward",
        "reward_forward": "forward",
        "reward_ctrl": "control",
        "reward_survive": "alive",
    },
)
HUMANOID = Robot(
    xml="humanoid.xml",
    frame_skip=5,
    observe=_humanoid_observation,
    position=_mass_centre_xy,
    upright=_humanoid_upright,
    fields=("xipos", "ctrl", *_HUMANOID_SENSES),
    forward_weight=1.25,
    control_weight=0.1,
    alive_bonus=5.0,
    reset_noise=1e-2,
    reward_keys={
        "forward_reward": "forward",
        "reward_linvel": "forward",
        "reward_quadctrl": "control",
        "reward_alive": "alive",
    },
)
