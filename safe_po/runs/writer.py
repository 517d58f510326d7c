"""Writing a run's folder."""

import csv
import hashlib
import io
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from safe_po.ops import Array
from safe_po.policies.actor import Actor
from safe_po.runs import files
from safe_po.runs.checkpoint_file import Checkpoint
from safe_po.runs.findings import Findings
from safe_po.runs.lock import FolderLock, require_writable
from safe_po.runs.replay_file import ReplayFile
from safe_po.runs.results import Evaluation
from safe_po.runs.run import read_config
from safe_po.runs.standing import code_digest, file_hash
from safe_po.runs.trackers import TRACKERS, remove_events
from safe_po.runs.tracking import Tracking, wanted_trackers
from safe_po.runs.verdicts import final_content
from safe_po.settings.relocation import with_relative_places
from safe_po.settings.upgrade import upgraded
from safe_po.system.errors import InputError, SafePOError

Existing = Literal["refuse", "replace", "continue"]  # what becomes of a run that the folder holds


class RunWriter:
    """Changes no file until it has something to record, so a run that cannot start destroys nothing."""

    def __init__(
        self, path: Path, config: Mapping[str, Any], existing: Existing, takes_journal: bool = False
    ) -> None:
        """With `takes_journal`, the folder may hold an Agent's steps from before its first update."""
        self._takes_journal = takes_journal
        self.path, self.config, self._existing = path.absolute(), config, existing
        self._lock: FolderLock | None = None
        self._trackers = wanted_trackers(config)
        self._tracking: Tracking | None = None
        self._rows = dict.fromkeys(files.LOGS, 0)
        self._policy = self._best_policy = b""
        self._ends: dict[str, int] = {}  # where each log of a continued run is to be cut
        self._columns: list[str] = []  # of progress.csv
        self._has_begun = self.has_evaluation = False
        self.has_policy, self.continues = False, existing == "continue"
        self.replay = ReplayFile(self.path / files.REPLAY)
        require_writable(self.path)
        self._require_free()

    def claim(self) -> None:
        """Lock the folder now, and not only at the first record."""
        if self._lock is None:
            self._lock = FolderLock(self.path)
            self._require_free()  # again, since a run may have appeared meanwhile

    def make_room_for_journal(self) -> None:
        """A step on hardware is worth recording, so a run that this one replaces goes now."""
        self.claim()
        self._takes_journal = True
        with self._writing():
            if not (self.continues or self._has_begun):
                names = (*files.RUN_FILES, *files.OF_POLICIES)
                files.replace_together(self.path, {}, [name for name in names if name != files.JOURNAL])

    def read_checkpoint(self) -> Checkpoint:
        self.claim()
        return Checkpoint.read(self.path / files.CHECKPOINT)

    def rewind(self, checkpoint: Checkpoint, policy: bytes) -> None:
        """Go on from `checkpoint`, whose policy is given. The folder goes back only at the next record."""
        self._ends = {name: _end_of_rows(self.path / name, rows) for name, rows in checkpoint.rows.items()}
        with (self.path / files.PROGRESS).open(encoding="utf-8-sig", newline="") as file:
            self._columns = upgraded("columns", next(csv.reader(file)), 1)
        self._rows, self._best_policy = dict(checkpoint.rows), checkpoint.best_policy
        self._policy, self.has_policy = policy, True

    def record(
        self, row: Mapping[str, float], episodes: Mapping[str, Array], policy: bytes, findings: Findings
    ) -> None:
        # A continued log keeps its columns, though this release may have other diagnostics.
        self._columns = self._columns or list(row)
        values = (row.get(column, math.nan) for column in self._columns)
        tables: dict[str, list[Iterable[Any]]] = {
            files.EPISODES: list(zip(*(column.tolist() for column in episodes.values()), strict=True)),
            files.PROGRESS: [["" if math.isnan(value) else value for value in values]],
        }
        with self._writing():
            if self._has_begun:
                self._replace(files.POLICY, policy)
            else:
                self._begin(policy, {files.EPISODES: episodes.keys(), files.PROGRESS: row.keys()})
            self._replace(files.FINDINGS, bytes(findings))
            for name, rows in tables.items():
                with (self.path / name).open("ab") as file:
                    file.write(_as_csv(rows))
                self._rows[name] += len(rows)
        if self._tracking:
            self._tracking.record(row)

    def settle(self) -> None:
        """Put the folder as it should be, if a continued run had nothing left to train."""
        if not self._has_begun:
            with self._writing():
                self._begin(self._policy, {})

    def record_controller(self, policy: bytes) -> None:
        """Begin a controller's run, which has no logs."""
        with self._writing():
            self._begin(policy, {})

    def record_best(self, actor: Actor, steps: int) -> None:
        self._best_policy = files.policy_bytes(actor, steps, {})
        with self._writing():
            self._replace(files.BEST_POLICY, self._best_policy)

    def record_checkpoint(self, state: Mapping[str, Any], steps: int) -> None:
        content = bytes(checkpoint := Checkpoint.of(state, steps, self._rows, self._best_policy))
        with self._writing():
            self.replay.extend(checkpoint.appended)
            for name in files.LOGS:  # first, so that no checkpoint counts rows that a power cut can take
                files.sync(self.path / name)
            files.write_whole(self.path / files.CHECKPOINT, content, durable=True)

    def record_doubt(self, text: str) -> None:
        """Keep a doubt about the environment's present code, for every later verdict on that."""
        with self._writing():
            content = {"code": code_digest(self.config["sources"]), "doubt": text}
            self._replace(files.DOUBT, json.dumps(content).encode())

    def record_evaluations(self, results: Sequence[Evaluation], steps: int) -> None:
        with self._writing():
            self._replace(files.EVALUATION, final_content(self.path, self.config, results, steps))
        self.has_evaluation = True
        if self._tracking:
            self._tracking.record_evaluations(results, steps)

    def close(self) -> None:
        try:
            if self._tracking:
                self._tracking.close()
        finally:
            if self._lock:
                self._lock.close(leave_no_trace=not (self._has_begun or (self.path / files.JOURNAL).exists()))

    def _require_free(self) -> None:
        path = self.path
        found = [name for name in files.RUN_FILES if (path / name).exists()]
        if not found or (found == [files.JOURNAL] and (self._takes_journal or self._existing == "replace")):
            return
        if found == [files.JOURNAL]:
            raise InputError(
                f"{path} holds the first episodes of an Agent. Go on from them with resume=True, replace "
                "them with overwrite=True, or choose another folder."
            )
        try:
            read_config(path)
        except InputError:
            raise InputError(
                f"{path} already holds {', '.join(found)}, but no run that this safe_po can read. "
                "Choose another --out, or remove those files."
            ) from None
        if self._existing == "refuse":
            raise InputError(
                f"{path} already holds a run. Choose another --out, continue it with --resume, "
                "or replace it with --overwrite."
            )

    def _begin(self, policy: bytes, headers: Mapping[str, Iterable[str]]) -> None:
        """The one moment at which the folder's earlier content goes."""
        self.claim()
        config = json.dumps(with_relative_places(dict(self.config), self.path), indent=2) + "\n"
        contents = {files.CONFIG: config.encode()}
        contents |= {} if self._ends else {name: _as_csv([header]) for name, header in headers.items()}
        contents |= {files.BEST_POLICY: self._best_policy} if self._best_policy else {}
        contents[files.POLICY] = policy
        kept = {
            *contents,
            *[files.JOURNAL] * self._takes_journal,
            *(
                (files.CHECKPOINT, files.REPLAY, files.JOURNAL, files.DOUBT, files.FINDINGS, *files.LOGS)
                if self._ends
                else ()
            ),
        }
        if self._ends and file_hash(self.path / files.POLICY) == hashlib.sha256(policy).hexdigest():
            kept.update(files.OF_POLICIES)
        files.replace_together(
            self.path, contents, [name for name in (*files.RUN_FILES, *files.OF_POLICIES) if name not in kept]
        )
        self._has_begun = self.has_policy = True
        for name, end in self._ends.items():
            os.truncate(self.path / name, end)
        self.replay.trim()
        remove_events(self.path)
        for name in () if self._ends else TRACKERS:
            (self.path / files.TRACKER_ID.format(name)).unlink(missing_ok=True)
        self._tracking = Tracking(self._trackers, self.path, self.config)

    def _replace(self, name: str, content: bytes) -> None:
        files.write_whole(self.path / name, content)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SafePOError(
                f"Cannot write to {self.path}: {error.strerror}. Free some space, or choose another --out."
            ) from error


def _as_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _end_of_rows(log: Path, rows: int) -> int:
    """Where the header and `rows` whole lines end. Counted in lines, so a change to CRLF does no harm."""
    lines, first = [], b""
    if log.is_file():
        with log.open("rb") as file:
            first = file.readline()
            lines = [len(line) for line in islice(file, rows) if line.endswith(b"\n")]
    if len(lines) < rows or b"steps," not in first:
        raise InputError(
            f"{log} no longer has the {rows:,} comma-separated rows that the checkpoint counts. "
            "Restore it, or start a new run from this one's policy with --init."
        )
    return len(first) + sum(lines)
