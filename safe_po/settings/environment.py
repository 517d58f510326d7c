"""The options that name an environment and give its arguments."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from safe_po.settings.constraints import as_list
from safe_po.system.errors import InputError
from safe_po.system.references import is_reference, reference_to

_LITERAL = "python literal"


def same_environment(first: Any, second: Any) -> bool:
    """True of a factory however it is reached, and of a task with or without its namespace."""
    (first_module, first_name), (second_module, second_name) = map(_module_and_name, (first, second))
    return first_name == second_name and (
        first_module == second_module or not (first_module and second_module)
    )


def _module_and_name(env: Any) -> tuple[str, str]:
    reference = env if isinstance(env, str) else reference_to(env)
    if reference is None:
        return "", getattr(env, "__name__", type(getattr(env, "unwrapped", env)).__name__)
    if not is_reference(reference):
        return "", re.split("[:/]", reference)[-1]
    source, _, name = reference.rpartition(":")
    return re.split(r"[./\\]", source.removesuffix(".py"))[-1], name


def env_argument(item: Any) -> tuple[str, Any]:
    key, equals, text = str(item).partition("=")
    if not (key and equals):
        raise InputError(f"--env-arg takes KEY=VALUE, not {item!r}.")
    for parse in (json.loads, ast.literal_eval):  # true and True, null and None
        with suppress(ValueError, SyntaxError):
            return key, parse(text)
    return key, text


def stored_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON. A value that JSON would change, such as a tuple, is kept as a Python literal."""
    values = {key: _plain(key, value) for key, value in arguments.items()}
    return {
        key: value
        if repr(json.loads(json.dumps(value, skipkeys=True))) == repr(value)
        else {_LITERAL: repr(value)}
        for key, value in values.items()
    }


def restored_argument(key: str, stored: Any) -> Any:
    if not (isinstance(stored, dict) and list(stored) == [_LITERAL]):
        return stored
    try:
        return ast.literal_eval(stored[_LITERAL])
    except (ValueError, SyntaxError):
        raise InputError(
            f"A run cannot store {stored[_LITERAL]} as the argument {key!r}. Use a factory."
        ) from None


def _plain(key: str, value: Any) -> Any:
    if type(value) is dict:
        return {_plain(key, name): _plain(key, item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_plain(key, item) for item in value)
    if isinstance(value, float) or value is None or type(value) in (bool, int, str):
        return float(value) if isinstance(value, float) else value  # NumPy's float64 is a float too
    raise InputError(
        f"A run cannot store the {type(value).__name__} in the environment's argument {key!r}. "
        "Use numbers, text, lists, tuples and dicts, or a factory."
    )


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
