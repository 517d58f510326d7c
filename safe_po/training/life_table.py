"""The mean episode's return, costs and length, while episodes run on across updates.

Those that have ended were played by older policies, and the short ones end first. So, as in a period life
table, each step number t keeps its latest signals and its latest share of endings. An episode's expected
total is then the sum over t of the chance to reach t, times the signal there.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from safe_po.ops import Array
from safe_po.rollout.segments import Segments

_FEWEST_KEPT = 16
_STATE = ("counts", "endings", "sums")


class LifeTable:
    def __init__(self, discounts: Sequence[float], horizon: int) -> None:
        """`discounts` are the costs'. Episodes are taken to end by `horizon`, until one is seen to go on."""
        self._discounts = np.array([1.0, *discounts])
        self._counts, self._endings = np.zeros((2, horizon))  # steps kept at each t, and those that ended
        self._sums = np.zeros((horizon, len(self._discounts)))
        self.reached: Array = np.ones(horizon)  # each t's chance
        self.totals = np.zeros(len(self._discounts))  # the return, and then each cost

    @property
    def length(self) -> float:
        return float(self.reached.sum())

    @property
    def is_never_negative(self) -> Array:
        return self._sums.min(axis=0) >= 0

    def add(self, played: Segments) -> None:
        t, signals = played.t, played.signals
        if (more := t.max() + 1 - len(self._counts)) > 0:
            self._counts, self._endings = (np.pad(each, (0, more)) for each in (self._counts, self._endings))
            self._sums = np.pad(self._sums, ((0, more), (0, 0)))
        size = len(self._counts)
        counts = np.bincount(t, minlength=size)
        # New steps push out old ones, once a t has as many as a batch of whole episodes would give it.
        room = np.maximum(max(len(t) / self.length, _FEWEST_KEPT) - counts, 0)
        kept = np.where(counts > 0, np.minimum(room / np.maximum(self._counts, 1), 1), 1)
        last_t = (played.first_t + played.lengths - 1)[played.ended]
        self._counts = kept * self._counts + counts
        self._endings = kept * self._endings + np.bincount(last_t, minlength=size)
        sums = np.column_stack([np.bincount(t, column, size) for column in signals.T])
        self._sums = kept[:, None] * self._sums + sums

        # A t that no episode has reached yet is taken to be like this batch.
        is_seen = self._counts > 0
        seen = np.where(is_seen, self._counts, 1)
        hazards = np.where(is_seen, self._endings / seen, len(last_t) / len(t))
        means = np.where(is_seen[:, None], self._sums / seen[:, None], signals.mean(axis=0))
        self.reached = np.cumprod(np.r_[1, 1 - hazards[:-1]])
        self.totals = self.reached @ (self._discounts ** np.arange(size)[:, None] * means)

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, f"_{name}") for name in _STATE} | {"reached": self.reached}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name in _STATE:
            setattr(self, f"_{name}", state[name])
        self.reached = state["reached"]
