"""Python, NumPy and Arrow values as flat typed items. Nothing is wrapped, truncated or silently retyped."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal, TypeAlias

from shardwright.registry._util.lazy import np, pa
from shardwright.registry.errors import DataError, short_repr
from shardwright.registry.records.columns import Array, Column, Kind, column, offsets_of, unpack

Values: TypeAlias = "list[Any] | Array | pa.Array"  # One feature's value for each example of a batch.
ItemType = Literal["empty", "int", "float", "string", "bytes"]
KINDS: dict[ItemType, Kind] = {"empty": "int64", "int": "int64", "float": "float", "string": "bytes", "bytes": "bytes"}

_SCALARS = frozenset({bool, int, float, complex, str, bytes})


@dataclass(frozen=True)
class Flat:
    """A batch of values, each flattened in row-major order."""

    items: Any  # A NumPy array of numbers, or an Arrow array of strings or bytes.
    offsets: Array
    shapes: set[tuple[int, ...]]
    ints_among_floats: Array | None = None  # They must survive a cast exactly, though the floats may round.

    @property
    def item_type(self) -> ItemType:
        """The type of the items."""
        if not len(self.items):
            return "empty"
        if not isinstance(self.items, np.ndarray):
            return "string" if self.items.type == pa.large_string() else "bytes"
        if self.items.dtype.kind not in "biuf":
            raise DataError(f"an Example has no {self.items.dtype} values; declare Tensor(dtype, shape, raw=True)")
        return "float" if self.items.dtype.kind == "f" else "int"

    def numbers(self, dtype: Any) -> Array:
        """Return the items as `dtype`. A value that does not fit is an error."""
        if not len(self.items):
            return np.zeros(0, dtype)
        if not isinstance(self.items, np.ndarray):
            raise DataError(f"expected {np.dtype(dtype)} values, got {short_repr(self.items[0].as_py())}")
        if self.ints_among_floats is not None and np.dtype(dtype).kind == "f":
            _cast(self.ints_among_floats, np.dtype(dtype))
        return _cast(self.items, np.dtype(dtype))

    def binaries(self) -> pa.Array:
        """Return the items as bytes, with text in UTF-8."""
        if not len(self.items):
            return pa.array([], pa.large_binary())
        if isinstance(self.items, np.ndarray):
            raise DataError(f"expected text or bytes, got {short_repr(self.items[0].item())}")
        return self.items.cast(pa.large_binary())

    def column(self, kind: Kind) -> Column:
        """Return the values as a column of this kind."""
        items = self.binaries() if kind == "bytes" else self.numbers(np.int64 if kind == "int64" else np.float32)
        return column(items, self.offsets)


def join_types(first: ItemType, second: ItemType) -> ItemType:
    """Return the type that holds both: ints widen to floats, and strings to bytes."""
    both = {first, second} - {"empty"}
    if both == {"int", "float"}:
        return "float"
    if both == {"string", "bytes"}:
        return "bytes"
    if len(both) == 2:
        raise DataError(f"{second} values follow {first} values; a feature has one type in all examples")
    return second if first == "empty" else first


def as_list(values: Values) -> list[Any]:
    """Return a batch's values as a Python list."""
    return (
        values if isinstance(values, list) else list(values) if isinstance(values, np.ndarray) else values.to_pylist()
    )


def flatten(values: Values) -> Flat:
    """Flatten a batch of values into typed items, with their offsets and shapes."""
    if isinstance(values, list):
        return _flatten_list(values)
    if not isinstance(values, np.ndarray):
        return _flatten_arrow(values)
    if values.dtype.kind in "OSUT" or np.ma.is_masked(values):
        return _flatten_list(values.tolist())
    each = int(np.prod(values.shape[1:]))
    return Flat(np.asarray(values).reshape(-1), np.arange(len(values) + 1) * each, {values.shape[1:]})


def _flatten_arrow(values: pa.Array) -> Flat:
    items, offsets, shapes = values, np.arange(len(values) + 1), {()}
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        items, offsets = unpack(values)
        shapes = {(length,) for length in np.unique(np.diff(offsets)).tolist()}
    if not values.null_count and not items.null_count:
        if items.type in (pa.string(), pa.large_string()):
            return Flat(items.cast(pa.large_string()), offsets, set(shapes))
        if items.type in (pa.binary(), pa.large_binary()):
            return Flat(items.cast(pa.large_binary()), offsets, set(shapes))
        if pa.types.is_integer(items.type) or pa.types.is_floating(items.type) or items.type == pa.bool_():
            return Flat(items.to_numpy(zero_copy_only=False), offsets, set(shapes))
    return _flatten_list(values.to_pylist())


