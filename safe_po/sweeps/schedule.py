"""Keeping the cores full of a sweep's runs, under one display."""

import math
import warnings
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from safe_po.rollout.ray_connection import MAX_ATTEMPTS
from safe_po.sweeps.job import Job
from safe_po.sweeps.local import Event, Failure
from safe_po.system.display import Display, Row
from safe_po.system.errors import SafePOError, SafePOWarning


class Runner(Protocol):
    def cores(self) -> int: ...

    def start(self, job: Job, workers: int) -> None: ...

    def events(self) -> Iterator[tuple[Job, Event]]:
        """What the running jobs have to tell, after a short wait for it."""


class Schedule:
    def __init__(self, jobs: Sequence[Job], finished: int, runner: Runner, display: Display) -> None:
        """`finished` counts the sweep's other runs."""
        self._waiting, self._runner, self._display = deque(jobs), runner, display
        self._jobs, self._finished, self._count = jobs, finished, finished + len(jobs)
        self._done = {job.folder: min(job.steps_done(), job.steps - 1) for job in jobs}
        self._rows: dict[Path, Row] = {}
        self._losses: Counter[Path] = Counter()
        self.failures: dict[Path, Failure] = {}

    def run(self, share_last_cores: bool) -> None:
        total = sum(job.steps for job in self._jobs)
        title = f"sweep, {len(self._jobs):,} of {self._count:,} runs to do"
        self._display.begin(title, total, "steps", sum(self._done.values()))
        last_wave = self._last_wave() if share_last_cores else {}
        while self._waiting or self._rows:
            while self._waiting and len(self._rows) < self._slots():
                job = self._waiting.popleft()
                self._rows[job.folder] = {}
                try:
                    self._runner.start(job, job.options.get("workers") or last_wave.get(job.folder, 1))
                except SafePOError as error:
                    self._hear(job, Event("failed", str(error)))
            for job, event in self._runner.events() if self._rows else ():
                self._hear(job, event)
            rows = {job.name: self._rows[job.folder] for job in self._jobs if job.folder in self._rows}
            self._display.advance_many(sum(self._done.values()), self._summary(), rows)

    def _slots(self) -> int:
        return max(self._runner.cores() // (self._jobs[0].options.get("workers") or 1), 1)

    def _last_wave(self) -> Mapping[Path, int]:
        """Runs that will be too few to fill the cores get more workers each."""
        cores = self._runner.cores()
        left = len(self._jobs) % cores
        return {job.folder: math.ceil(cores / left) for job in self._jobs[len(self._jobs) - left :]}

    def _hear(self, job: Job, event: Event) -> None:
        if event.kind == "row":
            self._rows[job.folder] = event.content
            self._done[job.folder] = min(event.content["steps"], job.steps - 1)
        elif event.kind == "warning":
            warnings.warn(f"{job.name}: {event.content}", SafePOWarning, stacklevel=1)
        if not event.is_last:
            return
        del self._rows[job.folder]
        self._losses[job.folder] += event.kind == "lost"
        if event.kind == "lost" and self._losses[job.folder] < MAX_ATTEMPTS:
            self._display.say(f"{job.name} was lost with its node, and goes on from its checkpoint.")
            self._waiting.appendleft(job)
            return
        self._done[job.folder] = job.steps
        if event.kind == "finished":
            self._finished += 1
        else:
            self.failures[job.folder] = Failure(event.content, event.traceback)
            self._display.say(f"{job.name} failed: {event.content}")

    def _summary(self) -> str:
        counts = {"running": len(self._rows), "waiting": len(self._waiting), "failed": len(self.failures)}
        others = (f"{count:,} {state}" for state, count in counts.items() if count)
        return ", ".join([f"{self._finished:,} finished", *others])
