"""Environments shared out among a cluster's nodes."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from safe_po.environments.copying import portable
from safe_po.environments.problem import Problem
from safe_po.rollout.ray_bundle import Bundle
from safe_po.rollout.ray_connection import MAX_ATTEMPTS, Cluster, NodeLostError, connect
from safe_po.rollout.request import Collect, Request
from safe_po.rollout.rollout import Rollout
from safe_po.rollout.workers import collector_from, recipe_for, shares
from safe_po.system import references
from safe_po.system.errors import SafePOError, SafePOWarning


@contextmanager
def open_ray_workers(
    address: str, problem: Problem, code: Sequence[Any], num_envs: int, workers: int | None
) -> Iterator[Collect]:
    """The files of the problem's code, and of the `code` that requests bring, travel to the nodes."""
    env = replace(problem.env, source=references.from_anywhere(problem.env.source))
    env = replace(env, shield=references.from_anywhere(env.shield))
    costs = [replace(cost, cost=references.from_anywhere(cost.cost)) for cost in problem.costs]
    bundle = Bundle.of(
        [env.source, env.shield, *code, *(cost.cost for cost in costs)], env.arguments.values()
    )
    recipe = recipe_for(replace(problem, env=env, costs=costs))
    with connect(address) as cluster, threadpool_limits(1, "blas"):
        if not cluster.free_cores():
            warnings.warn("The cluster has no free core, so this run waits.", SafePOWarning, stacklevel=1)
        workers = min(workers or num_envs, max(cluster.free_cores(), 1), num_envs)
        with closing(_RayPool(cluster, bundle, recipe, shares(num_envs, workers))) as pool:
            yield pool.collect


class _RayPool:
    """Episodes depend on the request and on each environment's number alone, so lost work is asked again."""

    def __init__(self, cluster: Cluster, bundle: Bundle, recipe: bytes, numbers: list[list[int]]) -> None:
        self._cluster, self._job, self._shares = cluster, (cluster.share(bundle), recipe), numbers
        self._actors = [
            cluster.start(NodeCollector, *self._job, numbers, cores=1) for numbers in self._shares
        ]

    def collect(self, request: Request) -> Rollout:
        message = portable(request, "The network")
        places = [place for place, numbers in enumerate(self._shares) if numbers[0] < request.num_envs]
        calls = {self._actors[place].call.remote("collect", message): place for place in places}
        parts: dict[int, Rollout] = {}
        losses: Counter[int] = Counter()
        while calls:
            for call in self._cluster.ready(list(calls), timeout=1):
                place = calls.pop(call)
                try:
                    parts[place] = self._cluster.result(call)
                except NodeLostError as error:
                    losses[place] += 1
                    self._replace(place, losses[place], error)
                    calls[self._actors[place].call.remote("collect", message)] = place
        return Rollout.join([parts[place] for place in places])

    def close(self) -> None:
        self._cluster.dismiss(self._actors)

    def _replace(self, place: int, losses: int, error: NodeLostError) -> None:
        if losses >= MAX_ATTEMPTS:
            raise SafePOError(
                f"A rollout worker was lost {losses} times in one batch ({error}). Check the nodes for a "
                "lack of memory, and the environment and the costs for a crash."
            ) from error
        warnings.warn("A rollout worker was lost, and another takes its place.", SafePOWarning, stacklevel=1)
        self._cluster.stop(self._actors[place])
        # It asks for no core, since the run's other workers may hold all that are left.
        self._actors[place] = self._cluster.start(NodeCollector, *self._job, self._shares[place], cores=0)


class NodeCollector:
    def __init__(self, bundle: Bundle, recipe: bytes, numbers: list[int]) -> None:
        self._root = bundle.unpack()
        self._collector = collector_from(recipe, numbers)

    def collect(self, request: bytes) -> Rollout:
        with threadpool_limits(1, "blas"):
            return self._collector.collect(cloudpickle.loads(request))

    def close(self) -> None:
        self._collector.close()
        self._root.cleanup()
