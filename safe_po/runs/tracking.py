"""Feeding trackers, each from a thread of its own, so that none can fail or hold up a run."""

import csv
import hashlib
import json
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

from safe_po.runs import files
from safe_po.runs.results import Evaluation
from safe_po.runs.trackers import TRACKERS, Subject
from safe_po.settings.names import RECORDS
from safe_po.system.errors import InputError, SafePOWarning

PATIENCE = 60.0  # seconds, once the run is over
_OF_ONE_SEED = ("seed", "workers", "device")

Row = Mapping[str, float]


def wanted_trackers(config: Mapping[str, Any]) -> list[str]:
    names = sorted(config["track"])
    for name in (name for name in names if find_spec(name) is None):
        raise InputError(f"--track {name} needs the package {name}. Install it: pip install {name}")
    return names


class Tracking:
    def __init__(self, names: Sequence[str], folder: Path, config: Mapping[str, Any]) -> None:
        """Each is first given the rows that the folder's log holds, unless it has had them."""
        settings = dict(_flat({key: value for key, value in config.items() if key not in RECORDS}))
        shared = json.dumps({key: settings[key] for key in settings.keys() - _OF_ONE_SEED}, sort_keys=True)
        algo, digest = config.get("algo_name") or config["algo"], hashlib.sha256(shared.encode()).hexdigest()
        group = f"{algo} {config['env_name']} {digest[:6]}"
        rows = list(_rows(folder / files.PROGRESS)) if names else []
        self._feeds = [_Feed(name, folder, group, config["seed"], settings, rows) for name in names]

    def record(self, row: Row) -> None:
        for feed in self._feeds:
            feed.rows.put(row)
        self._warn()

    def record_evaluations(self, results: Sequence[Evaluation], steps: int) -> None:
        row: dict[str, float] = {"steps": steps}
        for result in results:
            row[f"{result.mode}.return"] = result.return_.mean
            for name, cost in result.constraints.items():
                row[f"{result.mode}.{cost.kind}.{name}"] = cost.value
                row[f"{result.mode}.met.{name}"] = math.nan if cost.verdict is None else cost.verdict == "met"
        self.record(row)

    def close(self) -> None:
        for feed in self._feeds:
            feed.rows.put(None)
        for feed in self._feeds:
            feed.join(PATIENCE)
            feed.failure = f"it did not finish within {PATIENCE:g} s" if feed.is_alive() else feed.failure
        self._warn()
        self._feeds = []

    def _warn(self) -> None:
        for feed in [feed for feed in self._feeds if feed.failure]:
            self._feeds.remove(feed)
            message = f"Tracking by {feed.name} stopped, since {feed.failure}. The run's own log is complete."
            warnings.warn(message, SafePOWarning, stacklevel=1)


class _Feed(Thread):
    def __init__(
        self, name: str, folder: Path, group: str, seed: int, settings: Any, earlier: list[Row]
    ) -> None:
        super().__init__(name=name, daemon=True)
        self._kept, known = folder / files.TRACKER_ID.format(name), None
        with suppress(OSError, ValueError):
            known = self._kept.read_text(encoding="utf-8")
        self._subject, self.failure = Subject(folder, group, seed, settings, known), ""
        self.rows = SimpleQueue[Row | None]()
        for row in () if known else earlier:
            self.rows.put(row)
        self.start()

    def run(self) -> None:
        try:
            with closing(TRACKERS[self.name](self._subject)) as tracker:
                if tracker.id:
                    self._kept.write_text(tracker.id, encoding="utf-8")
                while (row := self.rows.get()) is not None:
                    figures = {
                        key.replace(".", "/", 1): float(row[key]) for key in row if not math.isnan(row[key])
                    }
                    tracker.record(int(figures.pop("steps")), figures)
        except (Exception, SystemExit) as error:
            self.failure = " ".join(f"it raised {type(error).__name__}: {error}".split()).rstrip(".")[:300]


def _rows(log: Path) -> Iterator[Row]:
    with log.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            yield {key: float(value or "nan") for key, value in row.items()}


def _flat(settings: Mapping[str, Any]) -> Iterator[tuple[str, bool | float | str]]:
    limits = {
        f"{key}.{each['name']}": each[key]
        for each in settings["constraints"]
        for key in each.keys() - {"name"}
    }
    for key, value in ({**settings, **limits}).items():
        if key != "constraints" and value is not None:
            yield key, value if isinstance(value, bool | int | float | str) else json.dumps(value)[:500]
