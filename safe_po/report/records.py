"""What a report knows of one run, whichever library made it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pandas import DataFrame

from safe_po.errors import InputError
from safe_po.ops import Array
from safe_po.runs.results import Evaluation

OURS = "safe_po"


@dataclass(frozen=True, kw_only=True)
class CostLog:
    limit: float | None
    discount: float
    costs: Array  # each batch's mean episode cost, as the limit counts it
    undiscounted: Array
    violation_rates: Array | None  # each batch's share of episodes over the limit


@dataclass(frozen=True, kw_only=True)
class Record:
    path: Path
    library: str
    algo: str
    env: str
    seed: int
    # Runs pool only if all three are equal, and are ranked against each other only if the first two are.
    task: dict[str, Any]  # what decides the returns on offer: the provider, arguments and time limit
    limits: dict[str, Any]  # what each constraint measures and allows
    settings: dict[str, Any]
    steps: Array  # the running total after each batch
    returns: Array
    lengths: Array
    constraints: dict[str, CostLog]
    evaluation: dict[str, Evaluation] | None

    @property
    def episodes(self) -> Array:
        """In each batch."""
        return np.diff(self.steps, prepend=0) / self.lengths


def column(table: DataFrame, name: str, path: Path, *, whole: bool = True) -> Array:
    """A column by its name in any letter case. Unless `whole` is off, each cell must be a finite number."""
    names = [name] if name in table else [known for known in table if known.lower() == name.lower()]
    if len(names) != 1:
        raise InputError(f"{path} has no column {name!r} in its first line. Restore the log's header.")
    values = table[names[0]].to_numpy(np.float64)
    if whole and not np.isfinite(values).all():
        row = np.flatnonzero(~np.isfinite(values))[0] + 2
        raise InputError(
            f"{path} has no finite {name!r} in row {row}: it was cut short or edited. Restore it."
        )
    return values


def require_rising(steps: Array, lengths: Array, path: Path) -> None:
    if (np.diff(steps, prepend=0) <= 0).any() or (steps != steps.round()).any() or (lengths <= 0).any():
        raise InputError(
            f"{path} does not count whole steps upwards, so its rows were sorted, repeated or reformatted. "
            "Restore it."
        )


def printable(text: object) -> str:
    """One line, with nothing that a terminal would act on."""
    return "".join(letter if letter.isprintable() else " " for letter in str(text))
