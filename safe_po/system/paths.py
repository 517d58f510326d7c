"""Where a user's files lie. A cluster's node has copies under a root of its own, with their paths kept."""

import os
from pathlib import Path

ROOT_VARIABLE = "SAFE_PO_FILES_ROOT"  # in the environment, so that it holds in child processes too


def here(path: Path) -> Path:
    """Where this process finds the file that the user calls `path`."""
    root, path = os.environ.get(ROOT_VARIABLE), at_home(path)
    return Path(root, *path.parts[1:]) if root else path


def at_home(path: Path) -> Path:
    """The absolute path by which the user's own machine knows a file."""
    root = os.environ.get(ROOT_VARIABLE)
    if not root:
        return path.expanduser().absolute()
    path = Path(os.path.normpath(path.absolute()))
    return Path("/", path.relative_to(root)) if path.is_relative_to(root) else path
