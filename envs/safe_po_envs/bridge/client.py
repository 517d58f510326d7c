"""Safety-Gymnasium's environments as Gymnasium environments of this process."""

import itertools
import os
import pickle
import subprocess
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.utils import EzPickle

from safe_po_envs.bridge import catalogue, install, server
from safe_po_envs.bridge.install import BridgeError
from safe_po_envs.step import five_values

# Python's protocols depend on these kinds, such as IndexError to end a loop over data.contact.
_KEPT_ERRORS = {kind.__name__: kind for kind in (AttributeError, IndexError, KeyError, TypeError)}


def server_environment() -> dict[str, str]:
    # Each reset fills 190 MB of fresh memory with textures. On Linux, large pages save a third of its time.
    return {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", **os.environ}


class _Bridge:
    """One server process, which ends when the last environment lets go of it or this process ends."""

    def __init__(self, python: Path) -> None:
        command = [str(python), "-I", server.__file__]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=server_environment()
        )
        self._lock = threading.Lock()
        self.stop = weakref.finalize(self, _stop, self._process)
        self.handles = itertools.count()

    def ask(self, method: str, *arguments: Any) -> Any:
        process = self._process
        assert process.stdin and process.stdout
        with self._lock:
            try:
                if not self.stop.alive:
                    raise EOFError
                server.send(process.stdin, (method, arguments))
                failure, result = pickle.load(process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                self.stop()
                raise BridgeError(
                    f"Safety-Gymnasium's process ended with status {process.returncode}. Check for a lack of "
                    f"memory, which fewer --num-envs cures, or repair it with: {install.COMMAND}"
                ) from None
            except KeyboardInterrupt:
                self.stop()  # its late answer would be taken for the next one
                raise
        if failure:
            kind, message = failure
            raise _KEPT_ERRORS[kind](message) if kind in _KEPT_ERRORS else RuntimeError(f"{kind}: {message}")
        return result


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()


_bridges: weakref.WeakValueDictionary[int, _Bridge] = weakref.WeakValueDictionary()  # by process, for forks


class Remote:
    """An object of the other process, to be read. Numbers and arrays arrive as copies."""

    def __init__(self, env: "SafetyGymnasiumEnv", path: server.Path) -> None:
        self._env, self._path = env, path

    def _follow(self, operation: str, operand: Any) -> Any:
        path = (*self._path, (operation, operand))
        is_plain, value = self._env._ask("read", path)
        return value if is_plain else Remote(self._env, path)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._follow("attribute", name)

    def __getitem__(self, index: Any) -> Any:
        return self._follow("item", index)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._follow("call", (arguments, keywords))

    def __len__(self) -> int:
        return self._follow("attribute", "__len__")()

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return "<in Safety-Gymnasium's process: read its attributes; mujoco's functions cannot take it>"


class SafetyGymnasiumEnv(gymnasium.Env[Any, Any], EzPickle):
    """Safety-Gymnasium's task `name`, with five values a step and the cost in `info`."""

    def __init__(self, name: str, **arguments: Any) -> None:
        EzPickle.__init__(self, name, **arguments)
        if name not in catalogue.IDS:
            raise ValueError(catalogue.refusal(name))
        python = install.interpreter()
        bridge = _bridges.get(os.getpid())
        if bridge is None or not bridge.stop.alive:
            bridge = _bridges[os.getpid()] = _Bridge(python)
        self._handle = next(bridge.handles)
        about = bridge.ask("make", self._handle, name, arguments)
        self._bridge: _Bridge | None = bridge
        self.observation_space, self.action_space = _space(about["observations"]), _space(about["actions"])
        self.horizon: int = about["horizon"]
        self.render_mode = arguments.get("render_mode")
        self._diverged = False
        self.dt: float | None = None

    @property
    def model(self) -> Remote:
        return Remote(self, (("attribute", "model"),))

    @property
    def data(self) -> Remote:
        return Remote(self, (("attribute", "data"),))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        obs, info, self.dt = self._ask("reset", seed, options)
        return obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        result, self._diverged = self._ask("step", np.asarray(action))
        return five_values(result)

    def render(self) -> Any:
        return self._ask("render")

    def close(self) -> None:
        if self._bridge and self._bridge.stop.alive:
            self._ask("close")
        self._bridge = None

    def _ask(self, method: str, *arguments: Any) -> Any:
        if self._bridge is None:
            raise RuntimeError("this environment was closed")
        return self._bridge.ask(method, self._handle, *arguments)


def _space(described: Any) -> gymnasium.Space[Any]:
    if isinstance(described, dict):
        return Dict({key: _space(part) for key, part in described.items()})
    low, high = described
    return Box(low, high, dtype=low.dtype)
