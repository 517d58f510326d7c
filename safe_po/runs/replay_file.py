"""The file that holds an off-policy run's steps. It only grows, so a checkpoint adds what is new.

Each part is its length and its CRC-32, and then the content of a safetensors file.
"""

import os
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load, save

from safe_po.ops import Array
from safe_po.system.errors import InputError

_HEADER = struct.Struct("<QI")


class Appended(list[dict[str, Array]]):
    """Marks a list in a learner's state whose items never change. The checkpoint holds only their number."""


class ReplayFile:
    def __init__(self, path: Path) -> None:
        self._path, self._parts, self._end = path, 0, 0

    def read(self, count: int) -> Appended:
        """The first `count` parts, which are those that the checkpoint counts."""
        parts = Appended()
        if not count:
            return parts
        try:
            with self._path.open("rb") as file:
                for _ in range(count):
                    size, check = _HEADER.unpack(file.read(_HEADER.size))
                    if zlib.crc32(content := file.read(min(size, self._path.stat().st_size))) != check:
                        raise ValueError("a checksum is wrong")
                    parts.append(load(content))
                self._parts, self._end = count, file.tell()
        except (OSError, ValueError, struct.error) as error:
            raise InputError(
                f"{self._path} is missing or damaged ({error}), and holds the run's steps. Restore it, or "
                "start a new run from this one's policy with --init."
            ) from error
        return parts

    def trim(self) -> None:
        """Drop the parts that were written after the checkpoint."""
        if self._end:
            os.truncate(self._path, self._end)

    def extend(self, parts: Sequence[dict[str, Array]]) -> None:
        """Write those of `parts` that the file lacks."""
        if len(parts) <= self._parts:
            return
        with self._path.open("ab") as file:
            file.truncate(self._end)
            for arrays in parts[self._parts :]:
                content = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
                file.write(_HEADER.pack(len(content), zlib.crc32(content)) + content)
            file.flush()
            os.fsync(file)
        self._parts, self._end = len(parts), self._path.stat().st_size
