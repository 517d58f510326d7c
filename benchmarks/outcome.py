"""What two runs share if they are the same, bit for bit."""

import csv
from os import PathLike
from pathlib import Path
from typing import Any

_FILES = ("policy.safetensors", "best_policy.safetensors", "episodes.csv", "evaluation.json")


def outcome(folder: str | PathLike[str]) -> list[Any]:
    """All of a run that does not depend on the clock: the rows of progress.csv, then the other files."""
    with Path(folder, "progress.csv").open(newline="") as file:
        progress = [row | {"seconds": ""} for row in csv.DictReader(file)]
    return [progress, *(Path(folder, name).read_bytes() for name in _FILES if Path(folder, name).exists())]
