"""What a run found out about its task, and what it tried. It is stored as findings.json."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from safe_po.runs import files
from safe_po.settings.settings_file import FORMAT_VERSION, require_format
from safe_po.system.errors import InputError

OWN_SETTINGS = "the run's own settings"  # what an attempt that changes nothing has tried
HISTORY = 4  # the steps that a policy is shown, where its observation needs a history
TELLING_GAIN = 0.4  # a `history_gain` from which it is taken to need one


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One attempt to train a policy. Its figures are of its validation episodes, and are no verdict."""

    number: int  # in the column `attempt` of the logs
    tried: str
    steps: int
    parent: int | None = None  # the attempt that it branched from
    finishes_parent: bool = False  # it went on from that one's last policy
    history: int = 1  # the steps that its policy sees
    log_std: float | None = None  # of its first policy; None for discrete actions or under --init
    return_: float | None = None  # None if it was not validated
    costs: dict[str, float] = field(default_factory=dict)  # the figure that each limit bounds
    outcome: str = ""  # why it was kept or dropped
    is_shipped: bool = True

    def __str__(self) -> str:
        figures = [] if self.return_ is None else [f"return {self.return_:.5g}"]
        figures += [f"{name} {value:.4g}" for name, value in self.costs.items()]
        measured = f": {', '.join(figures)}" if figures else ""
        return f"Attempt {self.number}, {self.tried}, {self.steps:,} steps{measured}. {self.outcome}".strip()


@dataclass(frozen=True, kw_only=True)
class ConstantAction:
    """The best one that was tried and kept every limit, on episodes that did not choose it."""

    action: list[float]  # in the environment's units
    return_: float
    error: float  # the return's standard error


@dataclass(frozen=True, kw_only=True)
class Findings:
    constant: ConstantAction | None = None
    # The share of a step's effect that earlier steps explain, and the latest observation does not.
    history_gain: float | None = None
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def needs_history(self) -> bool:
        return (self.history_gain or 0) > TELLING_GAIN

    @property
    def shipped(self) -> Attempt | None:
        """The attempt whose policy the run holds."""
        return next((each for each in self.attempts if each.is_shipped), None)

    @property
    def lineage(self) -> list[int]:
        """The numbers of that attempt, and of each that it descends from."""
        line = [self.shipped] if self.shipped else []
        for each in reversed(self.attempts):
            if line and each.number == line[-1].parent:
                line.append(each)
        return [each.number for each in line]

    def __bytes__(self) -> bytes:
        return (json.dumps({"format_version": FORMAT_VERSION} | asdict(self), indent=2) + "\n").encode()


def read_findings(folder: Path) -> Findings:
    """A run of format 1 or 2 has none."""
    path = folder / files.FINDINGS
    if not path.is_file():
        return Findings()
    try:
        content = json.loads(path.read_bytes())
        require_format(path, content["format_version"])
        return TypeAdapter(Findings).validate_python(content)
    except InputError:
        raise
    except (OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged. Restore it.") from error


def action_text(action: list[float]) -> str:
    numbers = ", ".join(f"{value:.3g}" for value in action)
    return numbers if len(action) == 1 else f"({numbers})"
