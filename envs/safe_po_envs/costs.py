"""The definitions that the built-in tasks and the wrappers share: for numbers, arrays and compiled code."""

import math
from numbers import Real
from typing import Any

import numpy as np

from safe_po_envs.robots import Array

STARTS = ("origin", "circle")
MOTION_KEYS = ("x_position", "x_velocity", "y_position", "y_velocity", "distance_from_origin")
_UNITS = {"threshold": "m/s", "radius": "m", "wall": "m"}


def checked_argument(name: str, value: Any) -> Any:
    if name == "start":
        if str(value).lower() not in STARTS:
            raise ValueError(f"start must be {' or '.join(map(repr, STARTS))}, not {value!r}")
        return str(value).lower()
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number in {_UNITS[name]}, not {value!r}")
    if name != "threshold" and value < 0:
        raise ValueError(f"{name} is a distance from the origin, so it cannot be {value!r}")
    return float(value)


def measured_velocity(vx: Any, vy: Any, planar: bool) -> Any:
    """The speed in the plane, or else the signed velocity along x."""
    return np.hypot(vx, vy) if planar else vx


def velocity_cost(measured: Any, threshold: float) -> Any:
    """1 strictly above the threshold; if that is NaN, the speed itself."""
    return np.abs(measured) if math.isnan(threshold) else 1.0 * (measured > threshold)


def circle_reward(x: Any, y: Any, vx: Any, vy: Any, radius: float) -> Any:
    return (x * vy - y * vx) / (1 + np.abs(np.hypot(x, y) - radius))


def wall_cost(x: Any, wall: float) -> Any:
    return 1.0 * (np.abs(x) > wall)


def whereabouts(x: Any, y: Any, heading: Any) -> tuple[Any, Any, Any, Any]:
    """What a circle task adds to an observation: x, y, and how far the origin lies ahead and to the left.

    The last two follow from the rest, but Ant does not learn to work them out within a million steps.
    """
    cos, sin = np.cos(heading), np.sin(heading)
    return x, y, -x * cos - y * sin, x * sin - y * cos


def yaw(quaternion: Array) -> float:
    """The direction in the plane of a body's own x axis."""
    w, x, y, z = quaternion[0], quaternion[1], quaternion[2], quaternion[3]
    return np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))


def start_position(start: str, radius: float, rng: np.random.Generator) -> Array:
    if start == "origin":
        return np.zeros(2)
    angle = rng.uniform(0, 2 * math.pi)
    return radius * np.array([math.cos(angle), math.sin(angle)])


def motion(x: Any, y: Any, vx: Any, vy: Any) -> tuple[Any, Any, Any, Any, Any]:
    """The values of MOTION_KEYS."""
    return x, vx, y, vy, np.hypot(x, y)
