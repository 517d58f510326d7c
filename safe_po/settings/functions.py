"""The options that name a user's function of an observation: a shield, and a controller to start from."""

import hashlib
import inspect
import os
import textwrap
from contextlib import suppress
from typing import Any

from safe_po.settings.constraints import NOT_STORED
from safe_po.settings.fields import none_if_named
from safe_po.system import references
from safe_po.system.errors import InputError


def choose_shield(given: Any) -> Any:
    """A function or a reference to one, or None."""
    if given is False or none_if_named(given) is None:
        return None
    if given == NOT_STORED:
        raise shield_needed()
    if not (callable(given) or (isinstance(given, str) and references.is_reference(given))):
        raise InputError(
            f"--shield cannot be {given!r}. Give file.py:function, package.module:function or none, or from "
            "Python a function of (obs, action)."
        )
    return given


def shield_needed() -> InputError:
    return InputError(
        "This policy was trained behind a shield, whose code a run never stores. Pass it again: shield=… in "
        "Python, or --shield file.py:function. To act without it, give none."
    )


def is_controller(init: Any) -> bool:
    """And not a run."""
    if not isinstance(init, str):
        return callable(init)
    return init == NOT_STORED or (references.is_reference(init) and not os.path.isdir(init))  # noqa: PTH112


def stored_code(code: Any) -> str | None:
    return None if code is None else references.reference_to(code) or NOT_STORED


def name_of(function: Any) -> str:
    if isinstance(function, str):
        return function.rpartition(":")[2]
    return getattr(function, "__name__", type(function).__name__)


def mark_of(function: Any) -> str:
    """A hash of a function's text and of the plain values that are bound to it, wherever its file lies."""
    function = references.load(function) if isinstance(function, str) else function
    bound = [*getattr(function, "args", ()), *getattr(function, "keywords", {}).values()]
    code = getattr(function, "func", function)
    if inspect.isfunction(code):
        bound += [*(code.__defaults__ or ()), *inspect.getclosurevars(code).nonlocals.values()]
    else:
        code = code if inspect.ismethod(code) else type(code)
    text = name_of(code)
    with suppress(OSError, TypeError):  # its source is not to be had
        text = textwrap.dedent(inspect.getsource(code))
    plain = [value for value in bound if isinstance(value, int | float | str)]
    return hashlib.sha256(repr((text, plain)).encode()).hexdigest()[:16]
