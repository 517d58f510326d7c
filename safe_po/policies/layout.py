"""How an observation of any supported space becomes one flat row of numbers, and back."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from safe_po.ops import Array
from safe_po.system.errors import InputError

Shape = tuple[int, ...]


def as_array(value: Any, name: str) -> Array:
    """From an array, a list, a number or a torch tensor."""
    try:
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"Got an {name} that is not an array of numbers ({error}).") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"Got an {name} of {value!r:.80}, where numbers are expected.")
    return array


@dataclass(frozen=True, kw_only=True)
class _Leaf:
    shape: Shape
    dtype: str = field(compare=False)

    def batch_shape(self, value: Any) -> Shape:
        """() for one value, and (count,) for a batch."""
        shape = as_array(value, "input").shape
        return shape[:1] if len(shape) > len(self.shape) else ()

    def rows(self, value: Any, batch: Shape, name: str) -> Array:
        array = as_array(value, name)
        if array.shape != batch + self.shape:
            raise InputError(
                f"Got an {name} of shape {array.shape}, where shape {batch + self.shape} is expected."
            )
        return array.reshape(*batch, math.prod(self.shape))


@dataclass(frozen=True, kw_only=True)
class Numbers(_Leaf):
    """A Box."""

    kind: Literal["numbers"] = "numbers"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def _kind(self) -> np.dtype[Any]:
        return np.dtype(self.dtype)

    def encode(self, value: Any, batch: Shape = (), name: str = "observation") -> Array:
        if not batch and type(value) is np.ndarray and (value.shape, value.dtype) == (self.shape, self._kind):
            return value.astype(np.float64).ravel()  # as at nearly every step, with nothing to check
        rows = self.rows(value, batch, name)
        # A cost function would get them cast to the space's dtype.
        if rows.dtype != self._kind and self._kind.kind != "f" and (rows.astype(self._kind) != rows).any():
            raise InputError(f"Got an {name} of {value!s:.80}, where {self.dtype} is expected.")
        return rows.astype(np.float64)

    def decode(self, rows: Array) -> list[Any]:
        """Each row as a new value of the space."""
        values = rows.astype(self._kind).reshape(-1, *self.shape)
        return list(values) if self.shape else list(map(np.array, values))

    def __str__(self) -> str:
        return f"numbers of shape {self.shape}"


@dataclass(frozen=True, kw_only=True)
class Choices(_Leaf):
    """A Discrete, MultiDiscrete or MultiBinary. Each choice is encoded one-hot."""

    counts: tuple[int, ...]
    starts: tuple[int, ...]
    kind: Literal["choices"] = "choices"

    @property
    def size(self) -> int:
        return sum(self.counts)

    @cached_property
    def spans(self) -> list[slice]:
        ends = np.cumsum(self.counts).tolist()
        return [slice(end - count, end) for end, count in zip(ends, self.counts, strict=True)]

    def indices(self, value: Any, batch: Shape, name: str) -> Array:
        """Each choice counted from 0."""
        indices = self.rows(value, batch, name) - np.array(self.starts)
        if not ((indices >= 0) & (indices < self.counts) & (indices == indices.round())).all():
            raise InputError(f"Got an {name} of {value!s:.80}, where {self} is expected.")
        return indices.astype(np.int64)

    def values(self, indices: Array) -> Array:
        return (indices + self.starts).astype(self.dtype).reshape(-1, *self.shape)

    def largest(self, scores: Array) -> Array:
        """The index of each choice's highest score, [rows, choices]."""
        return np.column_stack([scores[:, span].argmax(axis=1) for span in self.spans])

    def encode(self, value: Any, batch: Shape = (), name: str = "observation") -> Array:
        flat = np.zeros((*batch, self.size))
        np.put_along_axis(flat, self.indices(value, batch, name) + [span.start for span in self.spans], 1, -1)
        return flat

    def decode(self, rows: Array) -> list[Any]:
        return list(self.values(self.largest(rows)))

    def __str__(self) -> str:
        ranges = (
            f"{start} to {start + count - 1}" for start, count in zip(self.starts, self.counts, strict=True)
        )
        return f"a whole number from {', '.join(ranges)}"


@dataclass(frozen=True, kw_only=True)
class Group:
    """A Dict, whose keys are sorted so that their order in the space never matters, or a Tuple."""

    keys: tuple[str | int, ...] | None
    parts: tuple["Numbers | Choices | Group", ...]
    kind: Literal["group"] = "group"

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def batch_shape(self, value: Any) -> Shape:
        """A batch is a list or array of whole values, or else one dict or tuple of batches."""
        if self._is_list_of_whole_values(value):
            return (len(value),)
        return self.parts[0].batch_shape(next(iter(self._items(value, "observation").values())))

    def encode(self, value: Any, batch: Shape = (), name: str = "observation") -> Array:
        if batch and self._is_list_of_whole_values(value):
            return np.array([self.encode(item, (), name) for item in value])
        pairs = zip(self.parts, self._items(value, name).items(), strict=True)
        return np.concatenate(
            [part.encode(item, batch, f"{name}[{key!r}]") for part, (key, item) in pairs], -1
        )

    def decode(self, rows: Array) -> list[Any]:
        pieces = np.split(rows, np.cumsum([part.size for part in self.parts[:-1]], dtype=int), axis=1)
        values = zip(
            *(part.decode(piece) for part, piece in zip(self.parts, pieces, strict=True)), strict=True
        )
        return [value if self.keys is None else dict(zip(self.keys, value, strict=True)) for value in values]

    def _is_list_of_whole_values(self, value: Any) -> bool:
        if not (isinstance(value, list | np.ndarray) and len(value)):
            return False
        try:
            self.encode(value[0])
        except InputError:
            return False
        return True

    def _items(self, value: Any, name: str) -> dict[str | int, Any]:
        if self.keys is None:
            if not (isinstance(value, tuple | list | np.ndarray) and len(value) == len(self.parts)):
                raise InputError(
                    f"Got an {name} of {value!r:.80}, where a tuple of {len(self.parts)} is expected."
                )
            return dict(enumerate(value))
        if not (isinstance(value, Mapping) and set(value) == set(self.keys)):
            found = f"with the keys {list(value)}" if isinstance(value, Mapping) else f"of {value!r:.80}"
            raise InputError(f"Got an {name} {found}, where a dict of {list(self.keys)} is expected.")
        return {key: value[key] for key in self.keys}

    def __str__(self) -> str:
        names = [""] * len(self.parts) if self.keys is None else [f"{key!r}: " for key in self.keys]
        return f"({'; '.join(name + str(part) for name, part in zip(names, self.parts, strict=True))})"


Layout = Numbers | Choices | Group


def leaves(layout: Layout, name: str = "observation") -> Iterator[tuple[str, Numbers | Choices]]:
    """Each array in an observation, by name, in the order of the flat observation."""
    if isinstance(layout, Group):
        for key, part in zip(layout.keys or range(len(layout.parts)), layout.parts, strict=True):
            yield from leaves(part, f"{name}.{key}")
    else:
        yield name, layout
