"""From a sweep's options to its axes: each a list of alternatives, of which a run takes one."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from safe_po.settings.constraints import PER_COST_OPTIONS, as_list, split_name
from safe_po.settings.environment import env_argument
from safe_po.settings.fields import Options, flag
from safe_po.settings.ranges import read_ranges
from safe_po.system.errors import InputError

# A list of these is one value.
TOGETHER = ("cost", "constraints", "metric", "observe", "critic_info", "adapt", "track")


class Axis(NamedTuple):
    key: str
    name: str | None  # of the constraint or the environment's argument, where the option takes one
    values: list[Any]


def axes_of(options: Options, sequences: Collection[str] = ()) -> list[Axis]:
    """`sequences` are the settings, such as `hidden`, of which one value is a list already."""
    axes = []
    for key, given in options.items():
        if isinstance(given, range):
            given = list(given[:1_000_000])  # far past what a sweep takes, and so refused
        elif hasattr(given, "tolist") and key != "scaling":  # whose array is one sample of observations
            given = given.tolist()
        if key == "vary":  # its ranges hold together
            axes.append(Axis(key, None, [{each.name: each.stored for each in read_ranges(given)} or "none"]))
        elif key in TOGETHER:
            axes.append(Axis(key, None, [as_list(given)]))
        elif key == "env_arg" or key in PER_COST_OPTIONS:
            axes += [Axis(key, name, values) for name, values in _by_name(key, given).items()]
        else:
            axes.append(Axis(key, None, _sequences(given) if key in sequences else as_list(given)))
    for axis in axes:
        if not axis.values:
            raise InputError(f"{flag(axis.key)} is an empty list, which leaves no run. Give it a value.")
    return axes


def _by_name(key: str, given: Any) -> dict[str | None, list[Any]]:
    """Values of one name are alternatives, and different names combine."""
    if isinstance(given, Mapping):
        return {name: [None] if values is None else as_list(values) for name, values in given.items()}
    by_name: dict[str | None, list[Any]] = {}
    for name, value in map(env_argument if key == "env_arg" else split_name, as_list(given)):
        by_name.setdefault(name, []).append(value)
    return by_name or {None: []}


def _sequences(given: Any) -> list[Any]:
    """64 64 is one value, as for `train`. Several are written 64,64 128,128, or as lists in a list."""
    items = as_list(given)
    is_several = any(isinstance(item, list | tuple) or "," in str(item) for item in items)
    if not is_several:
        return [items] if items else []
    return [
        value
        for item in items
        for value in ([item.replace(",", " ").split()] if isinstance(item, str) else _sequences(item))
    ]
