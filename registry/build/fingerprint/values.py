"""A hash of Python values that tells different ones apart, and is the same in every process."""

from __future__ import annotations

import copyreg
import dataclasses
import hashlib
import itertools
import marshal
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from shardwright.registry._util.lazy import np

_ATOMS = frozenset({type(None), type(...), bool, int, float, complex, str, bytes})
_MARSHAL_VERSION = 2  # Later versions record which objects are shared or interned.
_FIELDS: dict[type, tuple[str, ...]] = {
    property: ("fget",),
    cached_property: ("func",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    MethodType: ("__func__", "__self__"),
    partial: ("func", "args", "keywords"),
    CodeType: ("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_argcount", "co_kwonlyargcount"),
}
# Locks, loggers and clients hold no data, and their state differs from run to run.
_SERVICE_PACKAGES = frozenset(
    {"_thread", "threading", "multiprocessing", "concurrent", "asyncio", "queue", "_queue", "weakref", "_weakrefset"}
    | {"logging", "loguru", "structlog", "tqdm", "socket", "ssl", "sqlite3", "botocore", "boto3", "urllib3"}
)
_SERVICE_NAME = re.compile(r"(Lock|Logger|Client|Session|Connection|Pool|Executor|FileSystem|Console)$")
_MAX_REHASHED = 50_000


class ValueHasher:
    """Hashes a value by its type and its parts. Subclasses say which code is the user's, and how that counts."""

    def __init__(self) -> None:
        self.skipped: set[type] = set()  # The types of the values that could not be hashed in the last `digest`.
        # Both memos keep their values alive, so that no id is used twice.
        self._finished: dict[int, tuple[bytes, Any]] = {}
        self._cyclic: dict[int, tuple[int, Any]] = {}  # Values that are being hashed, or that lead to a cycle.
        self._back_references = self._rehashed = 0

    def digest(self, value: Any) -> str:
        """Hash a value. The result does not depend on what was hashed before."""
        self.skipped, self._cyclic, self._rehashed = set(), {}, 0
        try:
            return self._hash(value).hex()
        except RecursionError:
            return self._hash(self._skip(value)).hex()

    def is_users(self, cls: type) -> bool:
        """Whether a class is the user's own."""
        raise NotImplementedError

    def definition_parts(self, value: ModuleType | type | FunctionType) -> Iterable[Any]:
        """Return the values that identify a module, class or function."""
        raise NotImplementedError

    def _hash(self, value: Any) -> bytes:
        if type(value) in _ATOMS:
            return _tagged(b"atom", marshal.dumps(value, _MARSHAL_VERSION))
        if id(value) in self._finished:
            return self._finished[id(value)][0]
        if id(value) in self._cyclic:
            self._back_references += 1
            return _tagged(b"again", b"%d" % self._cyclic[id(value)][0])
        self._cyclic[id(value)] = len(self._cyclic), value
        before = self._back_references
        digest = self._hash_new(value)
        if self._back_references == before:
            del self._cyclic[id(value)]
            self._finished[id(value)] = digest, value
        return digest

    def _hash_new(self, value: Any) -> bytes:
        kind = type(value)
        if kind is list or kind is tuple:
            return _tagged(kind.__name__.encode(), self._hash_items(value))
        if kind is dict:  # Its order counts, since it may become the order of the examples.
            return _tagged(b"dict", self._hash_items(list(value)), self._hash_items(list(value.values())))
        if kind is set or kind is frozenset:
            return _tagged(kind.__name__.encode(), *sorted(map(self._hash_member, value)))
        if issubclass(kind, ModuleType | type | FunctionType):
            return _tagged(b"definition", self._hash_items(list(self.definition_parts(value))))
        try:
            parts = self.object_parts(value)
        except RecursionError:
            raise
        except Exception:
            parts = self._skip(value)
        return _tagged(b"object", self._hash(kind), self._hash_items(parts))

    def _hash_items(self, items: list[Any] | tuple[Any, ...]) -> bytes:
        if _ATOMS.issuperset(map(type, items)):  # Much faster, for word lists and tables.
            return _tagged(b"atoms", marshal.dumps(items, _MARSHAL_VERSION))
        return _tagged(b"items", *[self._hash(item) for item in items])

    def _hash_member(self, member: Any) -> bytes:
        """Hash a member of a set as if it came first, since their order differs between processes."""
        known = len(self._cyclic)
        digest = self._hash(member)
        while len(self._cyclic) > known:
            self._cyclic.popitem()
            self._rehashed += 1
        if self._rehashed > _MAX_REHASHED:  # A graph whose edges are in sets would take exponential time.
            raise RecursionError
        return digest

    def _skip(self, value: Any) -> list[Any]:
        self.skipped.add(type(value))
        self._back_references += 1  # This keeps it out of the memo, so that each variable that holds it is named.
        return ["unhashable", type(value).__qualname__]

    def object_parts(self, value: Any) -> list[Any]:
        """Return the state of an instance, or raise if it has none that can be read."""
        kind = type(value)
        if issubclass(kind, Enum):
            return [value._name_, value._value_]
        if issubclass(kind, set | frozenset):
            return [set(value), getattr(value, "__dict__", None)]
        if self.is_users(kind):
            return [] if any(map(self._is_service, kind.__mro__)) else _users_state(value)
        if kind.__module__.startswith("shardwright."):
            return _own_state(value)
        if kind in (MethodType, BuiltinFunctionType) and (name := _name_of_method(value)):
            return [name]
        if kind in _FIELDS:
            return [getattr(value, field) for field in _FIELDS[kind]]
        is_ambient = any(value is one for one in (os.environ, sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__))
        return [] if is_ambient or any(map(self._is_service, kind.__mro__)) else _library_state(value)

    def _is_service(self, cls: type) -> bool:
        if cls.__module__.partition(".")[0] in _SERVICE_PACKAGES:
            return True
        return bool(_SERVICE_NAME.search(cls.__name__)) and not self.is_users(cls)


def _tagged(tag: bytes, *parts: bytes) -> bytes:
    """Hash either one part, or several of one length."""
    digest = hashlib.sha256(tag + b":")
    for part in parts:
        digest.update(part)
    return digest.digest()


def _users_state(value: Any) -> list[Any]:
    """Read the attributes directly, since a class may leave some out of its pickles, or refuse to be pickled."""
    slots = {}
    for cls in type(value).__mro__:
        for name, member in vars(cls).items() if "__slots__" in vars(cls) else ():
            if type(member).__name__ == "member_descriptor":
                with suppress(AttributeError):  # It is not set.
                    slots[name] = member.__get__(value)
    state = [getattr(value, "__dict__", None), slots]
    kind: Any = type(value)
    if kind.__new__ is object.__new__:
        return state
    return [*state, *_reduce(value)]  # A base such as dict or int holds more.


def _own_state(value: Any) -> list[Any]:
    """Return the state of one of Shardwright's objects. Slots, caches and fields at their default are left out."""
    kind = type(value)
    if kind is type(np):  # A lazy module, which caches attributes.
        return [value._name]
    defaults = (
        {field.name: field.default for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else {}
    )
    state = {
        name: item
        for name, item in sorted(getattr(value, "__dict__", {}).items())
        if not isinstance(getattr(kind, name, None), cached_property)
        and not (name in defaults and type(item) is type(defaults[name]) and item == defaults[name])
    }
    bases: tuple[Any, ...] = (tuple, list, dict, str)
    return [state, *(base(value) for base in bases if isinstance(value, base))]


def _library_state(value: Any) -> list[Any]:
    kind = type(value)
    if isinstance(value, PurePath | itertools.count):
        return [str(value)]
    if kind is MappingProxyType:
        return [dict(value)]
    if kind is memoryview:
        return [value.format, value.shape, value.tobytes()]
    if kind.__name__ in ("dict_keys", "dict_values", "dict_items"):
        return list(value)
    if callable(value) and "__wrapped__" in getattr(value, "__dict__", ()):  # Such as functools.cache.
        return [value.__wrapped__]
    if kind.__module__ == "numpy" and kind is np.ndarray and not value.dtype.hasobject:
        content = np.ascontiguousarray(value).reshape(-1).view("u1")
        return [str(value.dtype.descr), value.shape, hashlib.sha256(content.data).digest()]
    if kind.__module__.partition(".")[0] == "torch" and hasattr(kind, "__dlpack__"):  # Its pickle holds an address.
        content = value.detach().cpu().contiguous().reshape(-1).view(sys.modules["torch"].uint8).numpy()
        return [str(value.dtype), tuple(value.shape), content]
    return _reduce(value)


def _reduce(value: Any) -> list[Any]:
    """Return the parts from which pickle would recreate a value."""
    reducer = copyreg.dispatch_table.get(type(value))
    reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):  # The name of a global.
        return [getattr(value, "__module__", None), reduced]
    return [list(part) if at in (3, 4) and isinstance(part, Iterator) else part for at, part in enumerate(reduced)]


def _name_of_method(method: Any) -> str | None:
    """Name a library function that is really a method of a hidden instance, as `random.shuffle` is."""
    module, name = type(method.__self__).__module__, getattr(method, "__name__", "")
    is_function = module in ("random", "numpy.random.mtrand") and getattr(sys.modules[module], name, None) is method
    return f"{module}.{name}" if is_function else None
