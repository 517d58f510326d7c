"""References to users' code, `file.py:name` or `package.module:name`: what a run stores in place of code."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PureWindowsPath
from types import ModuleType
from typing import Any, Literal

import cloudpickle

from safe_po.system import paths
from safe_po.system.errors import InputError, SafePOWarning, suggest, user_code_error

INFO_PREFIX = "info:"  # a cost that is read from `info`, and so is no code


def is_reference(text: str) -> bool:
    source, _, name = text.rpartition(":")
    return bool(source) and name.isidentifier() and not text.startswith(INFO_PREFIX)


def load(reference: str, kind: Literal["function", "class"] = "function") -> Callable[..., Any]:
    """Import the callable that `reference` names. This runs the user's file."""
    source, _, name = reference.rpartition(":")
    module = _import_file(_file(source)) if _is_file(source) else import_module(source)
    target = getattr(module, name, None)
    if not callable(target):
        is_kind = inspect.isclass if kind == "class" else inspect.isfunction
        found = [key for key, value in vars(module).items() if is_kind(value)]
        hint = suggest(name, found) or f" It has: {', '.join(found) or 'none'}."
        raise InputError(f"{source} has no {kind} {name!r}.{hint}")
    return target


def reference_to(target: object) -> str | None:
    """A reference that holds from any folder, or None for a lambda, an instance or anything in `__main__`."""
    if isinstance(target, str):
        source, _, name = target.rpartition(":")
        return (
            f"{paths.at_home(_absolute(source))}:{name}"
            if is_reference(target) and _is_file(source)
            else target
        )
    name = getattr(target, "__qualname__", "")
    module = sys.modules.get(getattr(target, "__module__", ""))
    if module is None or module.__spec__ is None or module.__name__ == "__main__":
        return None
    if getattr(module, name, None) is not target:
        return None
    if not module.__spec__.parent and module.__spec__.has_location:
        return f"{paths.at_home(Path(str(module.__spec__.origin)))}:{name}"
    return f"{module.__name__}:{name}"


def from_anywhere(code: Any) -> Any:
    """A reference with its file's full path. An object stays as it is."""
    return reference_to(code) if isinstance(code, str) else code


def location(reference: str) -> Path | None:
    """The file that a reference names, or else where its top-level module lies. Nothing is run."""
    source = reference.rpartition(":")[0]
    if _is_file(source):
        return _file(source)
    _search_in(Path.cwd())
    spec = importlib.util.find_spec(source.partition(".")[0])
    if spec is None:
        raise _no_module(source)
    places = [*(spec.submodule_search_locations or ()), spec.origin if spec.has_location else None]
    return Path(places[0]).resolve() if places[0] else None


def short_name(text: str) -> str:
    """A reference without its file's folder. Any other text stays as it is."""
    if not is_reference(text):
        return text
    source, _, name = text.rpartition(":")
    return f"{PureWindowsPath(source).name}:{name}"


def file_hash(reference: str) -> str | None:
    """SHA-256 of the file that defines the referenced code, where there is one."""
    if not is_reference(reference):
        return None
    source = reference.rpartition(":")[0]
    file = _file(source) if _is_file(source) else getattr(import_module(source), "__file__", None)
    return hashlib.sha256(Path(file).read_bytes()).hexdigest() if file else None


def warn_of_changes(hashes: Mapping[str, str], in_use: Iterable[object]) -> bool:
    """Warn of any code in use whose file differs from when `hashes` were stored, and say if any did."""
    has_warned = False
    for reference in map(reference_to, in_use):
        if reference and reference in hashes and file_hash(reference) != hashes[reference]:
            message = f"The file of {reference} has changed since that run, so results may differ."
            warnings.warn(message, SafePOWarning, stacklevel=1)
            has_warned = True
    return has_warned


def _is_file(source: str) -> bool:
    return source.endswith(".py")


def _absolute(source: str) -> Path:
    return paths.here(Path(source)).resolve()


def _file(source: str) -> Path:
    path = _absolute(source)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give the path to it as FILE.py:NAME.")
    return path


def _search_in(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _import_file(path: Path) -> ModuleType:
    # Named by content, so that a file runs once however often it is named, and again once edited.
    name = "_safe_po_user_" + hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:16]
    if name not in sys.modules:
        _search_in(path.parent)  # as for a script, its neighbours can be imported
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            raise user_code_error(f"Importing {path}", error, "Fix the file") from error
        cloudpickle.register_pickle_by_value(sys.modules[name])  # no worker can import it by that name
    return sys.modules[name]


def import_module(name: str) -> ModuleType:
    _search_in(Path.cwd())  # `python -m safe_po` looks here, so `safe-po` must too
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise _no_module(name) from error
        raise user_code_error(f"Importing {name}", error, "Fix or reinstall the module") from error


def _no_module(name: str) -> InputError:
    return InputError(f"There is no module {name!r}. Install it, or name a file: FILE.py:NAME.")
