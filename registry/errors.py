"""The errors that a user can cause, and helpers for their messages."""

import contextlib
import importlib
import os
import traceback
from collections.abc import Collection, Iterable, Iterator
from typing import Any

_ROOT = os.path.dirname(os.path.dirname(__file__))
_NOT_THE_USERS = (
    *(os.path.join(_ROOT, folder, "") for folder in ("registry", "plugins")),
    os.path.dirname(importlib.__file__),
    contextlib.__file__,
    "<frozen ",
)


class Error(Exception):
    """Base of every error that a user can cause. The message says what failed, where, and what to do next."""


class UsageError(Error, ValueError):
    """A wrong call: an unknown name, option or flag."""


class DataError(Error, ValueError):
    """A value, record or file that is not what it should be."""


class DownloadError(Error):
    """A source that is missing, cannot be fetched or is not the pinned file."""


class CodeError(Error):
    """An exception in a user's own code. The message holds their frames, and the exception is its cause."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Suggest close matches for `name`, in a sentence with a leading space. Empty when nothing is close."""
    import difflib

    choices = sorted(known)
    close = difflib.get_close_matches(name, choices, n=3, cutoff=0.6)
    close += [choice for choice in choices if name and name.lower() in choice.lower() and choice not in close][:3]
    return f" Did you mean {', '.join(close)}?" if close else ""


def no_such(owner: str, kind: str, name: str, known: Collection[str]) -> UsageError:
    """Make the error for an unknown split, feature or the like, which lists the known ones."""
    return UsageError(
        f"{owner} has no {kind} {name!r}.{did_you_mean(name, known)} It has {', '.join(known) or 'none'}."
    )


def whole_number(name: str, value: Any, least: int) -> int:
    """Check that an argument is an integer of at least `least`, and return it as an int."""
    if not is_whole(value) or value < least:
        raise UsageError(f"{name} must be a whole number of at least {least}, not {short_repr(value)}.")
    return int(value)


def is_whole(value: object) -> bool:
    """Whether a value is an integer of any type but bool."""
    return hasattr(value, "__index__") and not isinstance(value, bool)


def join_truncated(items: Iterable[object], most: int = 5) -> str:
    """Join the first few items with commas, and say how many more there are."""
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")


def short_repr(value: object, most: int = 60) -> str:
    """Return a value's repr, cut to fit in a message."""
    text = repr(value[: most + 1] if isinstance(value, str | bytes | list | tuple) else value)
    return text if len(text) <= most else text[: most - 3] + "..."


@contextlib.contextmanager
def wrap_user_errors(what: str) -> Iterator[None]:
    """Report whatever the block raises as a failure of `what`, without the frames that are not the user's."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        theirs = [frame for frame in report.stack if not frame.filename.startswith(_NOT_THE_USERS)]
        if theirs or isinstance(error, SyntaxError):  # That one carries its own file and line.
            report.stack[:] = theirs
        raise CodeError(f"{what} failed:\n{''.join(report.format()).rstrip()}") from error
