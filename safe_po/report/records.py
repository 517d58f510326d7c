"""What a report knows of one run, whichever library made it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from safe_po.ops import Array
from safe_po.runs.results import ControllerResult, Evaluation
from safe_po.runs.stress_results import Stress
from safe_po.system.errors import InputError

OURS = "safe_po"


@dataclass(frozen=True, kw_only=True)
class CostLog:
    limit: float | None
    discount: float
    costs: Array  # each batch's mean episode cost, as the limit counts it
    undiscounted: Array
    violation_rates: Array | None  # each batch's share of episodes over the limit
    values: Array  # each batch's figure that the limit bounds
    chance: float | None = None
    tail: float | None = None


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
    episodes: Array  # in each batch
    constraints: dict[str, CostLog]
    evaluation: dict[str, Evaluation] | None
    # Only safe_po's own runs have these:
    saved: list[Evaluation] = field(default_factory=list)
    open_verdicts: list[tuple[str, str]] = field(default_factory=list)  # a sentence, and any command for it
    diagnosis: list[str] = field(default_factory=list)
    changed: dict[str, Any] = field(default_factory=dict)  # the settings that are not the defaults
    shield: str | None = None
    controller: ControllerResult | None = None  # that it started from
    stress_tests: list[Stress] = field(default_factory=list)

    @property
    def is_controller(self) -> bool:
        """Then it has an evaluation, and no training."""
        return not len(self.steps)


def require_rising(steps: Array, lengths: Array, path: Path) -> None:
    if (np.diff(steps, prepend=0) <= 0).any() or (steps != steps.round()).any() or (lengths <= 0).any():
        raise InputError(
            f"{path} does not count whole steps upwards, so its rows were sorted, repeated or reformatted. "
            "Restore it."
        )


def printable(text: object) -> str:
    """One line, with nothing that a terminal would act on."""
    return "".join(letter if letter.isprintable() else " " for letter in str(text))
