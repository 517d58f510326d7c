"""The names of an array's members, which are NAME.0, NAME.1 and so on."""

from collections.abc import Callable, Iterable
from typing import Any


def split_member(name: str) -> tuple[str, int | None]:
    array, _, place = name.rpartition(".")
    return (array, int(place)) if array and place.isascii() and place.isdigit() else (name, None)


def arrays_in(names: Iterable[str]) -> dict[str, list[str]]:
    """The names in order, with an array's members together under its own name."""
    known, found = dict.fromkeys(names), dict[str, list[str]]()
    for name in known:
        array = split_member(name)[0]
        is_member = array not in known and f"{array}.0" in known and f"{array}.1" in known
        found.setdefault(array if is_member else name, []).append(name)
    return found


def worst_members(names: Iterable[str], badness: Callable[[str], Any]) -> dict[str, int]:
    """Each plain cost and each array's worst member, with how many it stands for."""
    return {max(members, key=badness): len(members) for members in arrays_in(names).values()}
