"""A cost may be an array. The constraint NAME then stands for its members, NAME.0, NAME.1 and so on."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from safe_po.system.array_names import split_member
from safe_po.system.errors import InputError

T = TypeVar("T")
Table = dict[str, Any]
MAX_MEMBERS = 128
MEMBER, SIZE, OF_MEMBERS = "member", "size", "of members"  # keys of a constraint's table
_STORED_KEYS = {"cost", "limit", "discount", "worst", "gamma", "gae_lambda"}


class Stored(Table):
    """A constraint from a run's config.json, which knows its size."""


def collapsed(constraints: Iterable[T]) -> list[T | Table]:
    """A run stores each member as a table. These become one again, whose values are lists."""
    found: dict[Any, Any] = {}
    for place, each in enumerate(constraints):
        if not (isinstance(each, Mapping) and each.get(MEMBER)):
            found[place] = (
                Stored(each, size=None) if isinstance(each, Mapping) and each.keys() >= _STORED_KEYS else each
            )
            continue
        (index, size), name = each[MEMBER], split_member(each["name"])[0]
        array = found.setdefault(name, Stored(name=name, cost=each["cost"], size=size))
        for key in each.keys() - {"name", "cost", MEMBER}:
            array.setdefault(key, [None] * size)[index] = each[key]
    return list(found.values())


def expanded(name: str, draft: Table, size: int | None) -> Iterator[tuple[str, Table]]:
    """Each member's own table. `size` is None for a cost that is one number."""
    own = draft.get(OF_MEMBERS, {})
    lists = {
        key: values
        for key, value in draft.items()
        if key not in ("name", "cost") and (values := listed(value)) is not None
    }
    if size is not None and not 0 < size <= MAX_MEMBERS:
        raise InputError(f"The cost {name!r} has {size:,} numbers, and an array may have 1 to {MAX_MEMBERS}.")
    has = "is one number" if size is None else f"has {size} numbers"
    for key, values in lists.items():
        if len(values) != size:
            raise InputError(
                f"The cost {name!r} {has}, and {len(values)} values of {key} were given. Give "
                f"one{', or one for each' * bool(size)}, with a point for decimals."
            )
    for index in (index for index in own if index >= (size or 0)):
        raise InputError(f"There is no cost {name}.{index}, since {name!r} {has}.")
    if size is None:
        yield name, draft
    for index in range(size or 0):
        chosen = {key: values[index] for key, values in lists.items()}
        yield f"{name}.{index}", draft | chosen | own.get(index, {}) | {MEMBER: (index, size)}


def listed(value: Any) -> list[Any] | None:
    """The values of a list, an array, or a flag's A,B,C. None for one value."""
    if isinstance(value, str):
        return (
            [None if part.strip().lower() == "none" else part for part in value.split(",")]
            if "," in value
            else None
        )
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | tuple) else None
