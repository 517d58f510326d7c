"""Joining a cluster, and starting actors on it."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from safe_po.system.errors import InputError, SafePOError
from safe_po.system.version import __version__

MAX_ATTEMPTS = 4  # at one piece of work, since the work itself may be what brings nodes down
_SECONDS_TO_ANSWER = 5
_ADDRESSES = "Give HOST:PORT as `ray start --head` printed it, ray://HOST:PORT for Ray Client, or auto."


class Cluster:
    def __init__(self, ray: Any) -> None:
        self._ray = ray

    def cores(self) -> int:
        return int(self._ray.cluster_resources().get("CPU", 0))

    def free_cores(self) -> int:
        return int(self._ray.available_resources().get("CPU", 0))

    def most_cores_of_a_node(self) -> int:
        return int(max(node["Resources"].get("CPU", 0) * node["Alive"] for node in self._ray.nodes()))

    def start(self, kind: type[Any], *arguments: Any, cores: int) -> Any:
        """An actor whose `call(name, ...)` reaches an instance of `kind`. It waits for its cores."""
        actor = self._ray.remote(_host_class()).options(num_cpus=cores, scheduling_strategy="SPREAD")
        return actor.remote(__version__, kind.__module__, kind.__name__, *arguments)

    def share(self, value: Any) -> Any:
        """A handle to give `start` in its place, so that it is sent to each node once."""
        return self._ray.put(value)

    def stop(self, actor: Any) -> None:
        self._ray.kill(actor)

    def dismiss(self, actors: list[Any]) -> None:
        """Stop them, once they have had a moment to clear up."""
        if calls := [actor.call.remote("close") for actor in actors]:
            self._ray.wait(calls, num_returns=len(calls), timeout=_SECONDS_TO_ANSWER)
        for actor in actors:
            self.stop(actor)

    def ready(self, calls: list[Any], timeout: float) -> list[Any]:
        return self._ray.wait(calls, timeout=timeout)[0]

    def result(self, call: Any) -> Any:
        """Raises `NodeLostError` if the actor or its answer is gone."""
        errors = self._ray.exceptions
        try:
            answer = self._ray.get(call)
        except errors.RayTaskError as error:
            if isinstance(error.cause, ImportError):
                raise SafePOError(f"A node cannot do the work: {error.cause}. Install it there.") from error
            raise SafePOError(f"A node failed: {error.cause!r}") from error
        except errors.RayError as error:
            raise NodeLostError(str(error).strip().splitlines()[0]) from error
        if isinstance(answer, SafePOError):
            raise answer
        return answer


class NodeLostError(SafePOError):
    pass


def _host_class() -> type[Any]:
    # Made here so that it travels by value, and can say what is wrong on a node that lacks safe_po.
    class Host:
        def __init__(self, version: str, module: str, name: str, *arguments: Any) -> None:
            self._wanted, self._inner = (version, module, name, arguments), None

        def call(self, method: str, *given: Any) -> Any:
            import importlib

            package = importlib.import_module("safe_po")
            version, module, name, arguments = self._wanted
            if package.__version__ != version:
                raise ImportError(f"it has safe_po {package.__version__}, and the job needs {version}")
            try:
                self._inner = self._inner or getattr(importlib.import_module(module), name)(*arguments)
                return getattr(self._inner, method)(*given)
            except package.SafePOError as error:
                return error  # raised, Ray would wrap its message in a traceback

    return Host


def require_ray(address: str) -> None:
    if find_spec("ray") is None:
        raise InputError(
            "--ray needs the package ray. Install it here and on each node: pip install 'ray[client]'"
        )
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port and parts.scheme in ("", "ray")):
        raise InputError(f"--ray cannot be {address!r}. {_ADDRESSES}")
    try:  # Ray itself would go on trying for minutes
        socket.create_connection((host, port), _SECONDS_TO_ANSWER).close()
    except OSError as error:
        raise InputError(f"No Ray cluster answers at {address} ({error}). {_ADDRESSES}") from error


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    """Never starts a cluster. A connection that the caller's program has made is used, and left open."""
    require_ray(address)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    if ray.is_initialized():
        yield Cluster(ray)
        return
    try:
        ray.init(address, logging_level=logging.ERROR)
    except Exception as error:
        reason = str(error).strip().splitlines()[0].rstrip(".")
        raise InputError(
            f"Cannot join the Ray cluster at {address}: {reason}. HOST:PORT and auto need this machine to be "
            "one of its nodes; from outside, use ray://HOST:10001."
        ) from error
    try:
        yield Cluster(ray)
    finally:
        ray.shutdown()
