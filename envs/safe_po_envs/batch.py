"""The interface through which any environment is stepped, several copies at a time."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium.spaces import Box

from safe_po_envs.robots import Array


class Outcome(NamedTuple):
    """One step of some copies, a row for each."""

    obs: Array  # flat
    reward: Array
    # Lists, since for a few copies they are much quicker to test than arrays.
    terminated: list[bool]
    truncated: list[bool]
    diverged: list[bool]  # where set, the rest of the row means nothing
    cost: Array | None  # info["cost"], where it can be had without building the dicts
    infos: Callable[[], list[dict[str, Any]]]


class Copies(Protocol):
    """Copies never reset themselves. The caller enforces `horizon`, and names copies in rising order."""

    observation_space: Box
    action_space: Box
    horizon: int | None

    def reset(self, copy: int, rng: np.random.Generator) -> Array: ...

    def step(self, copies: Sequence[int], actions: Array) -> Outcome: ...

    def physics(self, copy: int) -> tuple[Any, Any, float | None]:
        """The copy's MjModel, MjData and control period, or None for each."""

    def close(self) -> None: ...