def _flatten_list(values: list[Any]) -> Flat:
    types = set(map(type, values))
    if types <= _SCALARS:
        return _typed(values, types, np.arange(len(values) + 1), {()})
    if types <= {list, tuple}:
        items = list(chain.from_iterable(values))
        plain = {found: _plain_type(found) for found in set(map(type, items))}
        if (item_types := set(plain.values())) <= _SCALARS:
            if not plain.keys() <= _SCALARS:  # Many times faster than `_walk`, which makes an array of each.
                items = [plain[type(item)](item) for item in items]
            lengths = list(map(len, values))
            return _typed(items, item_types, offsets_of(lengths), {(length,) for length in set(lengths)})
    if not isinstance(values[0], list | tuple) and all(issubclass(t, np.generic) or t is np.ndarray for t in types):
        dtypes = {value.dtype for value in values}
        if len(dtypes) == 1 and dtypes.pop().kind not in "OSUT":
            offsets = offsets_of([value.size for value in values])
            return Flat(np.concatenate(values, axis=None), offsets, {value.shape for value in values})
    items, shapes, ends = [], set(), [0]
    for value in values:
        shapes.add(_walk(value, items))
        ends.append(len(items))
    return _typed(items, set(map(type, items)), np.array(ends), shapes)


def _plain_type(found: type) -> type:
    """Return the Python type that holds a NumPy number exactly. Any other type is returned unchanged."""
    if not issubclass(found, np.number | np.bool_) or found is np.longdouble:
        return found
    return {"b": bool, "i": int, "u": int, "f": float}.get(np.dtype(found).kind, found)


def _walk(value: Any, items: list[Any]) -> tuple[int, ...]:
    """Append a value's scalars to `items` as plain Python types, and return its shape."""
    if type(value) in _SCALARS:
        items.append(value)
        return ()
    if isinstance(value, list | tuple | range):
        shapes = {_walk(item, items) for item in value}
        if len(shapes) > 1:
            raise DataError(
                f"its rows have different shapes ({short_repr(sorted(shapes))}); pad them, or store their lengths"
            )
        return (len(value), *next(iter(shapes), ()))
    if isinstance(value, str):  # A subclass, such as an enum's member, counts by its content.
        return _walk(str.__str__(value), items)
    if isinstance(value, bytes | bytearray | memoryview):
        return _walk(bytes(value), items)
    if hasattr(value, "__array__"):
        array = np.asanyarray(value)
        if array.dtype.kind in "mMV" or array.dtype == np.longdouble:
            raise DataError(f"{array.dtype} values cannot be mixed with others; give NumPy values of one type")
        shape = _walk(array.tolist(), items)
        return shape if array.size else array.shape
    for plain in (int, float):
        if isinstance(value, plain):
            return _walk(plain(value), items)
    if value is None:
        raise DataError("a value is None; leave the example out, use an empty list, or give the feature a default")
    hint = (
        'declare a Dict, or give each field its own key, such as "a/b"'
        if isinstance(value, dict)
        else "convert it first"
    )
    raise DataError(f"cannot store a {type(value).__name__} ({short_repr(value)}); {hint}")


def _typed(items: list[Any], types: set[type], offsets: Array, shapes: set[tuple[int, ...]]) -> Flat:
    if types <= {bool, int}:
        return Flat(_integers(items), offsets, shapes)
    if types <= {bool, int, float, complex}:
        ints = _integers([item for item in items if type(item) is int]) if int in types else None
        return Flat(np.array(items, complex if complex in types else float), offsets, shapes, ints)
    if not types <= {str, bytes}:
        raise DataError(f"it mixes text and numbers: {short_repr(items)}")
    try:
        return Flat(pa.array(items, pa.large_binary() if bytes in types else pa.large_string()), offsets, shapes)
    except UnicodeError as error:
        raise DataError(f"the text is not valid Unicode ({error}); decode its source strictly") from error


def _integers(items: list[int]) -> Array:
    try:
        return np.array(items, np.int64)
    except OverflowError:
        if min(items) >= 0 and max(items) < 2**64:
            return np.array(items, np.uint64)
        raise DataError(f"{short_repr(max(items, key=abs))} does not fit 64 bits; store it as text") from None


def _cast(items: Array, dtype: Any) -> Array:
    if items.dtype == dtype:
        return items
    source, target = items.dtype.kind, dtype.kind
    if target not in {"f": "fc", "c": "c", "b": "biufc", "i": "biufc", "u": "biufc"}.get(source, source):
        raise DataError(f"expected {dtype} values, got {short_repr(items[0].item())}")
    with np.errstate(all="ignore"):
        cast = items.astype(dtype)
        if source in "fc":
            changed = np.isinf(cast) & ~np.isinf(items)
        elif source in "biu":
            changed = (cast.real.astype(items.dtype) != items) | ((cast.real < 0) != (items < 0))
        else:
            changed = cast.astype(items.dtype) != items
    if changed.any():
        raise DataError(
            f"{items[changed.argmax()]} does not fit {dtype}; "
            "to keep it, store it as text or declare a wider type with Tensor(dtype, raw=True)"
        )
    return cast
