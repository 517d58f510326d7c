"""Runs on a cluster's nodes. Each trains in a scratch folder there, which is copied back as it grows."""

import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safe_po.planning.resolver import Resolver
from safe_po.planning.start import open_init
from safe_po.rollout.logs import log_path
from safe_po.rollout.ray_bundle import Bundle
from safe_po.rollout.ray_connection import Cluster, NodeLostError
from safe_po.runs import files, trackers
from safe_po.runs.lock import FolderLock
from safe_po.sweeps.job import Job
from safe_po.sweeps.local import Event, RunProcess, recipe_of
from safe_po.system import paths
from safe_po.system.errors import SafePOError, SafePOWarning

_SECONDS_BETWEEN_COPIES = 5.0
# Read from the right and written from the left, so that no checkpoint is ever ahead of its logs.
_ORDER = (
    files.CONFIG,
    *files.LOGS,
    files.REPLAY,
    files.CHECKPOINT,
    files.FINDINGS,
    files.BEST_POLICY,
    files.POLICY,
    files.DOUBT,
    files.EVALUATION,
    files.STRESS,
)

Copy = dict[str, tuple[int, bytes]]  # by file: where the content starts, and the content


class FolderReader:
    """Gives a run's files whole, but of each log only what it has not given before."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._given = folder, dict.fromkeys((*files.LOGS, files.REPLAY), 0)

    def read(self, is_last: bool = False) -> Copy:
        copy: Copy = {}
        boards = sorted(self._folder.glob(f"{trackers.BOARD_FOLDER}/*")) if is_last else []
        for name in (*reversed(_ORDER), *(path.relative_to(self._folder).as_posix() for path in boards)):
            if (self._folder / name).exists():
                with (self._folder / name).open("rb") as file:
                    copy[name] = file.seek(self._given.get(name, 0)), file.read()
                    if name in self._given:
                        self._given[name] = file.tell()
        return copy


def write_copy(folder: Path, copy: Copy) -> None:
    try:
        if files.EVALUATION not in copy:
            (folder / files.EVALUATION).unlink(missing_ok=True)
        trackers.remove_events(folder)
        boards = [f"{trackers.BOARD_FOLDER}/{Path(name).name}" for name in copy if name not in _ORDER]
        for name in (name for name in (*boards, *_ORDER) if name in copy):
            start, content = copy[name]
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if start:
                with (folder / name).open("ab") as file:
                    file.write(content)
                files.sync(folder / name)
            else:
                files.write_whole(folder / name, content, durable=True)
    except OSError as error:
        raise SafePOError(f"Cannot write to {folder}: {error.strerror}. Free some space.") from error


class NodeRun:
    def __init__(self, bundle: Bundle, recipe: bytes, home: Path, so_far: Copy) -> None:
        self._root = bundle.unpack()
        folder = paths.here(home)  # so that the user's files lie where they do relative to it at home
        write_copy(folder, so_far)
        self._process, self._reader = RunProcess(recipe, str(folder)), FolderReader(folder)
        self._copied: float | None = None

    def next_events(self) -> tuple[list[Event], Copy]:
        if not self._process.connection.poll(1):  # never for long, or `close` could not get through
            return [], {}
        events = [self._process.next_event()]
        while not events[-1].is_last and self._process.connection.poll():
            events.append(self._process.next_event())
        # Not before the first row, since resuming cuts the logs back.
        if self._copied is None and any(event.kind == "row" for event in events):
            self._copied = -float("inf")
        is_due = self._copied is not None and time.monotonic() - self._copied >= _SECONDS_BETWEEN_COPIES
        if not (is_due or events[-1].is_last):
            return events, {}
        self._copied = time.monotonic()
        return events, self._reader.read(events[-1].is_last)

    def close(self) -> None:
        self._process.dismiss(at_once=True)
        self._process.join()
        self._root.cleanup()


@dataclass
class _Remote:
    job: Job
    actor: Any
    lock: FolderLock


class RayRunner:
    def __init__(self, cluster: Cluster, bundle: Bundle) -> None:
        self._cluster, self._bundle = cluster, cluster.share(bundle)
        self._running: dict[Any, _Remote] = {}

    def cores(self) -> int:
        return self._cluster.cores()

    def start(self, job: Job, workers: int) -> None:
        if workers > self._cluster.most_cores_of_a_node():
            message = f"No node has the {workers} cores that a run needs, so the sweep waits for one."
            warnings.warn(message, SafePOWarning, stacklevel=1)
        recipe, lock = recipe_of(job, workers), FolderLock(job.folder)
        actor = self._cluster.start(
            NodeRun,
            self._bundle,
            recipe,
            job.folder.resolve(),
            FolderReader(job.folder).read(),
            cores=workers,
        )
        self._running[actor.call.remote("next_events")] = _Remote(job, actor, lock)

    def events(self) -> Iterator[tuple[Job, Event]]:
        for call in self._cluster.ready(list(self._running), timeout=1):
            remote = self._running[call]
            try:
                events, copy = self._cluster.result(call)
                if copy:
                    write_copy(remote.job.folder, copy)
            except SafePOError as error:
                events = [Event("lost" if isinstance(error, NodeLostError) else "failed", str(error))]
            del self._running[call]
            if events and events[-1].is_last:
                self._end([remote])
            else:
                self._running[remote.actor.call.remote("next_events")] = remote
            yield from ((remote.job, event) for event in events)

    def close(self) -> None:
        self._end(list(self._running.values()))

    def _end(self, remotes: list[_Remote]) -> None:
        self._cluster.dismiss([remote.actor for remote in remotes])
        for remote in remotes:
            remote.lock.close(leave_no_trace=not (remote.job.folder / files.CONFIG).exists())


def bundle_for(jobs: Sequence[Job]) -> Bundle:
    code: dict[Any, Any] = {}
    values, named = set(), set()
    for job in jobs:
        resolver = Resolver(job.options)
        replayed, options = resolver.file, resolver.values
        run, controller = open_init(options.get("init"))
        others = [
            controller,
            resolver.shield(),
            *((run.config.get("network"), run.config["shield"]) if run else ()),
            replayed.get("network"),
            *(each["cost"] for each in replayed.get("constraints", ())),
        ]
        code |= {each if isinstance(each, str) else id(each): each for each in (*job.code, *others) if each}
        arguments = replayed.get("env_arg", {}) | job.options.get("env_arg", {})
        values |= {value for value in arguments.values() if isinstance(value, str)}
        named |= {job.options[key] for key in ("config", "scaling") if isinstance(job.options.get(key), Path)}
        for log in filter(None, (log_path(options.get(key)) for key in ("init", "data"))):
            named |= {log, *log.rglob("*")}
        if run:
            named |= {Path(options["init"], name) for name in (files.CONFIG, files.POLICY)}
    return Bundle.of(code.values(), values, filter(Path.is_file, named))
