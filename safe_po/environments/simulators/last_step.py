"""Recovering an episode's last step from a simulator that resets within that step."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from safe_po.environments.infos import FINAL_OBS, Infos, is_listed, per_env
from safe_po.environments.simulators.base import Ending, Simulator
from safe_po.ops import Array
from safe_po.policies.layout import Layout
from safe_po.system.errors import InputError
from safe_po_envs.batch import Outcome


class LastSteps:
    # It is given (indices, t, obs, actions, outcome) for the episodes in play that are about to be reset.
    before_reset: Callable[[Array, Array, Array, Array, Outcome], None] | None = None
    may_be_resets = False  # the simulator claims to reset a step later, but acts as if it had done so already

    def __init__(self, simulator: Simulator, layout: Layout) -> None:
        self._simulator, self._layout, self._count = simulator, layout, simulator.count
        self._hooked: dict[int, Array] = {}  # the last observations that a hook has read in this step
        self._is_missing = self._has_any = self._has_differed = False

    @property
    def are_observed(self) -> bool | None:
        """Whether the last observations so far were the episodes' own. None if no episode has ended."""
        if self._simulator.mode is not AutoresetMode.SAME_STEP:
            return not self.may_be_resets
        if not self._has_any:
            return None
        return not self._is_missing and (self._has_differed or self._simulator.members.exist)

    def require_observations(self, are_needed: bool) -> None:
        if are_needed and not self._simulator.needs_last_obs:  # what was missing so far was not asked for
            self._simulator.needs_last_obs, self._is_missing, self._has_any = True, False, False

    @contextmanager
    def expected(self, indices: Array, t: Array, obs: Array, actions: Array) -> Iterator[None]:
        """Listen at the simulator's hook while it takes a step with those environments in play."""

        def take(ending: Ending) -> None:
            reached = obs
            with suppress(InputError):  # a wrapper gives the observations another form, or there are none
                reached = self.flat(ending.obs, "hook")
                self._hooked |= {row: reached[row] for row in ending.rows.tolist()}
            if self.before_reset and len(rows := np.intersect1d(ending.rows, indices)):
                self.before_reset(
                    rows, t[rows], obs[rows], actions[rows], self._outcome(ending, rows, reached)
                )

        self._hooked, self._simulator.before_reset = {}, take
        try:
            yield
        finally:
            self._simulator.before_reset = None

    def observations(self, after: Array, ended: Array, info: Any, before: Array) -> Array:
        """What a step led to. Where an episode's last observation is lost, the one `before` stands in."""
        if self._simulator.mode is not AutoresetMode.SAME_STEP or not ended.any():
            return after
        rows, obs = np.flatnonzero(ended), after.copy()
        is_hooked = all(row in self._hooked for row in rows) and self._is_as_hooked(after)
        finals = (
            np.array([self._hooked[row] for row in rows.tolist()]) if is_hooked else self._given(info, rows)
        )
        self._has_any, self._is_missing = True, self._is_missing or finals is None
        self._has_differed |= finals is not None and not np.array_equal(finals, after[rows])
        is_own = finals is not None and (self._has_differed or self._simulator.members.exist)
        obs[rows] = finals if is_own else before[rows]
        return obs

    def flat(self, obs: Any, what: str, count: int | None = None) -> Array:
        """The observations of `count` environments, by default all, or with 0 of one."""
        batch = (self._count,) if count is None else (count,) if count else ()
        try:
            return self._layout.encode(self._simulator.policy_part(obs), batch)
        except InputError as error:
            raise InputError(
                f"The simulator's {what} does not fit its num_envs of {self._count} and its observation "
                f"space. {error} Give one observation for each environment."
            ) from None

    def _is_as_hooked(self, after: Array) -> bool:
        """Whether the wrappers have left this step's observations as the hook would have read them."""
        with suppress(InputError):
            return np.array_equal(self.flat(self._simulator.unwrapped_obs(), "hook"), after)
        return False

    def _given(self, info: Any, rows: Array) -> Array | None:
        if isinstance(info, Mapping):
            given = next((info[key] for key in FINAL_OBS if key in info), None)
            if given is not None and not is_listed(given):
                # Some give every environment a row, and some only those that ended.
                (length,) = self._layout.batch_shape(self._simulator.policy_part(given)) or (0,)
                flat = self.flat(given, "final observation", len(rows) if length == len(rows) else None)
                return flat if length == len(rows) else flat[rows]
            if given is not None and len(given) != self._count:
                self.flat(given, "final observation")
            finals = [None if given is None else given[row] for row in rows]
        else:
            finals = [next((info[row][key] for key in FINAL_OBS if key in info[row]), None) for row in rows]
        if any(final is None for final in finals):
            return None
        return np.array([self.flat(final, "final observation", 0) for final in finals])

    def _outcome(self, ending: Ending, rows: Array, obs: Array) -> Outcome:
        """What the hook cannot know is 0 here. A cost that reads it is caught once the step is over."""
        reward, terminated, truncated = (
            np.zeros(len(rows)) if each is None else per_env("buffers", each, self._count)[rows]
            for each in (ending.reward, ending.terminated, ending.truncated)
        )
        infos = Infos(ending.info, self._count, rows, np.zeros(self._count, bool))
        return Outcome(obs[rows], reward, terminated > 0, truncated > 0, rows < 0, infos, infos.dicts)
