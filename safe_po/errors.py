"""Errors whose message is all that a user needs."""

import difflib
import sysconfig
import traceback
from collections.abc import Iterable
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


def user_code_error(what: str, error: BaseException) -> InputError:
    """Report an exception at the deepest frame that the user wrote, or else at the deepest of all."""
    frames = traceback.extract_tb(error.__traceback__)
    libraries = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib")), "<frozen")
    own = [
        frame
        for frame in frames
        if not frame.filename.startswith(libraries)
        and not Path(frame.filename).is_relative_to(Path(__file__).parent)
    ]
    frame = (own or frames)[-1]
    place = f"in {frame.name}, {frame.filename}, line {frame.lineno}"
    if isinstance(error, SyntaxError):
        place = f"in {error.filename}, line {error.lineno}"
    return InputError(
        f"{what} raised {type(error).__name__}: {error} ({place}). Fix it there; --debug shows the traceback."
    )
