"""Looking into a user's objects: what they can reach, and what they keep from one episode to the next."""

import functools
import random
import sys
import types
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from safe_po.system.sources import is_users_module

_MOST_PARTS, _MOST_ITEMS, _DEEPEST = 20_000, 300, 8
_LARGEST_ARRAY = 1_000_000
# Their objects may lead to a user's, but the state of their own is the adapters' business.
_LIBRARIES = {"gymnasium", "stable_baselines3", "mjlab", "isaaclab", "mani_skill", "mujoco_playground"}
_LIBRARIES |= {"isaaclab_rl", "skrl", "safe_po_envs"}
_OPAQUE = {"safe_po", "numpy", "torch", "jax", "jaxlib", "warp", "mujoco", "matplotlib", "_pytest"}
_OPAQUE |= sys.stdlib_module_names - {"types", "argparse", "__main__"}
_Number = int | float | np.number | np.bool_


class Part(NamedTuple):
    path: str
    holder: Any  # a dict, a list, a class or a closure's cell
    key: Any
    value: Any
    is_users: bool


def parts_of(roots: Iterable[Any]) -> Iterator[Part]:
    """What the roots hold or name, nearest first: attributes, items, closures and their code's globals."""
    waiting = deque((f"#{number}", root, 0, True) for number, root in enumerate(roots))
    seen: dict[int, Any] = {}
    while waiting and len(seen) < _MOST_PARTS:
        path, owner, depth, is_users = waiting.popleft()
        if id(owner) in seen or depth > _DEEPEST:
            continue
        seen[id(owner)] = owner
        if not isinstance(owner, dict | list | tuple | deque):
            is_users = _package(owner) not in _LIBRARIES
        for holder, key, value in _held_by(owner):
            yield Part(inner := f"{path}.{key}", holder, key, value, is_users)
            if not (_is_data(value) or isinstance(value, str | bytes | Space)):
                waiting.append((inner, value, depth + 1, is_users))


def _package(value: Any) -> str:
    owner = value if isinstance(value, type | types.FunctionType) else type(value)
    return str(getattr(owner, "__module__", "")).partition(".")[0]


def _held_by(owner: Any) -> list[tuple[Any, Any, Any]]:
    if isinstance(owner, dict):
        return [(owner, key, value) for key, value in list(owner.items())[:_MOST_ITEMS]]
    if isinstance(owner, list | tuple | deque):
        return [(owner, index, value) for index, value in enumerate(list(owner)[:_MOST_ITEMS])]
    if isinstance(owner, types.FunctionType):
        return _named_by(owner)
    if isinstance(owner, types.MethodType | functools.partial | staticmethod | classmethod | property):
        names = ("__self__", "__func__", "func", "args", "keywords", "fget")
        return [(None, name, getattr(owner, name)) for name in names if hasattr(owner, name)]
    if isinstance(owner, type):
        kinds = (kind for kind in owner.__mro__ if is_users_module(kind.__module__))
        return [(kind, name, value) for kind in kinds for name, value in vars(kind).items()]
    if _package(owner) in _OPAQUE or not isinstance(attributes := getattr(owner, "__dict__", None), dict):
        return []
    return [*((attributes, name, value) for name, value in attributes.items()), (None, "class", type(owner))]


def _named_by(function: types.FunctionType) -> list[tuple[Any, Any, Any]]:
    found: list[tuple[Any, Any, Any]] = [(None, "defaults", (function.__defaults__, function.__kwdefaults__))]
    found += _held_by(vars(function))
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the cell is empty
            found.append((cell, name, cell.cell_contents))
    if not is_users_module(function.__module__):
        return found
    codes, names = [function.__code__], dict[str, None]()
    for code in codes:
        codes += (each for each in code.co_consts if isinstance(each, types.CodeType))
        names |= dict.fromkeys(code.co_names)
    spaces = [function.__globals__]
    for value in (*(spaces[0].get(name) for name in names), *(each[2] for each in found)):
        if isinstance(value, types.ModuleType) and is_users_module(value.__name__):
            spaces.append(vars(value))
    return found + [(space, name, space[name]) for space in spaces for name in names if name in space]


def is_array(value: Any) -> bool:
    return isinstance(value, (np.ndarray, getattr(sys.modules.get("torch"), "Tensor", np.ndarray)))


def _is_data(value: Any) -> bool:
    if isinstance(value, list | deque):
        return all(isinstance(item, _Number) or is_array(item) for item in list(value)[:3])
    return value is None or isinstance(value, _Number) or is_array(value)


