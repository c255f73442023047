"""Numbers, strings and bytes of any shape."""

from __future__ import annotations

import base64
import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from shardwright.registry._util.lazy import np, pa, tf
from shardwright.registry.errors import DataError, UsageError, short_repr
from shardwright.registry.features.base import Feature, Key, Shape, Stored
from shardwright.registry.records.columns import Array, Column, Kind, binaries, column
from shardwright.registry.records.values import Flat, Values, as_list, flatten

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
        """Whether the number of items leaves the shape open, so that it needs a key of its own."""
        return None in self.shape[1:] or (None in self.shape and 0 in self.shape)

    def keys(self, name: str) -> dict[str, Key]:
        if self.raw:
            keys = {name: Key("bytes")}
        else:
            keys = {name: Key(_KINDS[self.dtype], (None,) if self.stores_shape else self.shape)}
        return keys | ({f"{name}/shape": Key("int64", (len(self.shape),))} if self.stores_shape else {})

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        flat = flatten(values)
        shapes = {shape: self._fit(shape) for shape in flat.shapes}
        columns = {name: self._column(flat)}
        if self.stores_shape:
            each = [shapes[flatten([value]).shapes.pop()] for value in as_list(values)]
            columns[f"{name}/shape"] = flatten(each).column("int64")
        return columns

    def _column(self, flat: Flat) -> Column:
        if self.dtype in ("bytes", "string"):
            items = flat.binaries()
            if self.dtype == "string" and flat.item_type == "bytes":
                items.cast(pa.large_string())  # Refuses what is not UTF-8.
            return column(items, flat.offsets)
        numbers = flat.numbers(self.dtype)
        if self.raw:
            data = np.ascontiguousarray(numbers, numbers.dtype.newbyteorder("<")).view(np.uint8)
            return column(binaries(data, flat.offsets * numbers.itemsize))
        return column(
            numbers.astype(np.int64 if _KINDS[self.dtype] == "int64" else np.float32, copy=False), flat.offsets
        )

    def _fit(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape that a value reads back with. A scalar and a list of one are the same; no other is reshaped."""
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
        items = self.typed(stored[name])
        if self.stores_shape:
            return items.reshape(stored[f"{name}/shape"])
        if None in self.shape:
            return items.reshape(len(items) // math.prod(self.shape[1:]), *self.shape[1:])  # type: ignore[arg-type]
        return items.reshape(self.shape)[()]  # type: ignore[arg-type]

    def typed(self, items: Array) -> Array:
        """A key's flat values in this Tensor's type."""
        if self.raw:
            return np.frombuffer(items.item(), np.dtype(self.dtype).newbyteorder("<")).astype(self.dtype)
        if self.dtype == "string":
            return np.array([item.decode() for item in items.tolist()], object)
        if self.dtype == "bytes":
            return items.astype(object, copy=False)
        # Checked, since other software may have written the record.
        return items if items.dtype == self.dtype else flatten(items).numbers(self.dtype)

    def read_tf(self, name: str, parsed: Mapping[str, Any]) -> Any:
        items = parsed[name]
        if self.raw:
            dtype = np.dtype(self.dtype)
            if dtype.kind in "umM":  # TensorFlow decodes no wide unsigned type, and has none for times.
                items = tf.io.decode_raw(items, f"int{8 * dtype.itemsize}")
                items = tf.bitcast(items, self.dtype) if dtype.kind == "u" else items
            else:
                items = tf.io.decode_raw(items, self.dtype)
        elif _KINDS[self.dtype] != "bytes":
            items = tf.cast(items, self.dtype)
        if self.stores_shape:
            return tf.ensure_shape(tf.reshape(items, parsed[f"{name}/shape"]), self.shape)
        return tf.reshape(items, [-1 if size is None else size for size in self.shape]) if self.raw else items

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"default": _each_bytes(self.default, self.dtype, _to_base64)}

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Tensor:
        return cls(**settings | {"default": _each_bytes(settings["default"], settings["dtype"], base64.b64decode)})


def _to_base64(value: bytes | str) -> str:
    return base64.b64encode(value.encode() if isinstance(value, str) else value).decode()


def _each_bytes(default: Any, dtype: str, convert: Any) -> Any:
    """JSON has no bytes, so a manifest holds a default of that type as base64."""
    if dtype != "bytes" or default is None:
        return default
    return (
        [_each_bytes(item, dtype, convert) for item in default]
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
            f'{short_repr(dtype)} is no type for a Tensor. Use "int64", "float32", "bytes", "string" or NumPy\'s.'
        )
    return str(known.name)
