"""Child processes that answer over a pipe, and never outlive their parent."""

import atexit
import gc
import multiprocessing
import os
import pickle
import secrets
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil
from loky.backend import get_context

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Child:
    """Runs `target(connection, *arguments)`, and ends whatever that started when it is joined."""

    def __init__(self, target: Callable[..., None], *arguments: Any) -> None:
        # loky's processes do not import the main script again, so that needs no main guard.
        context = get_context("loky")
        self.connection, far_end = context.Pipe()
        # Its descendants inherit this variable, so they can be found on any system, even after it crashes.
        self._mark = f"SAFE_PO_CHILD_{secrets.token_hex(8).upper()}"
        self._process = context.Process(
            target=_enter,
            args=(os.getpid(), self._mark, far_end, pickle.dumps((target, arguments))),
            env=ONE_THREAD | {self._mark: "1"},
        )
        self._process.start()
        far_end.close()

    def fate(self) -> str:
        """How it ended, once its pipe has closed unasked."""
        self._process.join(5)
        code = self._process.exitcode or 0
        return f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"

    def dismiss(self, at_once: bool) -> None:
        if at_once:
            self._process.terminate()
        self.connection.close()

    def join(self) -> None:
        self._process.join(10)
        _kill_marked(self._mark)
        self._process.join()


def free_memory() -> int:
    """The bytes that this process can still take, under the machine's, its container's and its own limits."""
    process, limits = psutil.Process(), [psutil.virtual_memory().total + psutil.swap_memory().total]
    for file in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int(Path(file).read_text()))
    used = process.memory_info()
    free = [limit - used.rss for limit in limits]
    if hasattr(process, "rlimit"):
        caps = (
            (process.rlimit(psutil.RLIMIT_AS)[0], used.vms),
            (process.rlimit(psutil.RLIMIT_DATA)[0], used.rss),
        )
        free += [cap - taken for cap, taken in caps if cap != psutil.RLIM_INFINITY]
    return max(min(free), 0)


def _kill_marked(mark: str) -> None:
    """Kill every other process that has `mark` among its environment variables."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and mark in process.environ():
                process.kill()


def _enter(parent: int, mark: str, connection: Connection, work: bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    multiprocessing.set_start_method(None, force=True)  # not loky's, for an environment's own children
    os.dup2(2, 1)  # stdout is kept for results
    sys.stdout = sys.stderr
    threading.Thread(target=_end_with, args=(parent, mark), daemon=True).start()
    # Importing MuJoCo starts a helper process, which prints a traceback if this one ends meanwhile.
    is_dismissed = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: is_dismissed.set())
    atexit.register(gc.freeze)  # or the parent waits while the last collections walk every library
    target, arguments = pickle.loads(work)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if not is_dismissed.is_set():
        target(connection, *arguments)


def _end_with(parent: int, mark: str) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    _kill_marked(mark)
    os._exit(1)
