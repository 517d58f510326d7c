"""Runs as a script under Safety-Gymnasium's Python 3.10, where nothing of safe_po can be imported.

It answers each pickled (method, arguments) on stdin with a pickled (failure, result) on stdout.
"""

import contextlib
import io
import os
import pickle
import signal
import sys
import warnings
from typing import IO, Any

import numpy as np

Path = tuple[tuple[str, Any], ...]  # from the simulation to a value: attributes, items and calls


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """NumPy 1 cannot read NumPy 2's own pickles."""
        if isinstance(value, np.ndarray):
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        if isinstance(value, np.generic):
            return type(value.item()), (value.item(),)
        return NotImplemented


def send(stream: IO[bytes], message: Any) -> None:
    buffer = io.BytesIO()  # so that a message that cannot be pickled sends nothing
    _Pickler(buffer, protocol=5).dump(message)
    stream.write(buffer.getvalue())
    stream.flush()


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, np.ndarray | np.generic | int | float | str | bytes)


def _describe(space: Any) -> Any:
    if hasattr(space, "spaces"):
        return {key: _describe(part) for key, part in space.spaces.items()}
    return space.low, space.high


class _Server:
    def __init__(self) -> None:
        # Its import prints a notice on tasks of another package.
        with contextlib.redirect_stderr(io.StringIO()):
            import gymnasium
            import mujoco
            import safety_gymnasium

        mujoco.set_mju_user_warning(lambda message: None)  # or it writes MUJOCO_LOG.TXT
        warnings.simplefilter("ignore", DeprecationWarning)  # or each instance of a -v0 task advises -v1
        self._spec = gymnasium.spec
        first, last = mujoco.mjtWarning.mjWARN_BADQPOS, mujoco.mjtWarning.mjWARN_BADQACC
        self._unstable = slice(int(first), int(last) + 1)
        self._make = safety_gymnasium.make
        self._envs: dict[int, Any] = {}

    def make(self, handle: int, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        if "config" in arguments:  # which would otherwise replace the entry that names the robot
            arguments["config"] = self._spec(name).kwargs.get("config", {}) | arguments["config"]
        env = self._envs[handle] = self._make(name, disable_env_checker=True, **arguments)
        return {
            "observations": _describe(env.observation_space),
            "actions": _describe(env.action_space),
            "horizon": env.spec.max_episode_steps,
        }

    def reset(self, handle: int, seed: int | None, options: Any) -> tuple[Any, dict[str, Any], float]:
        env = self._envs[handle]
        obs, info = env.reset(seed=seed, options=options)
        simulation = self._simulation(handle)
        frames = getattr(simulation, "frame_skip", None) or simulation.sim_conf.frameskip_binom_n
        return obs, info, simulation.model.opt.timestep * frames

    def step(self, handle: int, action: Any) -> tuple[Any, bool]:
        result = self._envs[handle].step(action)
        return result, any(self._simulation(handle).data.warning.number[self._unstable])

    def render(self, handle: int) -> Any:
        return self._envs[handle].render()

    def read(self, handle: int, path: Path) -> tuple[bool, Any]:
        """Whether the value at `path` can be sent, and if so the value."""
        value = self._simulation(handle)
        for operation, operand in path:
            if operation == "call":
                value = value(*operand[0], **operand[1])
            else:
                value = getattr(value, operand) if operation == "attribute" else value[operand]
        return (True, value) if _is_plain(value) else (False, None)

    def close(self, handle: int) -> None:
        self._envs.pop(handle).close()

    def _simulation(self, handle: int) -> Any:
        env = self._envs[handle].unwrapped
        return getattr(env, "task", env)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the main process to handle
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    server = _Server()
    with contextlib.suppress(EOFError, BrokenPipeError), answers:
        while True:
            method, arguments = pickle.load(sys.stdin.buffer)
            try:
                send(answers, (None, getattr(server, method)(*arguments)))
            except Exception as error:
                send(answers, ((type(error).__name__, str(error)), None))


if __name__ == "__main__":
    main()
