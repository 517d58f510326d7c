"""Measuring each episode's metrics from `info`."""

import math
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from safe_po.ops import Array
from safe_po.settings.environment import split_metric
from safe_po.system.errors import InputError, SafePOWarning, suggest
from safe_po_envs.batch import Outcome
from safe_po_envs.step import as_number, describe

_REDUCERS: dict[str, Callable[[float, float], float]] = {
    "last": lambda _, latest: latest,
    "sum": operator.add,
    "max": max,
}


class MetricMeter:
    def __init__(self, names: Sequence[str], numbers: Sequence[int]) -> None:
        """`numbers` names the environments in messages."""
        self._metrics = [(_REDUCERS[reduction], key) for reduction, key in map(split_metric, names)]
        self.names, self._numbers = names, numbers
        self._so_far: list[dict[int, float]] = [{} for _ in numbers]

    def measure(self, active: Array, t: Array, outcome: Outcome) -> None:
        if not self.names:
            return
        rows = active.tolist(), t.tolist(), outcome.infos(), outcome.diverged.tolist()
        for index, time, info, diverged in zip(*rows, strict=True):
            so_far = dict(self._so_far[index]) if time else {}  # a copy, so that a refusal changes nothing
            for column, (reduce, key) in enumerate(self._metrics):
                if key in info and not diverged:
                    value = self._number(info[key], key, time, index)
                    so_far[column] = reduce(so_far[column], value) if column in so_far else value
            self._so_far[index] = so_far

    def finish(self, indices: Array) -> Array:
        """The metrics of the episodes that have just ended; NaN for one that an episode never reported."""
        values = self.blank(len(indices))
        for row, index in enumerate(indices.tolist() if self.names else ()):
            for column, value in self._so_far[index].items():
                values[row, column] = value
        return values

    def blank(self, episodes: int) -> Array:
        return np.full((episodes, len(self.names)), math.nan)

    def _number(self, value: Any, key: str, time: int, index: int) -> float:
        if not math.isfinite(number := as_number(value)):
            raise InputError(
                f"The metric {key!r} is {describe(value)} at step {time} of environment "
                f"{self._numbers[index]}. Make it one finite number, or leave it out of that step's info."
            )
        return number


def reported(names: Sequence[str], values: Array) -> dict[str, Array]:
    """Each metric's value per episode. Environments often give a key such as success only when it is true."""
    return dict(zip(names, np.nan_to_num(values).T, strict=True))


def warn_of_unreported(names: Sequence[str], values: Array, info_keys: Sequence[str], where: str) -> None:
    for name, column in zip(names, values.T, strict=True):
        if np.isnan(column).all():
            key, known = split_metric(name)[1], [str(key) for key in info_keys]
            warnings.warn(
                f"No episode of {where} had {key!r} in its info, so that metric reads 0. The first step's "
                f"info holds: {', '.join(known) or 'nothing'}.{suggest(key, known)}",
                SafePOWarning,
                stacklevel=1,
            )
