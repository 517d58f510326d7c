"""The adapter for mjlab, bare or behind its wrapper for rsl_rl."""

import io
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from safe_po.environments import doubts, stack
from safe_po.environments.simulators import isaac_lab
from safe_po.environments.simulators.base import Result, layer_from
from safe_po.environments.simulators.rsl_rl import SwitchableRslRl, without_clip
from safe_po.environments.singles import call
from safe_po.ops import Array


class Mjlab(SwitchableRslRl):
    """Its switch `auto_reset` is turned off, so a step shows an episode's last state and safe_po resets.

    Its spaces are its own classes, and its wrapper's bounds are a clip. The policy sees the group `actor`.
    """

    kind = "an mjlab task"

    @classmethod
    def suits(cls, layers: list[Any]) -> bool:
        return layer_from(layers[-1:], "mjlab") is not None

    def reset(self, seed: int) -> Any:
        with redirect_stdout(io.StringIO()):  # it prints each seed
            return super().reset(seed)

    def reset_some(self, mask: Array) -> Any:
        obs, self.reset_info = call("reset", self._core.reset, env_ids=self._sent(np.flatnonzero(mask)))
        return obs

    def step(self, actions: Array) -> Result:
        result = super().step(actions)
        if self._core.sim.data.overflow.any():
            self.doubts["overflow"] = doubts.OVERFLOWED
        return result

    def _connect(self) -> None:
        self._core = self.layers[-1]
        stack.patch(self.undo, self._core.cfg, "auto_reset", True)
        isaac_lab.connect(self)

    def _switch_resets_off(self) -> None:
        self._core.cfg.auto_reset = False

    def _action_space(self) -> Any:
        own = self._core.single_action_space
        low, high = (np.broadcast_to(each, own.shape).astype(np.float32) for each in (own.low, own.high))
        return without_clip(self, Box(low, high))
