"""What `--vary` says may differ between plants."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Json

from safe_po.settings.constraints import as_list
from safe_po.settings.environment import env_argument
from safe_po.settings.fields import Finite, checked, none_if_named
from safe_po.system.errors import InputError

MAX_PARAMETERS, MAX_VALUES = 12, 64
NOISE, DELAY = "obs_noise", "action_delay"
FACTORS = ("mass", "friction", "motor")
NOMINAL = {NOISE: 0.0, DELAY: 0} | dict.fromkeys(FACTORS, 1.0)

Plant = dict[str, Any]  # a value for each parameter that is not as in the run


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, or else one of some `values`."""

    name: str
    low: float = 0.0
    high: float = 0.0
    values: tuple[Any, ...] = ()

    def at(self, share: float) -> Any:
        """The value so far along it. Six digits are kept, so that a user can type the same plant."""
        if self.values:
            return self.values[min(int(share * len(self.values)), len(self.values) - 1)]
        digits = 5 - math.floor(math.log10(self.high - self.low))
        return min(max(round(self.low + float(share) * (self.high - self.low), digits), self.low), self.high)

    def share_of(self, value: Any) -> float:
        """How far along it a value lies, or its nearest end. An unknown value lies halfway."""
        if self.values:
            return (self.values.index(value) + 0.5) / len(self.values) if value in self.values else 0.5
        is_known = isinstance(value, int | float)
        return float(min(max((value - self.low) / (self.high - self.low), 0), 1)) if is_known else 0.5

    @property
    def stored(self) -> dict[str, Any]:
        return {"values": list(self.values)} if self.values else {"low": self.low, "high": self.high}

    def __str__(self) -> str:
        extent = ", ".join(map(value_text, self.values)) or f"{self.low:g} to {self.high:g}"
        return f"{self.name} {extent}"


def read_ranges(given: Any) -> tuple[Range, ...]:
    """From NAME=LOW:HIGH or NAME=A,B,C, or from a mapping of a tuple (low, high) or a list of values."""
    is_none = [none_if_named(each) for each in as_list(given)] in ([], [None])
    pairs = [] if is_none else _pairs(given, "--vary", "NAME=LOW:HIGH or NAME=A,B,C")
    if len(pairs) > MAX_PARAMETERS:
        raise InputError(
            f"--vary names {len(pairs)} parameters, and {MAX_PARAMETERS} is the most. Leave some out."
        )
    # Sorted, so that the order of the flags decides nothing.
    return tuple(_range(name, extent) for name, extent in sorted(pairs, key=lambda pair: pair[0]))


def read_plant(given: Any) -> Plant:
    """One plant, from NAME=VALUE or from a mapping."""
    pairs = _pairs(given, "--plant", "NAME=VALUE")
    return {name: _value(value) if not isinstance(given, Mapping) else value for name, value in pairs}


def plant_at(ranges: Sequence[Range], point: Sequence[float]) -> Plant:
    return {each.name: each.at(share) for each, share in zip(ranges, point, strict=True)}


def plant_text(plant: Plant) -> str:
    return ", ".join(f"{name} = {value_text(value)}" for name, value in plant.items())


def value_text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _pairs(given: Any, flag: str, form: str) -> list[tuple[str, Any]]:
    if isinstance(given, Mapping):
        return [(str(name), extent) for name, extent in given.items()]
    pairs: dict[str, Any] = {}
    for text in as_list(given):
        name, _, extent = (part.strip() for part in str(text).partition("="))
        if isinstance(text, str) and text.startswith("{"):  # as a sweep's commands give it
            return _pairs(checked(flag, Json[dict[str, Any]], text), flag, form)
        if not (isinstance(text, str) and name.isprintable() and name and extent):
            raise InputError(f"{flag} cannot be {text!r}. Give {form}.")
        if pairs.setdefault(name, extent) is not extent:
            raise InputError(f"{flag} gives {name} more than once. Keep one.")
    return list(pairs.items())


def _range(name: str, extent: Any) -> Range:
    if isinstance(extent, str):
        extent = tuple(extent.split(":")) if ":" in extent else list(map(_value, extent.split(",")))
    elif isinstance(extent, Mapping) and set(extent) in ({"values"}, {"low", "high"}):
        extent = extent["values"] if "values" in extent else (extent["low"], extent["high"])
    elif isinstance(extent, range) or hasattr(extent, "tolist"):
        extent = list(extent[: MAX_VALUES + 1]) if isinstance(extent, range) else extent.tolist()
    if isinstance(extent, list) and 0 < len(extent) <= MAX_VALUES:
        if not all(isinstance(value, int | float | str) and value == value for value in extent):
            raise InputError(f"--vary {name} has the values {extent!r:.80}. Give numbers or words.")
        return Range(name, values=tuple(dict.fromkeys(extent)))
    if not (isinstance(extent, tuple) and len(extent) == 2):
        raise InputError(
            f"--vary {name} cannot be {extent!r:.80}. Give LOW:HIGH, or up to {MAX_VALUES} values as A,B,C. "
            "In Python, give a tuple (low, high) or a list of values."
        )
    low, high = (checked(f"An end of --vary {name}", Finite, end) for end in extent)
    if low > high:
        raise InputError(f"--vary {name} runs from {low:g} down to {high:g}. Give the lower end first.")
    if name == DELAY and low.is_integer() and high.is_integer():
        return _range(name, range(int(low), int(high) + 1))
    return Range(name, values=(low,)) if low == high else Range(name, low, high)


def _value(text: str) -> Any:
    return env_argument(f"value={text.strip()}")[1]
