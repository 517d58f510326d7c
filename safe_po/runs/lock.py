"""One writer to a folder at a time."""

import os
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from safe_po.runs import files
from safe_po.system.errors import InputError


class FolderLock:
    """Held from construction. The system frees it if the process dies, so none is ever stale."""

    def __init__(self, folder: Path) -> None:
        require_writable(folder)
        self._folder, self._file = folder, folder / files.LOCK
        self._made = list(takewhile(lambda path: not path.exists(), (folder, *folder.parents)))
        self._is_new = not self._file.exists()
        self._lock = FileLock(self._file, thread_local=False)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another process is training in {folder}. Wait for it, stop it, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot lock {folder}: {error.strerror}. Choose another --out.") from error

    def close(self, leave_no_trace: bool = False) -> None:
        if leave_no_trace and self._is_new and self._lock.is_locked:
            with suppress(OSError):  # a folder that others have filled meanwhile stays
                self._file.unlink()
                for folder in self._made:
                    folder.rmdir()
        self._lock.release()


def require_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{nearest} is not a folder that can be written to. Choose another --out.")
