"""The options that name an environment and give its arguments."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from safe_po.system.errors import InputError
from safe_po.system.references import is_reference, reference_to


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
