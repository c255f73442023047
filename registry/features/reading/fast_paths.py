"""Faster ways to read the built-in features. They never apply to a subclass that overrides how it is read."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from shardwright.registry._util.lazy import np, tf
from shardwright.registry.features.base import Feature
from shardwright.registry.features.image import Image
from shardwright.registry.features.label import Label
from shardwright.registry.features.tensor import Tensor
from shardwright.registry.features.text import Text
from shardwright.registry.records.columns import Array


def plain_tensor(feature: Feature) -> Tensor | None:
    """Return the Tensor that reads like `feature`, if reading only gives one key's values a type and a shape."""
    if isinstance(feature, Tensor) and _reads_as(feature, Tensor):
        return None if feature.raw or feature.stores_shape else feature
    if isinstance(feature, Label) and _reads_as(feature, Label):
        return Tensor("int64", (None,) if feature.many else ())
    if isinstance(feature, Text) and _reads_as(feature, Text) and not feature.raw_id_tensor:
        return Tensor("int64", (None,)) if feature.vocab else Tensor("string")
    return None


class BulkLayout(NamedTuple):
    """How a feature's only key is stored, and the type that its values are read as."""

    stored: Tensor
    dtype: str


def bulk_layout(feature: Feature) -> BulkLayout | None:
    """Return the layout of a feature that NumPy can decode for a whole batch at once."""
    if isinstance(feature, Tensor) and _reads_as(feature, Tensor) and not feature.stores_shape:
        return BulkLayout(feature, feature.dtype)
    if isinstance(feature, Text) and _reads_as(feature, Text) and feature.raw_id_tensor:
        return BulkLayout(feature.raw_id_tensor, "int64")
    tensor = plain_tensor(feature)
    return BulkLayout(tensor, tensor.dtype) if tensor else None


class RawVector(NamedTuple):
    """The only feature of records that hold one raw vector, such as rows of raw ids. They need no parser."""

    name: str
    stored_as: Any
    dtype: Any

    @classmethod
    def of(cls, features: Mapping[str, Feature]) -> RawVector | None:
        """Describe the only feature, if it is such a vector."""
        if len(features) != 1:
            return None
        ((name, feature),) = features.items()
        layout = bulk_layout(feature)
        if not layout or not layout.stored.raw or layout.stored.shape != (None,):
            return None
        return cls(name, np.dtype(layout.stored.dtype).newbyteorder("<"), np.dtype(layout.dtype))

    def prefix(self, size: int) -> bytes | None:
        """Return what must precede the values in a record of this size, or None if no such record fits."""
        from shardwright.registry.records.parse import only_string_prefix  # `list` has no need of the parser.

        prefix = only_string_prefix(self.name, size)
        return prefix if prefix and not (size - len(prefix)) % self.stored_as.itemsize else None

    def read_equal_rows(self, records: Any) -> Array | None:
        """Return a list of records as a matrix, if they all have the same size and fit."""
        if not isinstance(records, list) or len(sizes := set(map(len, records))) != 1:
            return None
        if not (prefix := self.prefix(size := sizes.pop())):
            return None
        rows = np.frombuffer(b"".join(records), np.uint8).reshape(len(records), size)
        if rows[:, : len(prefix)].tobytes() != prefix * len(records):
            return None
        values: Array = rows[:, len(prefix) :].copy().view(self.stored_as).astype(self.dtype)
        return values


def has_read_tf(feature: Feature) -> bool:
    """Return whether `read_tf` is defined no earlier in the class hierarchy than `read`, so that the two agree."""
    return issubclass(_defining_class(feature, "read_tf"), _defining_class(feature, "read"))


def batch_reader_tf(name: str, feature: Feature) -> Callable[[Mapping[str, Any]], Any] | None:
    """Return a `read_tf` for a whole parsed batch, if the feature is plain or an image of a fixed shape."""
    if plain_tensor(feature):
        return partial(feature.read_tf, name)
    if type(feature) is Image and None not in feature.shape:
        return partial(_read_images_tf, name, feature)
    return None


def _read_images_tf(name: str, feature: Image, parsed: Mapping[str, Any]) -> Any:
    files = {f"{name}/encoded": parsed[f"{name}/encoded"]}
    return tf.map_fn(
        lambda file: feature.read_tf(name, file), files, fn_output_signature=tf.as_dtype(feature.dtype_when_read)
    )


def _reads_as(feature: Feature, cls: type[Feature]) -> bool:
    return _defining_class(feature, "read") is _defining_class(feature, "read_tf") is cls


def _defining_class(feature: Feature, method: str) -> type:
    return next(cls for cls in type(feature).__mro__ if method in vars(cls))
