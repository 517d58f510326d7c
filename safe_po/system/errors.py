"""Errors whose message is all that a user needs."""

import difflib
import sysconfig
import traceback
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path


class SafePOError(Exception):
    """Something stopped the work, and the message says what."""


class InputError(SafePOError, ValueError):
    """A setting, a file, or the user's cost or environment is wrong."""


class SafePOWarning(UserWarning):
    """The work goes on, but its result may not be what was wanted."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence naming the known word nearest to `word`, or nothing."""
    by_lower = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[nearest[0]]}?" if nearest else ""


def user_code_error(what: str, error: BaseException, remedy: str) -> InputError:
    """Report an exception at the deepest frame that the user wrote. `remedy` is for when there is none."""
    libraries = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib")), "<frozen")
    specs = filter(None, map(find_spec, ("safe_po", "safe_po_envs")))
    ours = {Path(spec.origin or "").parent for spec in specs}
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if ours.isdisjoint(Path(frame.filename).parents)
    ]
    own = [frame for frame in frames if not frame.filename.startswith(libraries)]
    places = [f" (in {frame.name}, {frame.filename}, line {frame.lineno})" for frame in own or frames]
    if isinstance(error, SyntaxError):
        places.append(f" (in {error.filename}, line {error.lineno})")
    return InputError(
        f"{what} raised {type(error).__name__}: {error}{places[-1] if places else ''}. "
        f"{'Fix it there' if own else remedy}; --debug shows the traceback."
    )
