"""Environment copies shared out among worker processes."""

import traceback
from collections.abc import Sequence
from contextlib import closing, suppress
from multiprocessing import current_process
from multiprocessing.connection import Connection, wait
from typing import Protocol, Self

import cloudpickle
import numpy as np
from loky import cpu_count
from threadpoolctl import threadpool_limits

from safe_po.environments import registry
from safe_po.environments.spec import EnvSpec, portable
from safe_po.rollout.collector import Collector, Request
from safe_po.rollout.episodes import Rollout
from safe_po.settings.constraints import CostSpec
from safe_po.system.errors import SafePOError
from safe_po.system.processes import Child


class Pool(Protocol):
    copies: int
    metrics: Sequence[str]

    def collect(self, request: Request) -> Rollout: ...


def worker_count(wanted: int | None, copies: int) -> int:
    if current_process().daemon:  # such as a multiprocessing.Pool's, which may start no process
        return 1
    return min(wanted or cpu_count(), copies)


class CollectorPool:
    """A copy's episodes depend on the request and on its number alone, so never on the workers.

    With one worker everything runs in this process, where a debugger can reach it.
    """

    def __init__(
        self, env: EnvSpec, costs: Sequence[CostSpec], copies: int, workers: int, metrics: Sequence[str] = ()
    ) -> None:
        self.copies, self.metrics = copies, metrics
        self._workers: list[_Worker] = []
        self._collector = Collector(env, costs, metrics, range(copies)) if workers == 1 else None
        if workers > 1:
            recipe = recipe_for(env, costs, metrics)
            self._workers = [_Worker(recipe, numbers) for numbers in shares(copies, workers)]

    def __enter__(self) -> Self:
        self._thread_limit = threadpool_limits(1, "blas")
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._thread_limit.restore_original_limits()
        if self._collector:
            self._collector.close()
        for worker in self._workers:
            worker.dismiss(at_once=error_type is not None)
        for worker in self._workers:
            worker.join()

    def collect(self, request: Request) -> Rollout:
        if self._collector:
            return self._collector.collect(request)
        busy = {worker.connection: worker for worker in self._workers if worker.first_copy < request.copies}
        message = portable(request, "The network")
        for worker in busy.values():
            worker.send(message)
        parts: dict[object, Rollout] = {}
        while len(parts) < len(busy):
            # In order of arrival, so that one worker's failure does not wait on another's work.
            ready = wait([connection for connection in busy if connection not in parts])
            parts |= {connection: busy[connection].receive() for connection in busy if connection in ready}
        return Rollout.join([parts[connection] for connection in busy])


class _Worker(Child):
    def __init__(self, recipe: bytes, numbers: list[int]) -> None:
        super().__init__(_serve, recipe, numbers, daemon=True)
        self.first_copy = numbers[0]

    def send(self, request: bytes) -> None:
        with suppress(OSError):  # if the worker is gone, `receive` says why
            self.connection.send_bytes(request)

    def receive(self) -> Rollout:
        try:
            answer = self.connection.recv()
        except (EOFError, OSError):
            raise SafePOError(
                f"A rollout worker {self.fate()}. Check for a lack of memory, or a crash in the "
                "environment or a cost; --workers 1 runs them in the main process."
            ) from None
        if isinstance(answer, Rollout):
            return answer
        failure, worker_traceback = answer
        raise failure from RuntimeError(f"in a worker:\n{worker_traceback}")


def recipe_for(env: EnvSpec, costs: Sequence[CostSpec], metrics: Sequence[str]) -> bytes:
    return portable((env, costs, metrics, registry.registrations()), "The environment or a cost")


def collector_from(recipe: bytes, numbers: list[int]) -> Collector:
    env, costs, metrics, registrations = cloudpickle.loads(recipe)
    registry.register(registrations)
    return Collector(env, costs, metrics, numbers)


def shares(copies: int, workers: int) -> list[list[int]]:
    return [part.tolist() for part in np.array_split(range(copies), workers)]


def _serve(connection: Connection, recipe: bytes, numbers: list[int]) -> None:
    """Answer requests until the pipe closes."""
    try:
        with closing(collector_from(recipe, numbers)) as collector:
            while True:
                connection.send(collector.collect(cloudpickle.loads(connection.recv_bytes())))
    except (EOFError, ConnectionError):
        return
    except Exception as error:
        failure = error if isinstance(error, SafePOError) else SafePOError(f"A worker failed: {error!r}")
        with suppress(OSError, EOFError):
            connection.send((failure, traceback.format_exc()))
            while True:  # until dismissed, so that no shutdown is cut short and prints over the message
                connection.recv_bytes()
