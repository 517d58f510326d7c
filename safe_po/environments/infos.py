"""A simulator's info, whether it is a dict of arrays or a dict for each environment."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from safe_po.ops import Array
from safe_po.system.errors import InputError
from safe_po_envs.step import as_number, describe

FINAL_OBS = ("final_obs", "final_observation", "terminal_observation")
FINAL_INFO = "final_info"


def host(value: Any) -> Array:
    """From an array of NumPy's, torch's or JAX's, on any device."""
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def as_array(value: Any) -> Any:
    """An array of any library stays where it is."""
    return value if hasattr(value, "__dlpack__") else host(value)


def wrong_length(what: str, value: Any, count: int) -> InputError:
    given = f"a list of {len(value)}" if isinstance(value, list | tuple) else f"{describe(value):.80}"
    return InputError(
        f"The simulator gave {given} as its {what}, and its num_envs is {count}. "
        "Give one value for each environment."
    )


def per_env(what: str, value: Any, count: int) -> Array:
    """A number for each environment, as a new array."""
    try:
        if (array := host(value)).shape in ((count,), (count, 1)):
            return array.astype(np.float64).ravel()
    except (TypeError, ValueError):
        pass
    raise wrong_length(what, value, count)


def is_listed(value: Any) -> bool:
    """Whether it holds an object for each environment, rather than being one array of numbers."""
    return isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object)


def each_of(info: Any, key: str, count: int) -> list[Any]:
    """Each environment's value, or None."""
    if isinstance(info, Mapping) and key in info:
        info = _split({name: info[name] for name in (key, f"_{key}") if name in info}, count)
    return [each.get(key) for each in info] if is_listed(info) and len(info) == count else [None] * count


