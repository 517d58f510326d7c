"""The user's own files behind some code, with the modules that they import at any depth, and their hashes."""

import ast
import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import FunctionType
from typing import Any

from safe_po.system import paths

Sources = dict[str, str]  # each file's hash, by its path

MAX_BYTES = 100_000_000
# A main script also holds the call that trains, so only its definitions and what they read are hashed.
_DEFINITIONS = ":definitions"
_MODEL = re.compile(r"[\w./\\: -]{1,200}\.(xml|urdf|usda?|ya?ml|toml)", re.IGNORECASE)
_OURS = ("safe_po", "safe_po_envs")


def sources_of(code: Iterable[Any]) -> Sources:
    """`code` holds references that have been imported, objects, and the paths of data files."""
    found: dict[Path, str] = {}
    waiting = [root for each in code for root in _roots(each)]
    while waiting:
        file, suffix = waiting.pop()
        if (file := file.resolve()) not in found and file.is_file():
            found[file] = suffix
            if file.suffix == ".py" and not _is_installed(file):
                waiting += ((module, "") for module in _imported(file) if not _is_installed(module))
                waiting += ((model, "") for model in _models_named_in(file))
    names = sorted(f"{paths.at_home(file)}{suffix}" for file, suffix in found.items())
    return {name: digest for name in names if (digest := present_hash(name))}


def present_hash(name: str) -> str | None:
    """None if the file cannot be read. Nothing is run, and a clone's other line ends change nothing."""
    file = paths.here(Path(file_of(name)))
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= MAX_BYTES:
            content = file.read_bytes().replace(b"\r\n", b"\n")
            return hashlib.sha256(
                _definitions(content) if name.endswith(_DEFINITIONS) else content
            ).hexdigest()
    return None


def file_of(name: str) -> str:
    return name.removesuffix(_DEFINITIONS)


def _roots(code: Any) -> Iterator[tuple[Path, str]]:
    if isinstance(code, Path):
        yield code, ""
        return
    if isinstance(code, str):
        module = code.rpartition(":")[0]
        if module.endswith(".py"):
            yield paths.here(Path(module)), ""
            return
    else:
        code = getattr(code, "func", code)
        module = getattr(code, "__module__", None) or ""
    file = getattr(sys.modules.get(module), "__file__", None)
    if module == "__main__":  # a sweep's process has another, but each function knows its own file
        parts = [code, *vars(code if isinstance(code, type) else type(code)).values()]
        file = next((part.__code__.co_filename for part in parts if isinstance(part, FunctionType)), file)
    if file and module.partition(".")[0] not in _OURS and not _is_installed(Path(file)):
        yield Path(file), _DEFINITIONS * (module == "__main__")


def is_users_module(name: str | None) -> bool:
    """Whether a module is neither ours, Python's nor an installed package's."""
    package, file = (name or "").partition(".")[0], getattr(sys.modules.get(name or ""), "__file__", None)
    if package in _OURS or (package in sys.stdlib_module_names and package != "__main__"):
        return False
    return not (file and _is_installed(Path(file)))


@lru_cache(1000)
def _is_installed(file: Path) -> bool:
    libraries = (Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib"))
    return "site-packages" in file.parts or any(map(file.resolve().is_relative_to, libraries))


def _imported(file: Path) -> Iterator[Path]:
    for level, name in _imports(file.read_bytes()):
        if not level and name.partition(".")[0] in _OURS:
            continue
        search = [str(file.parents[:level][-1])] if level else [*sys.path, str(file.parent)]
        for part in name.split("."):  # each package on the way is imported too
            spec = PathFinder.find_spec(part, search)
            if spec and spec.origin:
                yield Path(spec.origin)
            search = list(spec.submodule_search_locations or ()) if spec else []


def _models_named_in(file: Path) -> Iterator[Path]:
    """Where the model and settings files may be whose names stand in its code."""
    for node in ast.walk(_parsed(file.read_bytes())):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and _MODEL.fullmatch(node.value):
            yield from (folder / node.value for folder in (file.parent, Path()))


@lru_cache(1000)
def _imports(source: bytes) -> list[tuple[int, str]]:
    """Each name that may be a module, with its number of leading dots."""
    found = []
    for node in ast.walk(_parsed(source)):
        if isinstance(node, ast.Import):
            found += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            found += [(node.level, ".".join(filter(None, (node.module, alias.name)))) for alias in node.names]
            found += [(node.level, "__init__")] * (node.level > 0)
        elif isinstance(node, ast.Call) and node.args and ast.unparse(node.func).endswith("import_module"):
            found += [(0, str(node.args[0].value))] if isinstance(node.args[0], ast.Constant) else []
    return found


def _definitions(source: bytes) -> bytes:
    tree = _parsed(source)
    nodes: list[ast.AST] = [
        node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Lambda)
    ]
    for statement in reversed(tree.body):
        read = {name.id for node in nodes for name in ast.walk(node) if isinstance(name, ast.Name)}
        if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign) and any(
            isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store) and name.id in read
            for name in ast.walk(statement)
        ):
            nodes.append(statement)
    return "\n".join(map(ast.unparse, nodes)).encode()


@lru_cache(100)
def _parsed(source: bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module([], [])
