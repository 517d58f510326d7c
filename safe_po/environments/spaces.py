"""Gymnasium's spaces in the policy's terms."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from safe_po.ops import Array
from safe_po.policies.heads import Continuous, Discrete, Head
from safe_po.policies.layout import Choices, Group, Layout, Numbers
from safe_po.system.errors import InputError

MAX_SPACE_SIZE = 10_000

_CHOICES = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


def observation_layout(space: Any) -> Layout:
    layout = _layout(space)
    _require_size("observation_space", layout)
    return layout


def action_head(space: Any) -> Head:
    head: Head
    if isinstance(space, _CHOICES):
        head = Discrete(_choices(space))
    elif not isinstance(space, spaces.Box):
        raise InputError(
            f"The environment's action_space is {space}. Make it one Box, Discrete or MultiDiscrete, "
            "for example with gymnasium.wrappers.TransformAction."
        )
    elif space.low.dtype.kind != "f":
        raise InputError(
            f"A Box of actions must hold floats, not {space.dtype}. Use Discrete or MultiDiscrete."
        )
    else:
        head = Continuous(space.low, space.high)
    _require_size("action_space", head.layout)
    return head


def observation_ranges(space: Any) -> Array:
    """The lowest and the highest value of each flat feature, [2, features]."""
    if isinstance(space, spaces.Box):
        return np.array([space.low.ravel(), space.high.ravel()], dtype=np.float64)
    if isinstance(space, _CHOICES):
        return np.repeat([[0.0], [1.0]], _choices(space).size, axis=1)
    return np.concatenate([observation_ranges(part) for part in _parts(space).values()], axis=1)


def _layout(space: Any) -> Layout:
    if isinstance(space, spaces.Box):
        return Numbers(shape=space.shape, dtype=space.low.dtype.name)
    if isinstance(space, _CHOICES):
        return _choices(space)
    if not (isinstance(space, spaces.Dict | spaces.Tuple) and len(space)):
        raise InputError(
            f"The environment's observation_space has {space}. Build it from Box, Discrete, MultiDiscrete, "
            "MultiBinary, Dict and Tuple, for example with gymnasium.wrappers.TransformObservation."
        )
    parts = _parts(space)
    if not all(isinstance(key, str | int) for key in parts):
        raise InputError(f"The observation_space has the keys {list(parts)}. Use text or whole numbers.")
    keys = tuple(parts) if isinstance(space, spaces.Dict) else None
    return Group(keys=keys, parts=tuple(map(_layout, parts.values())))


def _parts(space: Any) -> dict[Any, Any]:
    if isinstance(space, spaces.Dict):
        return {key: space[key] for key in sorted(space.spaces, key=str)}
    return dict(enumerate(space.spaces))


def _choices(space: Any) -> Choices:
    if isinstance(space, spaces.MultiBinary):
        counts, starts = [2] * math.prod(space.shape), [0] * math.prod(space.shape)
    else:
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        starts = np.ravel(space.start).tolist()
    return Choices(shape=space.shape, dtype=space.dtype.name, counts=tuple(counts), starts=tuple(starts))


def _require_size(name: str, layout: Layout) -> None:
    if not 0 < layout.size <= MAX_SPACE_SIZE:
        raise InputError(
            f"The environment's {name} holds {layout.size:,} values, with one for each option of a choice. "
            f"Make that 1 to {MAX_SPACE_SIZE:,}."
        )