class Infos(Mapping[str, Array]):
    """Those of the environments `rows`, with the last step's in place of a reset's where an episode `ended`.

    As a mapping, it gives a key's array, with NaN for an environment that lacks the key.
    """

    def __init__(self, info: Any, count: int, rows: Array, ended: Array) -> None:
        if not (isinstance(info, Mapping) or (is_listed(info) and len(info) == count)):
            raise wrong_length("info", info, count)
        self._info, self._count, self._rows, self._ended = info, count, rows, ended
        self._final = info.get(FINAL_INFO) if isinstance(info, Mapping) and ended.any() else None

    def dicts(self) -> list[dict[str, Any]]:
        latest = _split(self._info, self._count)
        finals = [None] * self._count if self._final is None else _split(self._final, self._count)
        merged = []
        for row in self._rows.tolist():
            info = dict(latest[row])
            final = (finals[row] or info.get(FINAL_INFO)) if self._ended[row] else None
            if self._may_be_of_all and not self._ended[row]:
                final = {
                    key: value
                    for key, value in (finals[row] or {}).items()
                    if key not in info or (as_number(info[key]) == 0 and math.isfinite(as_number(value)))
                }
            merged.append(info if not final else dict(final) if self._is_of_reset else info | final)
        return merged

    def __getitem__(self, key: str) -> Array:
        if not isinstance(self._info, Mapping):
            raise KeyError(key)
        values, present = _column(self._info, key, self._count)
        if self._final is not None:
            last, is_given = _column(self._final, key, self._count)
            is_given &= self._ended | (self._may_be_of_all & _is_more(last, values, present))
            present = present & ~self._ended if self._is_of_reset else present
            if is_given.any():
                values = _where(is_given, last, values) if present.any() else last
                present = present | is_given
        if not (present := present[self._rows]).any():
            raise KeyError(key)
        return values[self._rows] if present.all() else _where(present, values[self._rows], math.nan)

    def __iter__(self) -> Iterator[str]:
        sources = (each for each in (self._info, self._final) if isinstance(each, Mapping))
        keys = {key: None for each in sources for key in _keys(each) if _is_per_env(each[key], self._count)}
        return (key for key in keys if key in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        """Whether its arrays are all that the info holds for each environment."""
        return isinstance(self._info, Mapping)

    @property
    def _may_be_of_all(self) -> bool:
        """Some put every row's info in the final one, and leave the reset's in its place."""
        return isinstance(self._final, Mapping) and not self._is_of_reset

    @property
    def _is_of_reset(self) -> bool:
        """Gymnasium's own put only the reset's info beside the final one. Others put the step's."""
        return isinstance(self._final, Mapping) and any(str(key).startswith("_") for key in self._final)


def _is_more(last: Array, values: Array, present: Array) -> Array:
    """Where `last` has a number, and the other has none or 0."""
    if last.ndim > 1 or values.ndim > 1:
        return ~present | (
            ~values.reshape(len(values), -1).any(axis=1)
            & np.nan_to_num(last).reshape(len(last), -1).any(axis=1)
        )
    return ~present | ((values == 0) & (last != 0) & (last == last))


def total_of(result: Any, key: str, count: int) -> float | None:
    """The sum of a key over the environments, in what a batch's step returned. None if it has no such key."""
    info = result[-1] if isinstance(result, tuple) else None
    if not (isinstance(info, Mapping) or is_listed(info)):
        return None
    if isinstance(info, Mapping) and f"_{key}" not in info and hasattr(info.get(key), "nansum"):
        return info[key].nansum()  # a tensor, which stays on its device until it is needed
    values, present = _column(info, key, count)
    return float(np.nansum(values[present])) if present.any() else None


def _keys(info: Mapping[Any, Any]) -> list[Any]:
    """Without Gymnasium's masks, and what it adds at an episode's end."""
    masks = {f"_{key}" for key in info}
    return [key for key in info if key not in masks and key not in (*FINAL_OBS, FINAL_INFO)]


def _is_per_env(value: Any, count: int) -> bool:
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    return tuple(shape[:1]) == (count,) and not isinstance(value, Mapping)


def _column(source: Any, key: str, count: int) -> tuple[Array, Array]:
    """Each environment's value, and whether it has one."""
    if not isinstance(source, Mapping):
        return _numbers([(info or {}).get(key) for info in source]), np.array(
            [key in (info or {}) for info in source]
        )
    if key not in source:
        return np.zeros(count), np.zeros(count, bool)
    if not _is_per_env(value := source[key], count):
        raise wrong_length(f"info[{key!r}]", value, count)
    array = _numbers(value) if is_listed(value) else host(value)
    mask = per_env(f"info['_{key}']", source[f"_{key}"], count) if f"_{key}" in source else np.ones(count)
    return array[:, 0] if array.shape[1:] == (1,) else array, mask.astype(bool)


def _numbers(values: Sequence[Any]) -> Array:
    """Each value as a number, or else as an array like the others. NaN stands for any that is neither."""
    shapes = {
        value.shape
        for value in values
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size > 1
    }
    if len(shapes) != 1:
        return np.array(list(map(as_number, values)))
    blank = np.full(shape := shapes.pop(), math.nan)
    return np.array([value if getattr(value, "shape", None) == shape else blank for value in values])


def _where(condition: Array, first: Array, second: Any) -> Array:
    return np.where(condition.reshape(-1, *[1] * (first.ndim - 1)), first, second)


def _split(info: Any, count: int) -> Sequence[Any]:
    """A dict for each environment. What is not of each, such as a log of the whole batch, goes to all."""
    if not isinstance(info, Mapping):
        return info
    rows: list[dict[Any, Any]] = [{} for _ in range(count)]
    for key in _keys(info):
        if isinstance(value := info[key], Mapping):
            values = _split(dict(value.items()), count)
        elif is_listed(value) and _is_per_env(value, count):
            values = value
        elif _is_per_env(value, count):
            array = host(value)
            values = array.ravel().tolist() if array.size == count else list(array.copy())
        else:
            values = [value] * count
        present = np.flatnonzero(host(info[f"_{key}"])).tolist() if f"_{key}" in info else range(count)
        for row in present:
            rows[row][key] = values[row]
    return rows
