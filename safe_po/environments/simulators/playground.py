"""The adapter for MuJoCo Playground's RSLRLBraxWrapper."""

import sys
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from safe_po.environments import stack
from safe_po.environments.simulators.base import Result, layer_from
from safe_po.environments.simulators.rsl_rl import SwitchableRslRl
from safe_po.ops import Array
from safe_po.system.errors import InputError


class Playground(SwitchableRslRl):
    """Left alone, it returns each environment to one cached start, and resets from one fixed key.

    So each reset gets a new key, and steps go around its automatic reset. Its info gains the state's
    `metrics` and `info`, which the wrapper drops. It clips actions to ±1. The policy sees the group `state`.
    """

    kind = "a MuJoCo Playground task"

    @classmethod
    def suits(cls, layers: list[Any]) -> bool:
        return hasattr(layer_from(layers, "mujoco_playground"), "key_reset")

    def reset(self, seed: int) -> Any:
        self._key = self._jax.random.PRNGKey(seed)
        self._core.key_reset = self._fresh_keys()
        return super().reset(seed)

    def reset_some(self, mask: Array) -> Any:
        state = self._core.env_state = self._reset_where(mask, self._fresh_keys(), self._core.env_state)
        return state.obs if isinstance(state.obs, dict) else {"state": state.obs}

    def step(self, actions: Array) -> Result:
        *result, extras = super().step(actions)
        state = self._core.env_state
        own = {key: each for key, each in (state.info | state.metrics).items() if self._is_per_env(each)}
        return *result, own | dict(extras)  # type: ignore[return-value]

    def _connect(self) -> None:
        self._core, self._jax = layer_from(self.layers, "mujoco_playground"), sys.modules["jax"]
        stack.patch(self.undo, self._core, "key_reset", self._core.key_reset)
        if self._core.env.action_repeat != 1:
            raise InputError(
                "Playground's action_repeat shows only the last of its steps, so the others' costs would be "
                "lost. Make the wrapper with action_repeat=1, and give --action-repeat."
            )

    def _switch_resets_off(self) -> None:
        jax, core = self._jax, self._core

        def reset_where(mask: Any, keys: Any, state: Any) -> Any:
            def merged(new: Any, old: Any) -> Any:
                is_per_env = new.shape[:1] == mask.shape
                return (
                    jax.numpy.where(mask.reshape(-1, *[1] * (new.ndim - 1)), new, old) if is_per_env else old
                )

            return jax.tree.map(merged, core.env.reset(keys), state)

        self._reset_where = jax.jit(reset_where)
        stack.patch(self.undo, core, "step_fn", jax.jit(core.env.env.step))

    def _action_space(self) -> Any:
        return Box(-1, 1, (self._core.num_actions,), np.float32)

    def _fresh_keys(self) -> Any:
        self._key, key = self._jax.random.split(self._key)
        return self._jax.random.split(key, self.count)

    def _is_per_env(self, value: Any) -> bool:
        return getattr(value, "shape", ()) == (self.count,) and isinstance(value.dtype, np.dtype)
