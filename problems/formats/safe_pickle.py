"""Loading pickles of plain values and NumPy arrays without letting them run code.

A pickle never gets a real class or function, not even NumPy's, which trusts the state that it is given. It gets inert
placeholders that record each call, and the values are built from those records afterwards.
"""

from __future__ import annotations

import io
import pickle
import re
from collections.abc import Callable
from typing import Any

from shardwright.registry import DataError
from shardwright.registry.plugin_api import Array, np, short_repr


def load_pickle(data: bytes, origin: str) -> Any:
    """Load numbers, text, bytes, containers and NumPy arrays. Python 2 strings are decoded as Latin-1."""
    try:
        return _materialize(_Unpickler(io.BytesIO(data), encoding="latin1").load(), {})
    except _UnsafeContent as error:
        raise DataError(
            f"{origin} holds {error}, and only plain values and NumPy arrays are loaded, since a pickle can run code. "
            "If you trust it, load it yourself and save its arrays with numpy.savez."
        ) from None
    except Exception as error:  # A damaged pickle can lead to any exception.
        reason = "it ends early" if isinstance(error, EOFError) else f"{type(error).__name__}: {str(error)[:100]}"
        raise DataError(f"{origin} is not a valid pickle ({reason}). It begins with {short_repr(data, 30)}.") from None


class _UnsafeContent(Exception):
    pass


class _Call:
    """A function that the pickle named, with the arguments and the state that it gave."""

    def __init__(self, build: Callable[..., Any], arguments: tuple[Any, ...] | None = None) -> None:
        self.build, self.arguments = build, arguments
        self.state: Any = None

    def __call__(self, *arguments: Any) -> _Call:
        return _Call(self.build, arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Mapping(dict[Any, Any]):
    """A placeholder for a subclass of dict. Its attributes are dropped."""

    def __setstate__(self, state: Any) -> None:
        pass


class _Unpickler(pickle._Unpickler):  # The C version allocates a table as large as any index in the file.
    def find_class(self, module: str, name: str) -> Any:
        known = f"{module}.{name}".replace("numpy.core.", "numpy._core.").replace("__builtin__.", "builtins.")
        if known in _MAPPINGS:
            return _Mapping
        if known not in _BUILDERS:
            raise _UnsafeContent(short_repr(f"{module}.{name}"))
        return _Call(_BUILDERS[known])


def _materialize(value: Any, done: dict[int, Any]) -> Any:
    """Replace the placeholders in `value` with real values. An object that occurs several times is built once."""
    if not isinstance(value, _Call | dict | list | tuple | set | frozenset):
        return value
    if id(value) not in done:
        if isinstance(value, dict):
            result: Any = {_materialize(key, done): _materialize(item, done) for key, item in value.items()}
        elif not isinstance(value, _Call):
            result = type(value)(_materialize(item, done) for item in value)
        elif value.arguments is None:
            result = None  # A class as an argument, which no builder needs.
        else:
            result = value.build(_materialize(value.state, done), *_materialize(value.arguments, done))
        done[id(value)] = result
    return done[id(value)]


def _dtype(state: Any, code: str, *_: Any) -> Any:
    if not re.fullmatch(r"[biufcSUO][0-9]{1,9}", code):
        raise _UnsafeContent(f"an array of the type {short_repr(code)}")
    return np.dtype(object) if code[0] == "O" else np.dtype(code).newbyteorder(state[1])


def _array(state: Any, *_: Any) -> Array:
    shape, dtype, is_fortran, content = state[-4:]
    if dtype.kind == "O":  # Object arrays are always pickled in row order.
        return np.fromiter(content, object).reshape(shape)
    return _from_buffer(None, content, dtype, shape, "F" if is_fortran else "C")


def _from_buffer(state: Any, content: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> Array:
    items = np.frombuffer(content.encode("latin1") if isinstance(content, str) else content, dtype)
    items = items.astype(dtype.newbyteorder("="), copy=False)
    return items.reshape(shape, order=order) if axes is None else items.reshape(shape).transpose(axes)


def _scalar(state: Any, dtype: Any, content: Any) -> Any:
    return _from_buffer(None, content, dtype, (), "C")[()] if dtype.itemsize else dtype.type()


def _bytes(state: Any, content: Any = b"", encoding: str = "latin1") -> bytes:
    if encoding not in ("latin1", "latin-1"):
        raise _UnsafeContent(f"text for the codec {short_repr(encoding)}")
    return content.encode("latin1") if isinstance(content, str) else bytes(memoryview(content))


def _bare_array(state: Any, *_: Any) -> None:
    raise _UnsafeContent("a call of numpy.ndarray")


_MAPPINGS = ("collections.OrderedDict", "sklearn.utils.Bunch", "sklearn.utils._bunch.Bunch")
_BUILDERS: dict[str, Callable[..., Any]] = {
    "_codecs.encode": _bytes,
    "builtins.bytearray": _bytes,
    "builtins.bytes": _bytes,
    "builtins.complex": lambda state, *parts: complex(*parts),
    "builtins.frozenset": lambda state, items: frozenset(items),
    "builtins.set": lambda state, items: set(items),
    "numpy._core.multiarray._reconstruct": _array,
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _from_buffer,
    "numpy.dtype": _dtype,
    "numpy.ndarray": _bare_array,
}
