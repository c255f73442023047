"""Placeholders for unsupported parts of T2T. They can be imported and subclassed, but any real use is an error."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from shardwright.plugins.t2t.introspection import is_user_file
from shardwright.registry import Error

C = TypeVar("C", bound=type)
_OPERATORS = (
    "call bool int index float len iter contains getitem setitem eq ne lt le gt ge str format fspath enter exit "
    "add radd sub rsub mul rmul truediv rtruediv floordiv mod instancecheck subclasscheck"
)


def raise_unsupported(name: str) -> NoReturn:
    """Raise an error that names the unsupported feature and the line of user code that needs it."""
    frames = [frame for frame in traceback.extract_stack() if frame.filename.endswith(".py")]
    last = [frame for frame in frames if is_user_file(frame.filename)][-1:]
    where = "".join(f"{os.path.normpath(frame.filename)}, line {frame.lineno}: " for frame in last)
    raise Error(
        f"{where}Shardwright does not support {name}. It supports the parts of T2T that generate text and image data "
        "(see docs/moving-from-t2t.md); implement this one in your own code."
    )


class Unsupported:
    """A placeholder for an unsupported module, class, function or attribute."""

    def __init__(self, name: str) -> None:
        self._Lacking__name = name  # Users' fingerprints include this attribute's name, so it cannot change.

    def __repr__(self) -> str:
        return f"<{self._Lacking__name}, which Shardwright does not support>"

    def __getattr__(self, attribute: str) -> Unsupported:
        if attribute.startswith(("__", "_Lacking")):
            raise AttributeError(attribute)
        return Unsupported(f"{self._Lacking__name}.{attribute}")

    def __mro_entries__(self, bases: object) -> tuple[type]:
        def new(*arguments: Any, **keywords: Any) -> NoReturn:
            raise_unsupported(self._Lacking__name)

        return (type(self._Lacking__name.rpartition(".")[2], (UnsupportedBase,), {"__new__": new}),)

    def _raise(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise_unsupported(self._Lacking__name)


class UnsupportedBase:
    """The base of any class that inherits from a placeholder. Such a class cannot be instantiated."""


for _operator in _OPERATORS.split():
    setattr(Unsupported, f"__{_operator}__", Unsupported._raise)


class _Hook(Unsupported):
    """A placeholder for a member that T2T would use while generating data."""


def with_placeholders(members: str = "", hooks: str = "") -> Callable[[C], C]:
    """Add placeholders for members of a T2T class. A subclass may override `members`, but not `hooks`."""

    def decorate(cls: C) -> C:
        for kind, names in ((Unsupported, members), (_Hook, hooks)):
            for name in names.split():
                setattr(cls, name, kind(f"{cls.__name__}.{name}"))
        return cls

    return decorate


def check_hooks_not_overridden(cls: type) -> None:
    """Raise if the class overrides a hook. We would never call it, so the data would differ from T2T's."""
    for base in cls.__mro__:
        for name, value in vars(base).items():
            if isinstance(value, _Hook) and not isinstance(getattr(cls, name), _Hook):
                raise_unsupported(f"{base.__name__}.{name}, which {cls.__name__} overrides")
