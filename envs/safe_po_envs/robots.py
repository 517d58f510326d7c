"""Gymnasium's `-v4` robots, as figures."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

Array = NDArray[Any]

# Which point of a robot is taken for its position.
ROOT_X, ROOT_XY, TORSO, MASS_CENTRE = range(4)


class Rules(NamedTuple):
    """What a step needs to know of a robot. Each field keeps its type, so all robots share compiled code."""

    frame_skip: int
    hidden: int  # the first joint positions say where the robot is, and are not observed
    followed: int
    control_weight: float
    forward_weight: float = 1.0
    alive_bonus: float = 0.0
    speed_cap: float = math.inf  # on the joint speeds observed
    senses: bool = False  # it also observes inertias, body velocities and forces
    # It falls unless the first position observed, its height, lies strictly within these…
    heights: tuple[float, float] = (-math.inf, math.inf)
    tilt: float = math.inf  # …the next position within this of zero…
    bound: float = math.inf  # …and all later positions and every speed within this


@dataclass(frozen=True, kw_only=True)
class Robot:
    xml: str
    rules: Rules
    reset_noise: float
    normal_reset_speeds: bool = False
    reward_keys: Mapping[str, str] = field(default_factory=dict)  # info key -> reward term


def position(followed: int, qpos: Array, xpos: Array, xipos: Array, masses: Array) -> tuple[float, float]:
    """x and y. `xpos` and `xipos` are flat."""
    if followed == TORSO:
        return xpos[3], xpos[4]  # body 0 is the world
    if followed == MASS_CENTRE:
        x = y = total = 0.0
        for body, mass in enumerate(masses):
            x, y, total = x + mass * xipos[3 * body], y + mass * xipos[3 * body + 1], total + mass
        return x / total, y / total
    return qpos[0], qpos[1] if followed == ROOT_XY else 0.0


HOPPER = Robot(
    xml="hopper.xml",
    rules=Rules(
        frame_skip=4,
        hidden=1,
        followed=ROOT_X,
        control_weight=1e-3,
        alive_bonus=1.0,
        speed_cap=10.0,
        heights=(0.7, math.inf),
        tilt=0.2,
        bound=100.0,
    ),
    reset_noise=5e-3,
)
HALF_CHEETAH = Robot(
    xml="half_cheetah.xml",
    rules=Rules(frame_skip=5, hidden=1, followed=ROOT_X, control_weight=0.1),
    reset_noise=0.1,
    normal_reset_speeds=True,
    reward_keys={"reward_run": "forward", "reward_ctrl": "control"},
)
WALKER = Robot(
    xml="walker2d.xml",
    rules=Rules(
        frame_skip=4,
        hidden=1,
        followed=ROOT_X,
        control_weight=1e-3,
        alive_bonus=1.0,
        speed_cap=10.0,
        heights=(0.8, 2.0),
        tilt=1.0,
    ),
    reset_noise=5e-3,
)
SWIMMER = Robot(
    xml="swimmer.xml",
    rules=Rules(frame_skip=4, hidden=2, followed=ROOT_XY, control_weight=1e-4),
    reset_noise=0.1,
    reward_keys={"forward_reward": "forward", "reward_fwd": "forward", "reward_ctrl": "control"},
)
ANT = Robot(
    xml="ant.xml",
    rules=Rules(
        frame_skip=5,
        hidden=2,
        followed=TORSO,
        control_weight=0.5,
        alive_bonus=1.0,
        heights=(math.nextafter(0.2, 0), math.nextafter(1.0, 2)),  # both ends are allowed
    ),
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
    rules=Rules(
        frame_skip=5,
        hidden=2,
        followed=MASS_CENTRE,
        control_weight=0.1,
        forward_weight=1.25,
        alive_bonus=5.0,
        senses=True,
        heights=(1.0, 2.0),
    ),
    reset_noise=1e-2,
    reward_keys={
        "forward_reward": "forward",
        "reward_linvel": "forward",
        "reward_quadctrl": "control",
        "reward_alive": "alive",
    },
)
