"""Keeping on disk each step that an Agent has seen since its last update, so that a stop loses none."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from safe_po.ops import Array
from safe_po.rollout.rollout import Rollout
from safe_po.system.errors import InputError, SafePOError

_JUDGING = "judging"


class Entry(NamedTuple):
    episode: Rollout
    rng: dict[str, Any] | None  # the generator's state after it. None if a stop cut it off
    is_judged: bool = False  # it was played after training


class Journal:
    """One line of JSON names an update, one holds each step, one ends each episode, and one ends training."""

    def __init__(self, path: Path, observations: int, costs: int) -> None:
        self._path, self._sizes = path, [observations, costs]
        self._file: IO[str] | None = None

    @property
    def exists(self) -> bool:
        return self._path.exists()

    @property
    def is_open(self) -> bool:
        return self._file is not None

    def read(self, steps: int, metrics: int) -> list[Entry]:
        """The episodes that followed the update at `steps`."""
        text = self._path.read_text(encoding="utf-8-sig") if self.exists else ""
        entries, rows, is_judged = [], list[Any](), False
        try:
            header, *lines = map(json.loads, text.split("\n")[:-1] or ["{}"])  # a stop may cut the last short
            if lines and header["sizes"] != self._sizes:
                raise ValueError("it is of other observations or costs")
            learnt = steps - header.get("steps", steps)  # the steps here that the checkpoint has taken in
            for line in lines if learnt >= 0 else ():
                if isinstance(line, list):
                    rows.append(line)
                elif line == _JUDGING:
                    is_judged = not learnt
                elif learnt:
                    learnt, rows = max(learnt - len(rows), 0), []
                else:
                    entries.append(Entry(_episode(rows, **line["end"]), line["rng"], is_judged))
                    rows = []
            if rows:
                entries.append(Entry(_episode(rows, False, rows[-1][0], [np.nan] * metrics), None, is_judged))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{self._path} is damaged, and holds episodes that must count. Restore it, or remove it."
            ) from error
        return entries

    def begin(self, steps: int, entries: list[Entry]) -> None:
        """Start afresh after the update at `steps`, with those episodes."""
        self.close()
        partial = self._path.with_name(f".{self._path.name}.partial")
        with self._writing():
            self._file = partial.open("w", encoding="utf-8")
            self._write({"steps": steps, "sizes": self._sizes})
            for episode, rng, is_judged in entries:
                if is_judged:
                    self.begin_judging()
                for step in zip(
                    episode.obs, episode.samples, episode.signals, episode.masks, episode.applied, strict=True
                ):
                    self.add_step(*step)
                self.end_episode(episode, rng)
            self.close()
            partial.replace(self._path)
            self._file = self._path.open("a", encoding="utf-8")

    def begin_judging(self) -> None:
        self._write(_JUDGING)

    def add_step(self, *row: Array) -> None:
        """Its observation, sample, signals, mask and applied action."""
        self._write([*(np.ravel(part).tolist() for part in row), row[1].dtype.name])

    def end_episode(self, episode: Rollout, rng: Any) -> None:
        end = {name: getattr(episode, name)[0].tolist() for name in ("terminated", "final_obs", "metrics")}
        self._write({"end": end, "rng": rng})
        if self._file:
            with self._writing():
                os.fsync(self._file)

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _write(self, line: Any) -> None:
        if self._file:
            with self._writing():
                print(json.dumps(line), file=self._file, flush=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SafePOError(f"Cannot write {self._path}: {error.strerror}. Free some space.") from error


def _episode(rows: list[Any], terminated: bool, final_obs: list[float], metrics: list[float]) -> Rollout:
    obs, samples, signals, masks, applied, kinds = map(np.array, zip(*rows, strict=True))
    return Rollout(
        obs=obs,
        samples=samples.astype(kinds[0]),
        signals=signals,
        masks=masks.astype(bool),
        applied=applied,
        lengths=np.array([len(rows)]),
        terminated=np.array([terminated]),
        final_obs=np.array([final_obs]),
        metrics=np.array([metrics], float),
        diverged_lengths=np.zeros(0, int),
    )
