"""Any Gymnasium environment behind the batch interface. It is reset directly, never by autoreset."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.spaces import Box

from safe_po.errors import InputError, user_code_error
from safe_po.ops import Array
from safe_po_envs.batch import Outcome
from safe_po_envs.physics import instability_counts

MAX_SPACE_SIZE = 10_000


class GymnasiumCopies:
    def __init__(self, envs: Sequence[gymnasium.Env[Any, Any]], contact_forces: bool) -> None:
        self._envs, self._contact_forces = envs, contact_forces
        self.observation_space = _box(envs[0], "observation_space")
        self.action_space = _box(envs[0], "action_space")
        if self.action_space.dtype is None or self.action_space.dtype.kind != "f":
            raise InputError(
                f"Actions must be floats, not {self.action_space.dtype}. Change the action space."
            )
        self.horizon = envs[0].spec.max_episode_steps if envs[0].spec else None
        self._physics: dict[int, tuple[Any, Any, float | None]] = {}
        self._instabilities: dict[int, Array] = {}

    def reset(self, copy: int, rng: np.random.Generator) -> Array:
        result = _call("reset", self._envs[copy].reset, seed=int(rng.integers(2**31)))
        if not (isinstance(result, tuple) and len(result) == 2):
            raise InputError("The environment's reset must return (obs, info), as Gymnasium's API does.")
        # Looked up afresh, since a reset may build a new simulation.
        _, data, _ = self._physics[copy] = _physics(self._envs[copy].unwrapped)
        self._instabilities[copy] = np.zeros(0) if data is None else instability_counts(data)
        self._instabilities[copy][:] = 0
        return self._flat(result[0])

    def step(self, copies: Sequence[int], actions: Array) -> Outcome:
        rows = [self._step(copy, action) for copy, action in zip(copies, actions, strict=True)]
        obs, reward, terminated, truncated, diverged, infos = map(list, zip(*rows, strict=True))
        return Outcome(np.array(obs), np.array(reward), terminated, truncated, diverged, None, lambda: infos)

    def _step(self, copy: int, action: Array) -> tuple[Array, float, bool, bool, bool, dict[str, Any]]:
        result = _call("step", self._envs[copy].step, action.copy())
        if not (isinstance(result, tuple) and len(result) == 5 and isinstance(result[4], dict)):
            raise InputError(
                "The environment's step must return (obs, reward, terminated, truncated, info), "
                'with any cost in info["cost"].'
            )
        model, data, _ = self._physics[copy]
        if self._contact_forces and isinstance(model, mujoco.MjModel):
            mujoco.mj_rnePostConstraint(model, data)
        obs, reward, terminated, truncated, info = result
        try:
            reward, terminated, truncated = float(reward), bool(terminated), bool(truncated)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The environment's step must give one number and two booleans, not {result[1:4]!r}."
            ) from error
        return self._flat(obs), reward, terminated, truncated, any(self._instabilities[copy].tolist()), info

    def _flat(self, obs: Any) -> Array:
        if np.shape(obs) != self.observation_space.shape:
            raise InputError(
                f"The environment gave an observation of shape {np.shape(obs)}, but its observation_space "
                f"says {self.observation_space.shape}. Make them agree."
            )
        return np.array(obs, dtype=np.float64).ravel()

    def physics(self, copy: int) -> tuple[Any, Any, float | None]:
        return self._physics[copy]

    def close(self) -> None:
        for env in self._envs:
            _call("close", env.close)


def _call(name: str, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return method(*args, **kwargs)
    except (Exception, SystemExit) as error:
        raise user_code_error(
            f"The environment's {name}", error, "Check that it follows Gymnasium's API"
        ) from error


def _box(env: gymnasium.Env[Any, Any], attribute: str) -> Box:
    space = getattr(env, attribute, None)
    if not isinstance(space, Box):
        raise InputError(
            f"The environment's {attribute} is {space}. Only a Box is supported: wrap it into one."
        )
    if not 0 < math.prod(space.shape) <= MAX_SPACE_SIZE:
        raise InputError(f"The environment's {attribute} must hold 1 to {MAX_SPACE_SIZE:,} values: {space}.")
    return space


def _physics(env: Any) -> tuple[Any, Any, float | None]:
    if isinstance(getattr(env, "data", None), mujoco.MjData):
        return getattr(env, "model", None), env.data, getattr(env, "dt", None)
    return None, None, None
