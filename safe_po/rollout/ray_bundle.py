"""The user's files that travel with a job, so that nodes need no shared disk."""

import os
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from safe_po.runs import files
from safe_po.system import paths, references
from safe_po.system.errors import InputError
from safe_po_envs.bridge import catalogue

MAX_BYTES = 200_000_000
MAX_FILES = 10_000
_OURS = ("safe_po", "safe_po_envs")
# A folder that holds one of these is an environment, a run or a report, and no part of the user's code.
_MARKS = ("pyvenv.cfg", "conda-meta", files.PROGRESS, files.LOCK, "summary.tex")


@dataclass(frozen=True)
class Bundle:
    contents: dict[Path, bytes]
    search_path: list[Path]
    working_folder: Path

    @classmethod
    def of(cls, code: Iterable[Any], values: Iterable[Any], named: Iterable[Path] = ()) -> "Bundle":
        """The folders of `code`, and of any of `values` that is a path, and just the `named` files."""
        folders, search_path = set(), set()
        for place in filter(None, map(_place_of, code)):
            folders.add(place if place.is_dir() else place.parent)
            search_path.add(place.parent)
        for value in values:  # such as a robot's XML, whose meshes lie beside it
            if isinstance(value, str) and os.path.isfile(value):  # noqa: PTH113  (which takes any text)
                folders.add(Path(value).resolve().parent)
        found, size = set(), 0
        walked = ((folder, file) for folder in sorted(folders) for file in _files_under(folder))
        for folder, file in chain(((file, file) for file in named), walked):
            size += 0 if file in found else file.stat().st_size
            found.add(file)
            if size > MAX_BYTES or len(found) > MAX_FILES:
                raise InputError(
                    f"With {folder}, the job is over the {MAX_FILES:,} files or {MAX_BYTES:,} bytes that can "
                    "travel. Keep your code in a folder of its own, or install it on the nodes as a package."
                )
        try:
            return cls({file: file.read_bytes() for file in found}, sorted(search_path), Path.cwd())
        except OSError as error:
            raise InputError(
                f"Cannot send {error.filename}: {error.strerror}. Keep your code in a folder of its own."
            ) from error

    def unpack(self) -> tempfile.TemporaryDirectory[str]:
        """Make this process, and those that it starts, find the files as the user's machine does."""
        root = tempfile.TemporaryDirectory(prefix="safe_po-")
        os.environ[paths.ROOT_VARIABLE] = str(Path(root.name).resolve())
        for file, content in self.contents.items():
            paths.here(file).parent.mkdir(parents=True, exist_ok=True)
            paths.here(file).write_bytes(content)
        paths.here(self.working_folder).mkdir(parents=True, exist_ok=True)
        os.chdir(paths.here(self.working_folder))
        sys.path[:0] = [str(paths.here(folder)) for folder in self.search_path]
        return root


def _place_of(code: Any) -> Path | None:
    """The file or package of a reference, an id with a module, or an object, unless it is installed."""
    if isinstance(code, str):
        if ":" not in code or code.startswith((references.INFO_PREFIX, f"{catalogue.PROVIDER}:")):
            return None
        module, place = code.split(":")[0].split(".")[0], references.location(code)
    else:
        module = getattr(getattr(code, "func", getattr(code, "unwrapped", code)), "__module__", "") or ""
        module = module.partition(".")[0]
        loaded = sys.modules.get(module)
        known = [*getattr(loaded, "__path__", ()), getattr(loaded, "__file__", None)][0]
        place = Path(known).resolve() if known else None
    libraries = [Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib")]
    is_file = isinstance(code, str) and code.rpartition(":")[0].endswith(".py")
    is_installed = module in _OURS or any(place and place.is_relative_to(library) for library in libraries)
    return place if is_file or not is_installed else None


def _files_under(folder: Path) -> Iterator[Path]:
    for parent, children, names in os.walk(folder):
        children[:] = [
            child
            for child in children
            if not child.startswith((".", "__pycache__"))
            and not any(Path(parent, child, mark).exists() for mark in _MARKS)
        ]
        visible = (Path(parent, name) for name in names if not name.startswith("."))
        yield from filter(Path.is_file, visible)
