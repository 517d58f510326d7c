"""The interface through which any environment is stepped, a batch of them at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import Space

from safe_po_envs.robots import Array


class Outcome(NamedTuple):
    """One step of some environments, a row for each."""

    obs: Array  # flat
    reward: Array
    # Lists, since for a few environments they are much quicker to test than arrays.
    terminated: list[bool]
    truncated: list[bool]
    diverged: list[bool]  # where set, the rest of the row means nothing
    costs: Mapping[str, Array]  # those of info's costs that can be had without building the dicts
    infos: Callable[[], list[dict[str, Any]]]


class Envs(Protocol):
    """None resets itself. The caller enforces `horizon`, and gives indices in rising order."""

    horizon: int | None

    @property
    def observation_space(self) -> Space[Any]: ...

    @property
    def action_space(self) -> Space[Any]: ...

    def reset(self, index: int, rng: np.random.Generator) -> Array: ...

    def step(self, indices: Sequence[int], actions: Array) -> Outcome: ...

    def physics(self, index: int) -> tuple[Any, Any, float | None]:
        """One environment's MjModel, MjData and control period, or None for each."""

    def close(self) -> None: ...


class TaskEnvs(Envs, Protocol):
    """A built-in task's environments, whose state can also be set from outside."""

    def set_state(self, index: int, qpos: Array, qvel: Array) -> None: ...

    def refresh(self, index: int) -> Array:
        """Take up a state that was set from outside, and return its observation."""
