"""Values of `info` that the critics see, and the policy does not.

A step is valued with the info that came with its observation. The info that follows it depends on its
action, and would take that action's own effect out of its advantage.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from safe_po.ops import Array
from safe_po.policies.layout import as_array
from safe_po.system.errors import InputError
from safe_po_envs.batch import Outcome


def numbers_in(value: Any) -> Array:
    """Flat, and empty if it holds anything else."""
    try:
        return as_array(value, "info").ravel()
    except InputError:
        return np.zeros(0)


class CriticInfo:
    def __init__(self, sizes: Mapping[str, int], numbers: Sequence[int]) -> None:
        """`numbers` names the environments in messages."""
        self._sizes, self._numbers = sizes, numbers
        self.latest = np.full((len(numbers), sum(sizes.values())), math.nan)  # NaN where a reset gave none

    def begin(self, indices: Array, reset_infos: Mapping[int, Mapping[str, Any]]) -> None:
        self.latest[indices] = math.nan
        for index in reset_infos.keys() & indices.tolist():
            info, where = reset_infos[index], f"at the reset of environment {self._numbers[index]}"
            self.latest[index] = np.concatenate(
                [
                    self._read(info, key, where) if key in info else [math.nan] * size
                    for key, size in self._sizes.items()
                ]
            )

    def measure(self, active: Array, t: Array, outcome: Outcome) -> Array:
        """What was known before each of these steps, of which an environment's are in order."""
        after = self.read(active, t, outcome)
        before, follows = self.latest[active], np.flatnonzero(active[1:] == active[:-1])
        before[follows + 1], self.latest[active] = after[follows], after
        return before

    def read(self, active: Array, t: Array, outcome: Outcome) -> Array:
        return np.hstack([self._column(key, active, t, outcome) for key in self._sizes])

    def _column(self, key: str, active: Array, t: Array, outcome: Outcome) -> Array:
        shape, values = (len(active), self._sizes[key]), numbers_in(outcome.columns.get(key))
        if values.size == math.prod(shape) and np.isfinite(values).all():
            return values.reshape(shape)
        values, infos = np.zeros(shape), outcome.infos()
        for row in np.flatnonzero(~outcome.diverged):
            values[row] = self._read(
                infos[row], key, f"at step {t[row]} of environment {self._numbers[active[row]]}"
            )
        return values

    def _read(self, info: Mapping[str, Any], key: str, where: str) -> Array:
        if key not in info:
            raise InputError(f"--critic-info {key} is missing from info {where}. Put it there at every step.")
        if len(values := numbers_in(info[key])) != self._sizes[key] or not np.isfinite(values).all():
            raise InputError(
                f"--critic-info {key} is {info[key]!s:.80} {where}. Make it hold {self._sizes[key]} finite "
                f"number{'s' * (self._sizes[key] > 1)} at every step."
            )
        return values
