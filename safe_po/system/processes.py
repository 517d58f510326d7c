"""Child processes that answer over a pipe, and never outlive their parent."""

import atexit
import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from loky.backend import get_context

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Child:
    """Runs `target(connection, *arguments)`, in a process group that ends with it."""

    def __init__(self, target: Callable[..., None], *arguments: Any) -> None:
        # loky's processes do not import the main script again, so that needs no main guard.
        context = get_context("loky")
        self.connection, far_end = context.Pipe()
        self._process = context.Process(
            target=_enter,
            args=(os.getpid(), far_end, pickle.dumps((target, arguments))),
            env=ONE_THREAD,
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
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # with whatever its environments started
        if self._process.is_alive():
            os.kill(self._process.pid, signal.SIGKILL)
        self._process.join()


def _enter(parent: int, connection: Connection, work: bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    os.setpgid(0, 0)
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # or a terminal may stop that group when it prints
    multiprocessing.set_start_method(None, force=True)  # not loky's, for an environment's own children
    os.dup2(2, 1)  # stdout is kept for results
    sys.stdout = sys.stderr
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    # Importing MuJoCo starts a helper process, which prints a traceback if this one ends meanwhile.
    is_dismissed = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: is_dismissed.set())
    atexit.register(gc.freeze)  # or the parent waits while the last collections walk every library
    target, arguments = pickle.loads(work)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if not is_dismissed.is_set():
        target(connection, *arguments)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.25)
    os.killpg(0, signal.SIGKILL)
