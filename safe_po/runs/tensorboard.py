"""progress.csv once more, as TensorBoard's events."""

import math
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from safe_po.system.errors import InputError

FOLDER = "tensorboard"


def require_tensorboard() -> None:
    if find_spec("tensorboard") is None:
        raise InputError("--tensorboard needs the package tensorboard. Install it: pip install tensorboard")


def remove_events(run: Path) -> None:
    for events in (run / FOLDER).glob("events.out.tfevents.*"):
        events.unlink()


class Board:
    def __init__(self, run: Path) -> None:
        from tensorboard.summary import Writer

        self._writer = Writer(str(run / FOLDER))

    def record(self, row: Mapping[str, float]) -> None:
        for column, value in row.items():
            if column != "steps" and not math.isnan(value):
                self._writer.add_scalar(column.replace(".", "/", 1), value, int(row["steps"]))
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
