"""One step of one environment: as it is returned, and as a cost function sees it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(slots=True, kw_only=True)
class Step:
    """What a cost function is given: one step of one environment, before any reset."""

    obs: Any
    action: Any
    prev_action: Any
    reward: float
    next_obs: Any
    terminated: bool
    truncated: bool
    info: dict[str, Any]
    t: int
    state: dict[str, Any]
    model: Any
    data: Any
    dt: float | None


class PhysicsWanted(BaseException):
    """No Exception, so that no cost function catches it."""


class PastStep(Step):
    """One that the simulation has already left behind, so that it cannot show its physics."""

    __slots__ = ()

    def _refuse(self) -> Any:
        raise PhysicsWanted

    model, data = (
        property(_refuse, vars(Step)["model"].__set__),
        property(_refuse, vars(Step)["data"].__set__),
    )


def as_number(value: Any) -> float:
    """NaN for anything but a single real number."""
    if type(value) is float:
        return value
    if isinstance(value, str | bytes) or getattr(value, "ndim", 0) > 0:
        return math.nan
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def describe(value: Any) -> str:
    """What was given in place of a finite number."""
    if getattr(value, "shape", ()):
        return f"an array of shape {tuple(value.shape)}"
    return "NaN" if isinstance(value, float | np.floating) and math.isnan(value) else repr(value)


def five_values(result: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
    """What `step` returned, with the cost of Safety-Gymnasium's six values moved into `info`."""
    if not (isinstance(result, tuple) and len(result) in (5, 6) and isinstance(result[-1], dict)):
        raise ValueError(
            "step must return (obs, reward, terminated, truncated, info), with any cost in "
            'info["cost"], or (obs, reward, cost, terminated, truncated, info)'
        )
    if len(result) == 5:
        return result
    obs, reward, cost, terminated, truncated, info = result
    # Any other order would read a flag as the cost.
    if not (isinstance(terminated, bool | np.bool_) and isinstance(truncated, bool | np.bool_)):
        raise ValueError(
            "step gives six values, which must be (obs, reward, cost, terminated, truncated, info) with "
            f"both flags as bool, but the fourth and fifth are {terminated!r} and {truncated!r}"
        )
    return obs, reward, terminated, truncated, info | {"cost": cost}
