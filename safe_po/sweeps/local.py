"""Runs on this machine, each in a process of its own, so that one's crash is no other's."""

import traceback
import warnings
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, Literal, NamedTuple

import cloudpickle
from loky import cpu_count

from safe_po.api.train import carry_out
from safe_po.environments import copying
from safe_po.environments.copying import portable
from safe_po.planning.resuming import plan_run
from safe_po.sweeps.job import Job
from safe_po.system.errors import SafePOError, SafePOWarning
from safe_po.system.processes import Child


class Failure(NamedTuple):
    reason: str
    traceback: str = ""


class Event(NamedTuple):
    kind: Literal["row", "warning", "lost", "failed", "finished"]
    content: Any = None  # a row of progress.csv, or a message
    traceback: str = ""

    @property
    def is_last(self) -> bool:
        return self.kind in ("lost", "failed", "finished")


def recipe_of(job: Job, workers: int) -> bytes:
    options = job.options | {"workers": workers, "resume": True, "quiet": True}
    return portable((options, copying.registrations()), "The environment, a cost or the algorithm")


class RunProcess(Child):
    def __init__(self, recipe: bytes, out: str) -> None:
        super().__init__(_train, recipe, out)

    def next_event(self) -> Event:
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            remedy = "Check for a lack of memory, or a crash in the environment or a cost."
            return Event("failed", f"Its process {self.fate()}. {remedy}")


class LocalRunner:
    def __init__(self) -> None:
        self._running: dict[Connection, tuple[Job, RunProcess]] = {}

    def cores(self) -> int:
        return cpu_count()

    def start(self, job: Job, workers: int) -> None:
        process = RunProcess(recipe_of(job, workers), str(job.folder))
        self._running[process.connection] = job, process

    def events(self) -> Iterator[tuple[Job, Event]]:
        ready = wait(list(self._running), timeout=1)
        for connection in [each for each in self._running if each in ready]:
            job, process = self._running[connection]
            if (event := process.next_event()).is_last:
                del self._running[connection]
                process.dismiss(at_once=False)
                process.join()
            yield job, event

    def close(self) -> None:
        running = [process for _, process in self._running.values()]
        for process in running:
            process.dismiss(at_once=True)
        for process in running:
            process.join()


def _train(connection: Connection, recipe: bytes, out: str) -> None:
    usual = warnings.showwarning

    def forward(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if issubclass(category, SafePOWarning):
            connection.send(Event("warning", str(message)))
        else:
            usual(message, category, *place)

    warnings.showwarning = forward  # type: ignore[assignment]
    try:
        options, registrations = cloudpickle.loads(recipe)
        copying.register(registrations)
        carry_out(plan_run(options | {"out": out}), lambda row: connection.send(Event("row", row)))
        last = Event("finished")
    except Exception as error:
        reason = str(error) if isinstance(error, SafePOError) else f"Unexpected {error!r}."
        last = Event("failed", reason, traceback.format_exc())
    with suppress(OSError):
        connection.send(last)
