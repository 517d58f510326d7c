"""Cost functions that take a whole batch of steps at once."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial, wraps
from typing import Any

import numpy as np

from safe_po.ops import Array
from safe_po.policies.layout import Choices, Group, Layout
from safe_po.system.errors import InputError
from safe_po_envs.batch import Outcome
from safe_po_envs.step import Step

_MARK, _READER = "_safe_po_batch_cost", "_safe_po_read_simulator"


def batch_cost(function: Callable[[Step], Any]) -> Callable[[Step], Any]:
    """Mark a cost function as taking every environment's step at once, and giving a cost for each.

    Each field of its step has a row for each environment, and `info` maps each key to such an array.
    """
    if not callable(function):
        raise InputError(f"batch_cost takes a function of one step, not {function!r}.")
    marked = function if inspect.isfunction(function) else partial(function)
    setattr(marked, _MARK, True)
    return marked


def simulator_cost(function: Callable[[Any], Any]) -> Callable[[Step], Any]:
    """Make a cost of a function that takes a batched simulator, and gives each environment's cost.

    It is called after each step, before any reset. Its result stays on the simulator's device.
    """
    if not callable(function):
        raise InputError(f"simulator_cost takes a function of the simulator, not {function!r}.")

    @wraps(function)
    def cost(step: Step) -> Any:
        raise InputError("This cost is a simulator_cost, which needs a batched simulator.")

    setattr(cost, _READER, function)
    return cost


def simulator_reader(function: Any) -> Callable[[Any], Any] | None:
    return getattr(function, _READER, None)


def is_batch_cost(function: Any) -> bool:
    return getattr(function, _MARK, False) is True


def batch_step(
    layout: Layout, rows: Array, per_step: Mapping[str, Array], outcome: Outcome, state: dict[str, Any]
) -> Step:
    """`rows` gives each environment's row of the outcome and of the other fields, which are `per_step`."""
    arrays = {**per_step, "next_obs": outcome.obs, "reward": outcome.reward, "terminated": outcome.terminated}
    fields: dict[str, Any] = {name: values[rows] for name, values in arrays.items()}
    fields |= {name: _decoded(layout, fields[name]) for name in ("obs", "next_obs")}
    fields["info"] = _Info(outcome, rows)
    return Step(**fields, state=state, model=None, data=None, dt=None)


class _Info(Mapping[str, Array]):
    """Each array is made only if it is asked for."""

    def __init__(self, outcome: Outcome, rows: Array) -> None:
        self._outcome, self._rows = outcome, rows

    def __getitem__(self, key: str) -> Array:
        if (values := self._outcome.columns.get(key)) is None:
            infos = self._outcome.infos()
            if not any(key in info for info in infos):
                raise KeyError(key)
            values = np.array([info.get(key, np.nan) for info in infos])
        return values[self._rows]

    def __iter__(self) -> Iterator[str]:
        keys = self._outcome.columns or (key for info in self._outcome.infos() for key in info)
        return iter(dict.fromkeys(keys))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _decoded(layout: Layout, flat: Array) -> Any:
    """In the form in which Gymnasium batches the space."""
    if isinstance(layout, Choices):
        return layout.values(layout.largest(flat))
    if not isinstance(layout, Group):
        return flat.astype(layout.dtype).reshape(-1, *layout.shape)
    pieces = np.split(flat, np.cumsum([part.size for part in layout.parts[:-1]], dtype=int), axis=1)
    parts = tuple(map(_decoded, layout.parts, pieces))
    return parts if layout.keys is None else dict(zip(layout.keys, parts, strict=True))
