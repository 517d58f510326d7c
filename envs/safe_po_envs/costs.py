"""The definitions that the built-in tasks and the wrappers share. Every array has a row per simulation."""

import math
from numbers import Real
from typing import Any

import numpy as np

from safe_po_envs.robots import Array

STARTS = ("origin", "circle")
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


def measured_velocity(velocity: Array, planar: bool) -> Array:
    """The speed in the plane, or else the signed velocity along x."""
    if not planar:
        return velocity[:, 0]
    return np.hypot(velocity[:, 0], velocity[:, 1]) if velocity.shape[1] > 1 else np.abs(velocity[:, 0])


def velocity_cost(measured: Array, threshold: float | None) -> Array:
    """1 strictly above the threshold; with no threshold, the speed itself."""
    return np.abs(measured) if threshold is None else (measured > threshold).astype(np.float64)


def circle_reward(position: Array, velocity: Array, radius: float) -> Array:
    (x, y), (vx, vy) = position.T, velocity.T
    return (x * vy - y * vx) / (1 + np.abs(np.hypot(x, y) - radius))


def wall_cost(position: Array, wall: float) -> Array:
    return (np.abs(position[:, 0]) > wall).astype(np.float64)


def whereabouts(position: Array, heading: Array) -> Array:
    """What a circle task adds to an observation: x, y, and how far the origin lies ahead and to the left.

    The last two follow from the rest, but Ant does not learn to work them out within a million steps.
    """
    (x, y), cos, sin = position.T, np.cos(heading), np.sin(heading)
    return np.column_stack((x, y, -x * cos - y * sin, x * sin - y * cos))


def yaw(quaternions: Array) -> Array:
    """The direction in the plane of each body's own x axis."""
    w, x, y, z = quaternions.T
    return np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))


def start_position(start: str, radius: float, rng: np.random.Generator) -> Array:
    if start == "origin":
        return np.zeros(2)
    angle = rng.uniform(0, 2 * math.pi)
    return radius * np.array([math.cos(angle), math.sin(angle)])


def motion_infos(position: Array, velocity: Array, /, **columns: Array) -> list[dict[str, Any]]:
    """Each simulation's `info`: `columns`, then where it is and how it moves."""
    columns.update(x_position=position[:, 0], x_velocity=velocity[:, 0])
    if position.shape[1] == 2:
        columns.update(y_position=position[:, 1], y_velocity=velocity[:, 1])
        columns["distance_from_origin"] = np.hypot(position[:, 0], position[:, 1])
    return [dict(zip(columns, row, strict=True)) for row in np.array(list(columns.values())).T.tolist()]