def _generator_state(value: Any) -> Any:
    """None for what is no random generator."""
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.random.RandomState) or (
        _package(value) == "torch" and hasattr(value, "get_state")
    ):
        return None if isinstance(value, type) else value.get_state()
    return value.getstate() if type(value) is random.Random else None


def _set_generator(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


def are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return are_equal(list(first.values()), list(second.values()))
    if isinstance(first, list | tuple | deque) and isinstance(second, list | tuple | deque):
        return len(first) == len(second) and all(map(are_equal, first, second))
    with suppress(Exception):  # what cannot be compared is taken to differ
        same = (first == second) | ((first != first) & (second != second))  # NaN is the same as NaN
        return bool(same if isinstance(same, bool) else same.all() and first.shape == second.shape)
    return False


class Snapshot(NamedTuple):
    data: dict[str, Any]  # numbers, arrays and lists of them, by path
    generators: dict[str, Any]  # the state of each, by path


class LastingState:
    """Saves and restores the Python state of some objects, so that a trial can show what that state does.

    Snapshots are known by their labels, so that another process can ask for them.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        self._roots, self.snapshots = list(roots), dict[str, Snapshot]()

    def save(self, label: str) -> None:
        snapshot = self.snapshots[label] = Snapshot({}, {})
        for part in self._parts():
            if (state := _generator_state(part.value)) is not None:
                snapshot.generators[part.path] = state
            elif part.is_users and part.holder is not None and _is_data(part.value):
                with suppress(Exception):  # what cannot be copied is left to the check during training
                    if np.prod(getattr(part.value, "shape", ())) <= _LARGEST_ARRAY:
                        snapshot.data[part.path] = deepcopy(part.value)

    def restore(self, data: str, generators: str) -> None:
        """Take the data from the snapshot of one label, and the generators from that of another."""
        values, states = self.snapshots[data].data, self.snapshots[generators].generators
        for part in list(self._parts()):
            if part.path in states and _generator_state(part.value) is not None:
                _set_generator(part.value, states[part.path])
            elif (
                part.path in values and _is_data(part.value) and not are_equal(part.value, values[part.path])
            ):
                with suppress(TypeError, ValueError, RuntimeError):  # it is in a tuple, or is read-only
                    _put(part, deepcopy(values[part.path]))

    def changed(self, first: str, second: str) -> list[str]:
        """The names of the data that differ between two snapshots."""
        before, after = self.snapshots[first].data, self.snapshots[second].data
        paths = (path for path in before if path in after and not are_equal(before[path], after[path]))
        return [path.rpartition(".")[2] for path in paths]

    def extrapolate(self, first: str, second: str, label: str, times: int) -> list[str]:
        """Save the second snapshot under `label`, as if each counter had gone on rising `times` more often.

        It returns the counters' names.
        """
        before, after = self.snapshots[first].data, self.snapshots[second]
        counters = {
            path: value + times * (value - before[path])
            for path, value in after.data.items()
            if _has_risen(before.get(path), value)
        }
        self.snapshots[label] = after._replace(data=after.data | counters)
        return [path.rpartition(".")[2] for path in counters]

    def _parts(self) -> Iterator[Part]:
        shared = [np.random.mtrand._rand, random.random.__self__]  # type: ignore[attr-defined]
        shared.append(getattr(sys.modules.get("torch"), "default_generator", None))
        yield from (Part(f"global.{number}", None, None, each, False) for number, each in enumerate(shared))
        yield from parts_of(self._roots)


def _has_risen(before: Any, after: Any) -> bool:
    if type(before) is not type(after) or isinstance(after, bool | np.bool_):
        return False
    if is_array(after):
        is_wide = str(after.dtype).endswith(("int64", "float32", "float64"))
        return (
            is_wide and before.shape == after.shape and bool((after > before).all()) and 0 not in after.shape
        )
    return isinstance(after, _Number) and bool(after > before)


def _put(part: Part, value: Any) -> None:
    """Arrays and lists are changed in place, since other names may refer to them."""
    if is_array(part.value) and is_array(value) and part.value.shape == value.shape:
        part.value[...] = value
    elif isinstance(part.value, list | deque) and isinstance(value, list | deque):
        part.value.clear()
        part.value.extend(value)
    elif isinstance(part.holder, types.CellType):
        part.holder.cell_contents = value
    elif isinstance(part.holder, type):
        setattr(part.holder, part.key, value)
    else:
        part.holder[part.key] = value
