"""A stored file names the user's files in full, and also by their places relative to the run."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from safe_po.system import paths

_KEY = "relative"


def with_relative_places(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """`content` as it is written into `folder`."""
    home = _home(folder)
    named = {
        _file(text) for text in _texts([content.get(key) for key in ("files", "sources", "init", "data")])
    }
    return content | {
        _KEY: {file: os.path.relpath(file, home) for file in sorted(named) if Path(file).is_absolute()}
    }


def relocated(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """As it is read from `folder`. A run that has moved without its project keeps the full paths."""
    home, places = _home(folder), content.get(_KEY)
    moved = {
        old: os.path.normpath(home / str(place))
        for old, place in (places if isinstance(places, dict) else {}).items()
    }
    moved = {old: new for old, new in moved.items() if os.path.exists(paths.here(Path(new)))}  # noqa: PTH110

    def visit(node: Any) -> Any:
        if isinstance(node, dict):
            return {visit(key): visit(value) for key, value in node.items()}
        if isinstance(node, list):
            return list(map(visit, node))
        return (
            moved[old] + node[len(old) :] if isinstance(node, str) and (old := _file(node)) in moved else node
        )

    return visit({key: value for key, value in content.items() if key != _KEY})


def _home(folder: Path) -> Path:
    return paths.at_home(folder.resolve())


def _file(text: str) -> str:
    file, _, name = text.rpartition(":")
    return file if file.endswith(".py") and name.isidentifier() else text


def _texts(node: Any) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    for part in [*node, *node.values()] if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _texts(part)
