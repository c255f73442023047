"""Placeholders for unsupported parts of T2T. They can be imported and subclassed, but any real use is an error."""

from __future__ import annotations

import inspect
import os
import re
import sys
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
# Where user code last named each placeholder. It is kept here because a placeholder's attributes are fingerprinted.
_named_at: dict[str, str] = {}


def raise_unsupported(name: str, where: str = "") -> NoReturn:
    """Raise an error that names the unsupported feature and the user's line, by default the one that is running."""
    where = where or _running_line() or _named_at.get(name, "")
    raise Error(f"{where}Shardwright does not support {name}. {_advice(name)} See docs/moving-from-t2t.md.")


def _advice(name: str) -> str:
    if name.startswith("tf."):
        return "TensorFlow 2 has removed it, so do without it in code that generates data."
    module = re.search(r"tensor2tensor\.data_generators\.\w+", name)
    file = f" ({module[0].replace('.', '/')}.py)" if module else ""
    return (
        f"If it generates data, T2T's own module{file} often works when you copy it into your folder and import it "
        "from there."
    )


def _running_line() -> str:
    for frame, line in traceback.walk_stack(sys._getframe()):
        if (file := frame.f_code.co_filename).endswith(".py") and is_user_file(file):
            return _format_line(file, line)
    return ""


def _format_line(file: str, line: int) -> str:
    return f"{os.path.normpath(file)}, line {line}: "


def _definition_line(cls: type) -> str:
    """Return where a class is defined, or nothing if it has no source file."""
    try:
        return _format_line(inspect.getfile(cls), inspect.getsourcelines(cls)[1])
    except (OSError, TypeError):
        return ""


class Unsupported:
    """A placeholder for an unsupported module, class, function or attribute."""

    def __init__(self, name: str) -> None:
        self._Lacking__name = name  # Users' fingerprints include this attribute's name, so it cannot change.
        if name.startswith(("tensor2tensor.", "tf.")):
            _named_at[name] = _running_line()

    def __repr__(self) -> str:
        return f"<{self._Lacking__name}, which Shardwright does not support>"

    def __getattr__(self, attribute: str) -> Unsupported:
        if attribute.startswith(("__", "_Lacking")):
            raise AttributeError(attribute)
        return Unsupported(f"{self._Lacking__name}.{attribute}")

    def __mro_entries__(self, bases: object) -> tuple[type]:
        def new(cls: type, *arguments: Any, **keywords: Any) -> NoReturn:
            subclass = next((base for base in cls.__mro__ if stand_in in base.__bases__), cls)
            raise_unsupported(self._Lacking__name, _definition_line(subclass))

        stand_in = type(self._Lacking__name.rpartition(".")[2], (UnsupportedBase,), {"__new__": new})
        return (stand_in,)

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
                owner = next(other for other in cls.__mro__ if name in vars(other))
                raise_unsupported(f"{base.__name__}.{name}, which {owner.__name__} overrides", _definition_line(owner))
