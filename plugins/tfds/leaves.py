"""Converting TFDS's nested features to flat ones, named by their paths, and its records to their values."""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from shardwright.registry import DataError, Feature, Image, Label, Tensor, Text
from shardwright.registry.plugin_api import Array

_Shape = tuple[int | None, ...]


@dataclass(frozen=True)
class Leaf:
    """One flat feature, the record keys that hold it, and the function that converts their values."""

    feature: Feature
    keys: tuple[str, ...]
    convert: Callable[..., Any]  # Takes one example's flat values for each key.

    def values(self, columns: Mapping[str, Any], count: int) -> list[Any]:
        """Return this feature's value for each of the `count` records in a batch of Arrow list columns."""
        rows = zip(*(split_rows(columns.get(key), count) for key in self.keys), strict=True)
        with self.naming_errors():
            return [None if any(part is None for part in row) else self.convert(*row) for row in rows]

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Report values that cannot be converted in the block, with their key."""
        try:
            yield
        except (ValueError, zlib.error) as error:
            raise DataError(f"TFDS's values at {self.keys[0]!r} cannot be read: {error}") from None


def split_rows(column: Any, count: int) -> list[Array | None]:
    """Return the values of each record in an Arrow list column, or None for one that lacks the key."""
    if column is None:
        return [None] * count
    flat, bounds = column.values.to_numpy(zero_copy_only=False), column.offsets.to_pylist()
    rows = zip(bounds[:-1], bounds[1:], column.is_valid().to_pylist(), strict=True)
    return [flat[start:end] if is_present else None for start, end, is_present in rows]


def flatten_features(features: Any) -> dict[str, Leaf]:
    """Return the leaves of a TFDS feature tree, by path."""
    return dict(find_leaves("", features))


def find_leaves(path: str, connector: Any, lengths: _Shape = ()) -> Iterator[tuple[str, Leaf]]:
    """Yield the leaves under a TFDS feature. `lengths` has the length of each enclosing sequence."""
    if isinstance(connector, tfds.features.Sequence):
        yield from find_leaves(path, connector.feature, (*lengths, connector._length))
    elif isinstance(connector, tfds.features.FeaturesDict):
        for name, child in connector.items():
            yield from find_leaves(f"{path}/{name}" if path else name, child, lengths)
    elif len(lengths) <= 1 and (leaf := _decoded_leaf(path, connector, lengths)):
        yield path, leaf
    else:
        yield from _stored_leaves(path, connector.get_serialized_info(), lengths)


def _decoded_leaf(path: str, connector: Any, lengths: _Shape) -> Leaf | None:
    if isinstance(connector, tfds.features.ClassLabel) and connector.num_classes:
        return Leaf(
            Label(connector.names, many=bool(lengths), default=-1), (path,), _to_list if lengths else _to_scalar
        )
    if isinstance(connector, tfds.features.Text) and connector.encoder is None:
        if lengths:
            return Leaf(Tensor("string", lengths), (path,), _to_list)
        return Leaf(Text(), (path,), lambda items: _to_scalar(items).decode())
    if isinstance(connector, tfds.features.Image) and not lengths:
        if connector.np_dtype == np.uint8 and len(connector.shape) == 3:
            # TFDS ignores EXIF orientation, and so do its boxes.
            return Leaf(Image(connector.shape, upright=False), (path,), _to_scalar)
        tensor = Tensor(connector.np_dtype, connector.shape, raw=True)
        return Leaf(tensor, (path,), lambda items: connector.decode_example(_to_scalar(items)).numpy())
    if isinstance(connector, tfds.features.Tensor) and connector._encoded_to_bytes:
        return _raw_tensor_leaf(path, connector, lengths)
    return None


def _raw_tensor_leaf(path: str, connector: Any, lengths: _Shape) -> Leaf | None:
    shape, dtype = tuple(connector.shape), np.dtype(connector.np_dtype)
    is_zipped = connector._encoding == tfds.features.Encoding.ZLIB
    if lengths and None in shape:  # The arrays differ in shape, so they cannot be stacked.
        return None

    def convert(items: Array, stored_shape: Array | None = None) -> Array:
        flat = np.frombuffer(b"".join(map(zlib.decompress, items) if is_zipped else items), dtype)
        return _reshape(flat, (*lengths, *shape)) if stored_shape is None else flat.reshape(stored_shape)

    keys = (f"{path}/value", f"{path}/shape") if shape.count(None) > 1 else (path,)
    return Leaf(_tensor(dtype, (*lengths, *shape), raw=True), keys, convert)


def _stored_leaves(path: str, info: Any, lengths: _Shape) -> Iterator[tuple[str, Leaf]]:
    if isinstance(info, Mapping):
        for name, child in info.items():
            yield from _stored_leaves(f"{path}/{name}", child, lengths)
        return
    dtype, shape = np.dtype(info.np_dtype), (*lengths, *info.shape)
    if len(lengths) > 1 and shape.count(None) > 1:  # Ragged: the innermost values, and the lengths of the rows.
        for level in range(len(lengths) - 1):
            key = f"{path}/ragged_row_lengths_{level}"
            yield key, Leaf(Tensor("int64", (None,)), (key,), _to_list)
        path, shape = f"{path}/ragged_flat_values", (None, *info.shape)
    tensor = _tensor(dtype, shape)
    if info.default_value is not None and not lengths:
        tensor = dataclasses.replace(tensor, default=info.default_value)

    def convert(items: Array) -> Array:
        return _reshape(items.view(np.uint64) if dtype == np.uint64 else items, shape)

    yield path, Leaf(tensor, (path,), convert)


def _tensor(dtype: Any, shape: _Shape, raw: bool = False) -> Tensor:
    if dtype.kind in "OSU":
        return Tensor("bytes", shape)
    if dtype.name == "bfloat16":
        return Tensor("float32", shape, raw=raw)
    return Tensor(dtype, shape, raw=raw or dtype.name in ("float64", "uint64"))


def _reshape(items: Array, shape: _Shape) -> Array:
    return items.reshape([(-1 if len(items) else 0) if size is None else size for size in shape])


def _to_scalar(items: Array) -> Any:
    return items.item()


def _to_list(items: Array) -> Any:
    return items.tolist()
