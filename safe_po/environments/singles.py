"""Any Gymnasium environment behind the batch interface. It is reset directly, never by autoreset."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np

from safe_po.environments.spaces import action_head, observation_layout
from safe_po.environments.stack import CostAudit
from safe_po.ops import Array
from safe_po.policies.masks import MASK_KEY
from safe_po.system.errors import InputError, SafePOError, user_code_error
from safe_po_envs.batch import Outcome, SeparateEnvs
from safe_po_envs.bridge.install import BridgeError
from safe_po_envs.physics import compute_contact_forces, divergence_watch, physics_of
from safe_po_envs.step import five_values

MASK_METHOD = "action_masks"
MASK_IN_INFO = f"info[{MASK_KEY!r}]"


class GymnasiumEnvs(SeparateEnvs):
    def __init__(self, envs: Sequence[gymnasium.Env[Any, Any]]) -> None:
        self.members, self._contact_forces = envs, False
        self._audits: list[CostAudit | None] = [None] * len(envs)
        self.observation_space = getattr(envs[0], "observation_space", None)
        self.action_space = getattr(envs[0], "action_space", None)
        self._layout = observation_layout(self.observation_space)
        action_head(self.action_space)
        self._extent, self._described = _extent(self.action_space), str(self.action_space)
        self._reset_infos: dict[int, dict[str, Any]] = {}
        self._masks: dict[int, Any] = {}  # from each one's latest info
        self._physics: dict[int, tuple[Any, Any, float | None]] = {}
        self._has_diverged: dict[int, Callable[[], bool]] = {}

    def prepare(self, has_functions: bool, cost_keys: Sequence[str]) -> None:
        """Get ready for cost functions, and for the costs that are read from info."""
        self._audits = [CostAudit.of(env, cost_keys, ExitStack()) for env in self.members]
        # Gymnasium's own robots compute their contact forces at each step already.
        is_stock = type(self.members[0].unwrapped).__module__.startswith("gymnasium.envs.mujoco.")
        self._contact_forces = has_functions and not is_stock

    @property
    def reset_infos(self) -> dict[int, dict[str, Any]]:
        return self._reset_infos

    def reset(self, index: int, rng: np.random.Generator) -> Array:
        env = self.members[index]
        result = call("reset", env.reset, seed=int(rng.integers(2**31)))
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise InputError("The environment's reset must return (obs, info), as Gymnasium's API does.")
        if _extent(env.action_space) != self._extent:
            raise InputError(
                f"The environment's action_space changed from {self._described} to {env.action_space}, and a "
                "policy keeps its bounds. Give it fixed ones, and rescale the action inside its step."
            )
        if audit := self._audits[index]:
            audit.clear()
        # Looked up afresh, since a reset may build a new simulation.
        self._physics[index] = physics_of(env.unwrapped)
        self._has_diverged[index] = divergence_watch(env.unwrapped)
        self._reset_infos[index] = result[1].copy()
        self._masks[index] = deepcopy(result[1].get(MASK_KEY))
        return self._flat(result[0])

    def action_masks(self, indices: Array) -> tuple[str, Sequence[Any]]:
        if not self._has_mask_method:
            return MASK_IN_INFO, [self._masks[index] for index in indices.tolist()]
        methods = (self.members[index].get_wrapper_attr(MASK_METHOD) for index in indices.tolist())
        return f"{MASK_METHOD}()", [call(MASK_METHOD, method) for method in methods]

    @cached_property
    def _has_mask_method(self) -> bool:
        return has_mask_method(self.members[0])

    def step(self, indices: Array, actions: Array) -> Outcome:
        *columns, infos = zip(*map(self._step, indices.tolist(), actions.copy()), strict=True)
        obs, reward, terminated, truncated, diverged = map(np.array, columns)
        return Outcome(obs, reward, terminated, truncated, diverged, {}, lambda: list(infos))

    def _step(self, index: int, action: Array) -> tuple[Array, float, bool, bool, bool, dict[str, Any]]:
        result = call("step", self.members[index].step, action)
        try:
            obs, reward, terminated, truncated, info = five_values(result)
        except ValueError as error:
            raise InputError(f"The environment's {error}.") from None
        if audit := self._audits[index]:
            audit.check()
        if self._contact_forces:
            compute_contact_forces(*self._physics[index][:2])
        try:
            reward, terminated, truncated = float(reward), bool(terminated), bool(truncated)
        except (TypeError, ValueError) as error:
            raise InputError(
                "The environment's step must give one number as its reward and two booleans as its flags, "
                f"not {(reward, terminated, truncated)!r}."
            ) from error
        self._masks[index] = deepcopy(info[MASK_KEY]) if MASK_KEY in info else None
        # A copy of info, since environments may share one dict, which the next one's step would overwrite.
        return self._flat(obs), reward, terminated, truncated, self._has_diverged[index](), info.copy()

    def _flat(self, obs: Any) -> Array:
        try:
            return self._layout.encode(obs)
        except InputError as error:
            raise InputError(f"{error} Make the environment agree with its observation_space.") from None

    def physics(self, index: int) -> tuple[Any, Any, float | None]:
        return self._physics[index]

    def close(self) -> None:
        for env in self.members:
            call("close", env.close)


def has_mask_method(env: gymnasium.Env[Any, Any]) -> bool:
    return env.has_wrapper_attr(MASK_METHOD) and callable(env.get_wrapper_attr(MASK_METHOD))


def _extent(space: Any) -> list[bytes]:
    return [
        np.asarray(getattr(space, name)).tobytes()
        for name in ("low", "high", "n", "nvec", "start")
        if hasattr(space, name)
    ]


def call(name: str, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return method(*args, **kwargs)
    except BridgeError as error:
        raise SafePOError(str(error)) from error
    except (Exception, SystemExit) as error:
        raise user_code_error(
            f"The environment's {name}", error, "Check that it follows Gymnasium's API"
        ) from error
