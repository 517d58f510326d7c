"""The adapters for Gymnasium's vectors, EnvPool and Stable-Baselines3."""

import warnings
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from safe_po.environments import stack
from safe_po.environments.infos import host, is_listed, per_env
from safe_po.environments.simulators.base import Result, Simulator, layer_from, values_of
from safe_po.environments.simulators.reset_hook import hook_resets
from safe_po.environments.singles import MASK_METHOD, call
from safe_po.ops import Array
from safe_po.system.errors import InputError


class GymnasiumVector(Simulator):
    """It resets as its autoreset mode says. Under SAME_STEP, info holds `final_obs` and `final_info`.

    Its spaces mean what they say, and the policy sees the whole observation.
    """

    kind = "a Gymnasium vector"

    def __init__(self, env: VectorEnv[Any, Any, Any], undo: ExitStack) -> None:
        super().__init__(env, undo)
        self.observation_space = getattr(env, "single_observation_space", None)
        self.action_space = getattr(env, "single_action_space", None)
        base: Any = env.unwrapped
        self._is_stock = isinstance(base, SyncVectorEnv | AsyncVectorEnv)
        # Before Gymnasium 1.4, the stock ones wrote their mode into metadata that others share.
        mode = base.autoreset_mode if self._is_stock else env.metadata.get("autoreset_mode")
        try:
            self.mode = AutoresetMode(mode)
        except ValueError:
            raise InputError(
                "The vector environment's autoreset mode is unknown: metadata['autoreset_mode'] is "
                f"{mode!r}. Set that to one of gymnasium.vector.{', '.join(map(str, AutoresetMode))}."
            ) from None
        if self._is_stock:
            stack.patch(self.undo, base, "_add_info", self._add_info)
        if type(env) is SyncVectorEnv and self.mode is AutoresetMode.SAME_STEP:
            self.mode = AutoresetMode.DISABLED  # so that a cost can read a member before its reset
            stack.patch(self.undo, env, "autoreset_mode", self.mode)
        if isinstance(base, AsyncVectorEnv):
            # Without shared memory, its workers keep a pending autoreset through a reset. A step uses it up.
            self.needs_trial_step = self.mode is AutoresetMode.NEXT_STEP and not base.shared_memory
        self._last_obs: Any = None
        hook_resets(self)

    @classmethod
    def suits(cls, layers: list[Any]) -> bool:
        return isinstance(layers[0], VectorEnv)

    def reset(self, seed: int) -> Any:
        return self._note_device(self._reset(seed=seed))

    def reset_some(self, mask: Array) -> Any:
        before = None if self._is_stock else [host(each)[~mask] for each in _leaves(self._last_obs)]
        obs = self._reset(options={"reset_mask": mask.copy()})
        for old, new in zip(before or (), _leaves(obs), strict=False):
            if not np.array_equal(old, host(new)[~mask], equal_nan=True):
                raise InputError(
                    "With autoreset disabled, the simulator's reset must obey options['reset_mask'], but it "
                    "changed other environments' observations too. Reset only those that the mask names."
                )
        return obs

    def step(self, actions: Array) -> Result:
        result = call("step", self.env.step, self._sent(actions))
        if isinstance(result, tuple) and len(result) == 6 and isinstance(result[5], Mapping):
            result = *result[:2], *result[3:5], {**result[5], "cost": result[2]}
        self._last_obs = values_of(result, (5,), "(obs, rewards, terminated, truncated, info)")[0]
        return result

    def _reset(self, **arguments: Any) -> Any:
        result = call("reset", self.env.reset, **arguments)
        self._last_obs, self.reset_info = values_of(result, (2,), "(obs, info)", "reset")
        return self._last_obs

    def _add_info(self, infos: dict[str, Any], info: dict[str, Any], number: int) -> dict[str, Any]:
        """Gymnasium gives a key's array the type of its first value, so a cost of 0 would round 0.5 to 0."""
        for key, value in info.items():
            if isinstance(array := infos.get(key), np.ndarray) and array.dtype.kind in "biu":
                with suppress(TypeError, ValueError):
                    infos[key] = array.astype(np.result_type(array, np.asarray(value)), copy=False)
        return type(base := self.env.unwrapped)._add_info(base, infos, info, number)


class EnvPool(GymnasiumVector):
    """A Gymnasium vector that resets in the step after an episode's last. It is seeded only when made."""

    kind = "an EnvPool"

    @classmethod
    def suits(cls, layers: list[Any]) -> bool:
        return super().suits(layers) and layer_from(layers, "envpool") is not None

    def reset(self, seed: int) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "EnvPool seeds")  # the check tells of that once
            return super().reset(seed)


class StableBaselines(Simulator):
    """It resets within an episode's last step. That step's info is its own, with `terminal_observation`.

    Its spaces mean what they say, and the policy sees the whole observation.
    """

    kind = "a Stable-Baselines3 VecEnv"

    def __init__(self, env: Any, undo: ExitStack) -> None:
        super().__init__(env, undo)
        self.observation_space, self.action_space = env.observation_space, env.action_space
        base = self.layers[-1]
        with suppress(Exception):  # a VecEnv need not answer for its members
            if not self.members.exist and base.has_attr(MASK_METHOD):
                self.members.mask_method = lambda: base.env_method(MASK_METHOD)  # type: ignore[assignment]

    @classmethod
    def suits(cls, layers: list[Any]) -> bool:
        return hasattr(layers[0], "step_async") and hasattr(layers[0], "step_wait")

    def reset(self, seed: int) -> Any:
        with suppress(NotImplementedError):
            self.env.seed(seed)
        obs = call("reset", self.env.reset)
        self.reset_info = list(getattr(self.layers[-1], "reset_infos", ())) or None
        return obs

    def next_info(self, info: Any, ended: Array) -> Any:
        resets = getattr(self.layers[-1], "reset_infos", None) or info
        return [first if is_new else last for first, last, is_new in zip(resets, info, ended, strict=True)]

    def step(self, actions: Array) -> Result:
        obs, rewards, done, infos = values_of(
            call("step", self.env.step, actions), (4,), "(obs, rewards, dones, infos)"
        )
        done = per_env("dones", done, self.count) > 0
        is_cut = np.zeros(self.count, bool)
        if is_listed(infos) and len(infos) == self.count:
            is_cut[done] = [infos[row].get("TimeLimit.truncated", False) for row in np.flatnonzero(done)]
        return obs, rewards, done & ~is_cut, is_cut, infos


def _leaves(obs: Any) -> list[Any]:
    if isinstance(obs, Mapping | tuple):
        return [
            leaf for part in (obs.values() if isinstance(obs, Mapping) else obs) for leaf in _leaves(part)
        ]
    return [obs]
