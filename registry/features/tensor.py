"""Numbers, strings and bytes of any shape."""

from __future__ import annotations

import base64
import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from shardwright.registry._util.lazy import np, pa, tf
from shardwright.registry.errors import DataError, UsageError, short_repr
from shardwright.registry.features.base import Feature, Key, KeyContent, Shape, Stored, format_shape
from shardwright.registry.features.checks import StoredColumn, Violation, fills_shape
from shardwright.registry.records.columns import Array, Column, Kind, binaries, column, sizes
from shardwright.registry.records.values import Flat, Values, as_list, flatten
from shardwright.registry.vocab import Vocab

_ALIASES = {int: "int64", float: "float32", bool: "bool", bytes: "bytes", str: "string"}
_ALIASES_BY_NAME = {"int": "int64", "float": "float32", "str": "string"}
_KINDS: dict[str, Kind] = {
    **{f"{sign}int{bits}": "int64" for sign in ("", "u") for bits in (8, 16, 32)},
    "int64": "int64",
    "bool": "int64",
    "float16": "float",
    "float32": "float",
    "bytes": "bytes",
    "string": "bytes",
}


@dataclass(frozen=True)
class Tensor(Feature):
    """A scalar or an array. `None` in the shape is a size that varies.

    Integers and bools are stored as int64, floats as float32, and "string" as UTF-8. With `raw`, an array of any
    NumPy type is stored without loss, as its little-endian bytes.
    """

    dtype: Any = "int64"
    shape: Shape = ()
    _: KW_ONLY
    raw: bool = False
    default: Any = None

    def __post_init__(self) -> None:
        shape = tuple(self.shape) if isinstance(self.shape, list | tuple) else (self.shape,)
        if not all(size is None or (hasattr(size, "__index__") and size >= 0) for size in shape):
            raise UsageError(f"A Tensor's shape is a tuple of sizes or None, not {self.shape!r}.")
        self._set(dtype=_dtype_name(self.dtype), shape=tuple(None if size is None else int(size) for size in shape))
        if self.raw and self.dtype in ("bytes", "string"):
            raise UsageError("raw=True is for numbers; strings and bytes are always stored as they are.")
        if not self.raw and self.dtype not in _KINDS:
            raise UsageError(
                f"An Example holds int64, float32 and bytes, so {self.dtype} would lose values. "
                f"Use Tensor({self.dtype!r}, raw=True) to keep them, or a narrower type."
            )
        if hasattr(self.default, "tolist"):
            self._set(default=self.default.tolist())

    @property
    def stores_shape(self) -> bool:
        """Whether the shape needs a key of its own, because the number of items does not determine it."""
        return None in self.shape[1:] or (None in self.shape and 0 in self.shape)

    def keys(self, name: str) -> dict[str, Key]:
        """Return the key of the values, and NAME/shape if `stores_shape`."""
        if self.raw:
            keys = {name: Key("bytes")}
        else:
            keys = {name: Key(_KINDS[self.dtype], (None,) if self.stores_shape else self.shape)}
        return keys | ({f"{name}/shape": Key("int64", (len(self.shape),))} if self.stores_shape else {})

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        """Flatten the values, checking their type and shape."""
        flat = flatten(values)
        shapes = {shape: self._read_shape(shape) for shape in flat.shapes}
        columns = {name: self._column(flat)}
        if self.stores_shape:
            each = [shapes[flatten([value]).shapes.pop()] for value in as_list(values)]
            columns[f"{name}/shape"] = flatten(each).column("int64")
        return columns

    def _column(self, flat: Flat) -> Column:
        if self.dtype in ("bytes", "string"):
            items = flat.binaries()
            if self.dtype == "string" and flat.item_type == "bytes":
                items.cast(pa.large_string())  # Raises for invalid UTF-8.
            return column(items, flat.offsets)
        numbers = flat.numbers(self.dtype)
        if self.raw:
            data = np.ascontiguousarray(numbers, numbers.dtype.newbyteorder("<")).view(np.uint8)
            return column(binaries(data, flat.offsets * numbers.itemsize))
        return column(
            numbers.astype(np.int64 if _KINDS[self.dtype] == "int64" else np.float32, copy=False), flat.offsets
        )

    def _read_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the shape that a value is read with. A scalar and a list of one are interchangeable."""
        if len(shape) == len(self.shape) and all(
            want in (None, got) for want, got in zip(self.shape, shape, strict=True)
        ):
            return shape
        if (shape, self.shape) in (((1,), ()), ((), (1,)), ((), (None,))):
            return (1,) * len(self.shape)
        if shape == (0,) and self.shape[:1] == (None,):
            return tuple(size or 0 for size in self.shape)
        raise DataError(f"expected the shape {self.shape}, got {shape}")

    def read(self, name: str, stored: Stored) -> Any:
        """Return a scalar or an array of this Tensor's type and shape."""
        items = self.typed(stored[name])
        if self.stores_shape:
            return items.reshape(stored[f"{name}/shape"])
        if None in self.shape:
            return items.reshape(len(items) // math.prod(self.shape[1:]), *self.shape[1:])  # type: ignore[arg-type]
        return items.reshape(self.shape)[()]  # type: ignore[arg-type]

    def typed(self, items: Array) -> Array:
        """Convert a key's flat values to this Tensor's type."""
        if self.raw:
            return np.frombuffer(items.item(), np.dtype(self.dtype).newbyteorder("<")).astype(self.dtype)
        if self.dtype == "string":
            return np.array([item.decode() for item in items.tolist()], object)
        if self.dtype == "bytes":
            return items.astype(object, copy=False)
        # Checked, since other software may have written the record.
        return items if items.dtype == self.dtype else flatten(items).numbers(self.dtype)

    def read_tf(self, name: str, parsed: Mapping[str, Any]) -> Any:
        """Cast and reshape the parsed values in TensorFlow."""
        items = parsed[name]
        if self.raw:
            dtype = np.dtype(self.dtype)
            if dtype.kind in "umM":  # decode_raw supports neither wide unsigned types nor times.
                items = tf.io.decode_raw(items, f"int{8 * dtype.itemsize}")
                items = tf.bitcast(items, self.dtype) if dtype.kind == "u" else items
            else:
                items = tf.io.decode_raw(items, self.dtype)
        elif _KINDS[self.dtype] != "bytes":
            items = tf.cast(items, self.dtype)
        if self.stores_shape:
            return tf.ensure_shape(tf.reshape(items, parsed[f"{name}/shape"]), self.shape)
        return tf.reshape(items, [-1 if size is None else size for size in self.shape]) if self.raw else items

    @property
    def dtype_when_read(self) -> str:
        """The declared type. Strings and bytes are objects."""
        return "object" if self.dtype in ("bytes", "string") else str(self.dtype)

    @property
    def shape_when_read(self) -> Shape:
        """The declared shape."""
        return self.shape

    def find_violations(
        self, name: str, columns: Mapping[str, StoredColumn], vocab_sizes: Mapping[Vocab, int]
    ) -> Iterable[Violation]:
        """Flag values that do not fit the type, and counts that do not fit the shape."""
        stored = columns[self._first_key(name)]
        counts = stored.lengths
        if self.raw:
            width = np.dtype(self.dtype).itemsize
            counts = np.diff(np.concatenate([[0], np.cumsum(sizes(stored.items))])[stored.offsets]) / width
            is_bad = ~fills_shape(counts, self.shape) & (stored.lengths > 0)
            yield from stored.flag_rows(is_bad, f"has the wrong number of bytes for {self.dtype} {self.shape}")
        elif self.dtype == "string":
            yield from stored.check_utf8()
        elif self.dtype == "bool":
            yield from stored.check_range(0, 1, "number", "bool")
        elif "int" in self.dtype and self.dtype != "int64":
            limits = np.iinfo(self.dtype)
            yield from stored.check_range(limits.min, limits.max, "number", self.dtype)
        if self.stores_shape and (shapes := columns.get(f"{name}/shape")):
            rank = len(self.shape)
            rows = np.flatnonzero(shapes.lengths == rank)
            stated = shapes.items.to_numpy()[shapes.offsets[rows, None] + np.arange(rank)].prod(axis=1)
            for row in rows[stated != counts[rows]].tolist():
                yield row, f"the values of {stored.key!r} do not fill the shape in {shapes.key!r}"

    def describe_type(self, vocab_sizes: Mapping[Vocab, int]) -> str:
        """Describe the type and shape, and what a missing value becomes."""
        described = f"{self.dtype} [{format_shape(self.shape)}]" if self.shape else str(self.dtype)
        return described + ("; a missing value is an empty list" if self.default == [] else "")

    def key_contents(self, name: str) -> dict[str, KeyContent]:
        """Return the key as a tensor, which is flat if its shape is stored separately."""
        shape = (None,) if self.stores_shape else self.shape
        return {self._first_key(name): KeyContent("tensor", shape, dtype=self.dtype, raw=self.raw)}

    def settings(self) -> dict[str, Any]:
        """Return the fields, with a default of type bytes as base64."""
        return super().settings() | {"default": _convert_bytes(self.default, self.dtype, _to_base64)}

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Tensor:
        """Recreate a Tensor from the result of `settings`."""
        return cls(**settings | {"default": _convert_bytes(settings["default"], settings["dtype"], base64.b64decode)})


def _to_base64(value: bytes | str) -> str:
    return base64.b64encode(value.encode() if isinstance(value, str) else value).decode()


def _convert_bytes(default: Any, dtype: str, convert: Any) -> Any:
    """Apply `convert` to each item of a bytes default. JSON has no bytes, so a manifest holds base64."""
    if dtype != "bytes" or default is None:
        return default
    return (
        [_convert_bytes(item, dtype, convert) for item in default]
        if isinstance(default, list | tuple)
        else convert(default)
    )


def _dtype_name(dtype: Any) -> str:
    if isinstance(dtype, type) and dtype in _ALIASES:
        return _ALIASES[dtype]
    if isinstance(dtype, str) and (dtype in _KINDS or dtype in _ALIASES_BY_NAME):  # Without importing NumPy.
        return _ALIASES_BY_NAME.get(dtype, dtype)
    try:
        known = np.dtype(dtype)
    except TypeError:
        known = np.dtype(object)
    if known.kind not in "biufcmM":
        raise UsageError(
            f'{short_repr(dtype)} is not a Tensor type. Use "int64", "float32", "bytes", "string" or a NumPy type.'
        )
    return str(known.name)
