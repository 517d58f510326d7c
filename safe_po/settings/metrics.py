"""Metrics: values of `info` that are reported per episode, and never learnt from."""

from collections.abc import Mapping, Sequence
from typing import Any

from safe_po.settings.constraints import as_list
from safe_po.system.errors import InputError

MAX_METRICS = 32
_REDUCTIONS = ("sum", "max")


def resolve_metrics(layers: Sequence[Mapping[str, Any]]) -> tuple[str, ...]:
    names = [name for layer in layers for name in as_list(layer.get("metric"))]
    for name in names:
        if not (isinstance(name, str) and name.isprintable() and split_metric(name)[1]):
            raise InputError(f"--metric cannot be {name!r}. Give a key of info: KEY, sum:KEY or max:KEY.")
    if len(set(names)) > MAX_METRICS:
        raise InputError(f"A run takes at most {MAX_METRICS} metrics. Remove some.")
    return tuple(dict.fromkeys(names))


def split_metric(name: str) -> tuple[str, str]:
    """How an episode's values become one ("last", "sum" or "max"), and the key of `info`."""
    reduction, colon, key = name.partition(":")
    return (reduction, key) if colon and reduction in _REDUCTIONS else ("last", name.removeprefix("info:"))
