"""Environments shared out among worker processes."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from multiprocessing import current_process
from multiprocessing.connection import Connection, wait

import cloudpickle
import numpy as np
from loky import cpu_count
from threadpoolctl import threadpool_limits

from safe_po.environments import copying
from safe_po.environments.copying import portable
from safe_po.environments.costs import info_key
from safe_po.environments.plants import VariedEnvs
from safe_po.environments.probe import EnvFacts
from safe_po.environments.problem import Problem
from safe_po.rollout.collector import Collector
from safe_po.rollout.request import Collect, Request
from safe_po.rollout.rollout import Rollout
from safe_po.rollout.segments import SegmentCollector
from safe_po.rollout.varied import VariedCollector
from safe_po.system.errors import SafePOError
from safe_po.system.processes import Child


def open_collector(problem: Problem, numbers: Sequence[int]) -> Collector:
    """The kind of collector that suits a problem, on the environments of those `numbers` or a simulator's."""
    keys, numbers = list(map(info_key, problem.costs)), range(problem.facts.num_envs or 0) or numbers
    if problem.has_plants:
        varied = VariedEnvs(problem.env, numbers, not all(keys), list(filter(None, keys)))
        return VariedCollector(problem, varied, numbers)
    envs = problem.env.open(numbers, not all(keys), list(filter(None, keys)))
    if hasattr(envs, "state") and problem.env.shield is None:
        from safe_po.rollout.compiled import CompiledCollector  # Numba is slow to import

        return CompiledCollector(problem, envs, numbers)
    return (SegmentCollector if problem.has_fixed_length_rollouts else Collector)(problem, envs, numbers)


def worker_count(wanted: int | None, num_envs: int, facts: EnvFacts) -> int:
    # A simulator cannot be shared out, and a daemon, such as a multiprocessing.Pool's, may start no process.
    if facts.num_envs or current_process().daemon:
        return 1
    return min(wanted or cpu_count(), num_envs)


@contextmanager
def open_workers(problem: Problem, num_envs: int, count: int) -> Iterator[Collect]:
    """An environment's episodes depend on the request and on its number alone, so never on the workers.

    With one worker everything runs in this process, where a debugger can reach it.
    """
    if count == 1:
        with closing(open_collector(problem, range(num_envs))) as collector, threadpool_limits(1, "blas"):
            yield collector.collect
        return
    recipe, is_done = recipe_for(problem), False
    workers = [_Worker(recipe, numbers) for numbers in shares(num_envs, count)]
    try:
        with threadpool_limits(1, "blas"):
            yield partial(_collect, workers)
        is_done = True
    finally:
        for worker in workers:
            worker.dismiss(at_once=not is_done)
        for worker in workers:
            worker.join()


def _collect(workers: list["_Worker"], request: Request) -> Rollout:
    busy = {worker.connection: worker for worker in workers if worker.first < request.num_envs}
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
        super().__init__(_serve, recipe, numbers)
        self.first, self._owes_answer = numbers[0], False

    def send(self, request: bytes) -> None:
        with suppress(OSError, EOFError):  # if the worker is gone, `receive` says why
            if self._owes_answer:  # to a request in which another worker failed
                self.connection.recv_bytes()
            self.connection.send_bytes(request)
        self._owes_answer = True

    def receive(self) -> Rollout:
        self._owes_answer = False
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


def recipe_for(problem: Problem) -> bytes:
    return portable((problem, copying.registrations()), "The environment or a cost")


def collector_from(recipe: bytes, numbers: list[int]) -> Collector:
    problem, registrations = cloudpickle.loads(recipe)
    copying.register(registrations)
    return open_collector(problem, numbers)


def shares(num_envs: int, workers: int) -> list[list[int]]:
    return [part.tolist() for part in np.array_split(range(num_envs), workers)]


def _serve(connection: Connection, recipe: bytes, numbers: list[int]) -> None:
    """Answer each request with a rollout or a failure, until the pipe closes."""
    with suppress(EOFError, OSError), ExitStack() as stack:
        collector = None
        while True:
            try:
                collector = collector or stack.enter_context(closing(collector_from(recipe, numbers)))
            except Exception as error:
                connection.recv_bytes()
                connection.send(_failure(error))
                continue
            request = connection.recv_bytes()
            try:
                answer: object = collector.collect(cloudpickle.loads(request))
            except Exception as error:
                answer = _failure(error)
            connection.send(answer)


def _failure(error: Exception) -> tuple[SafePOError, str]:
    failure = error if isinstance(error, SafePOError) else SafePOError(f"A worker failed: {error!r}")
    return failure, traceback.format_exc()
