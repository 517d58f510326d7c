"""Counting each environment's steps, to see that it really resets and that its episodes are whole."""

import numpy as np

from safe_po.environments.simulators.base import Simulator
from safe_po.ops import Array
from safe_po.system.errors import InputError

_IN_A_ROW = 3  # episodes of one step


class EpisodeClock:
    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self._limit, count = simulator, simulator.time_limit(), simulator.count
        self.t = np.zeros(count, int)  # the steps of each one's present episode
        self.finished = np.zeros(count, int)  # its episodes since all were reset
        self._first_lengths, self._stuck = np.zeros((2, count), int)
        self._longest_cut = 0
        self._cuts_first_early = self._cuts_later_early = False

    @property
    def shortens_first_episodes(self) -> bool:
        """Whether it seems to set its clocks forward when all are reset, without showing them."""
        return self._cuts_first_early and not self._cuts_later_early and not self._simulator.members.exist

    def restart(self) -> Array:
        """Note that all were reset, and return which have a whole episode before them."""
        self.finished[:] = self._stuck[:] = 0
        whole = self.begin(np.ones(len(self.t), bool))
        return whole & (self._simulator.clock() is not None or not self.shortens_first_episodes)

    def begin(self, reset: Array) -> Array:
        """Note that some were reset, and return which of those have a whole episode before them."""
        if not reset.any():
            return reset.copy()
        self.t = np.where(reset, 0, self.t)
        # Some tasks set their clocks forward, to spread their resets. Some take a step as they reset.
        elapsed = self._simulator.clock()
        return reset.copy() if elapsed is None else reset & (elapsed <= min(elapsed.min(), 1))

    def tick(self, terminated: Array, truncated: Array) -> None:
        self.t = t = self.t + 1
        if (ended := terminated | truncated).any():
            is_first = self.finished == 0
            self._first_lengths[ended & is_first] = t[ended & is_first]
            self._stuck[ended] = np.where(t == 1, self._stuck + 1, 0)[ended]
            self.finished += ended
            self._note_cuts(truncated & ~terminated, is_first)
        if not self._simulator.members.exist:  # a vector is known to reset its members
            self._require_resets(bool(ended.any()))

    def _note_cuts(self, is_cut: Array, is_first: Array) -> None:
        first = self.t[is_cut & is_first]
        earlier, self._longest_cut = self._longest_cut, self.t[is_cut].max(initial=self._longest_cut)
        usual = max(self._longest_cut, (self._limit or 0) - 1)
        self._cuts_first_early |= bool((first < usual).any() or 0 < earlier < self._longest_cut)
        self._cuts_later_early |= bool((self.t[is_cut & ~is_first] < usual).any())

    def _require_resets(self, has_any_ended: bool) -> None:
        """A flag that stays set, or an episode that goes on far past the last one's limit, shows no reset."""
        has_ended = self.finished > 0
        if has_any_ended:
            after_longer = has_ended & (self._first_lengths > _IN_A_ROW)
            is_stuck = after_longer.any() and (self._stuck[after_longer] >= _IN_A_ROW).all()
            # By chance, a few of many short episodes may end at once, but not in half the environments.
            if not (
                is_stuck and after_longer.sum() >= len(self.t) / 2 and self._stuck[after_longer].sum() >= 12
            ):
                return
        else:
            is_steady = len(self.t) > 1 and self.finished.max() == 1 and np.ptp(self._first_lengths) == 0
            longest = self._limit or (self._longest_cut if is_steady and has_ended.all() else 0)
            if not (longest and has_ended.any() and self.t[has_ended].max() > 2 * longest + 2):
                return
        raise InputError(
            "The simulator does not reset an environment whose episode has ended. Make its step do that, or "
            "make it a gymnasium.vector.VectorEnv with the autoreset mode DISABLED, whose reset obeys "
            "options['reset_mask']."
        )
