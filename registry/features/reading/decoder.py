"""Decoding serialized records into NumPy examples and batches. Every NumPy reader goes through here."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from shardwright.registry._util.lazy import np, pa
from shardwright.registry.errors import DataError, UsageError, no_such, short_repr, whole_number
from shardwright.registry.features.base import Feature, Leaf
from shardwright.registry.features.batch import stored_defaults
from shardwright.registry.features.nested import assemble
from shardwright.registry.features.reading.fast_paths import BulkLayout, RawVector, bulk_layout
from shardwright.registry.features.reading.padding import (
    Padder,
    Padding,
    Rows,
    find_renamed,
    index_by_identity,
    resized_shape,
)
from shardwright.registry.records.columns import Array, Binaries, Column, contents, kind_of, to_bytes, unpack
from shardwright.registry.records.example import kind_of_array, parse_example
from shardwright.registry.records.parse import BadRecord, parse_batch

Records: TypeAlias = "Sequence[bytes] | Binaries"


class Decoder:
    """Turns records into examples or padded batches. It does no I/O, and can be pickled or shared by threads.

    Batches need features whose vocabularies are loaded, since those give the padding.
    """

    def __init__(
        self,
        features: Mapping[str, Feature],
        fields: Iterable[str] | str | None = None,
        image_size: Sequence[int] | None = None,
        padding: Padding | None = None,
        lengths: bool = False,
    ) -> None:
        self.features = features = _select_fields(features, fields)
        self.padder = Padder(features, padding, lengths, is_resized=image_size is not None)
        self._image_size = size = check_image_size(features, image_size)
        resized = {name for name, feature in features.items() if size and feature.supports_image_size}
        self._readers: dict[str, Callable[[Any], Any]] = {
            name: partial(f.read_at_image_size, name, size=size) if size and name in resized else partial(f.read, name)
            for name, f in features.items()
        }
        self._kinds = {name: {key: wire.kind for key, wire in f.keys(name).items()} for name, f in features.items()}
        self._layouts = {name: layout for name, f in features.items() if not resized and (layout := bulk_layout(f))}
        self._defaults = stored_defaults(features)
        self._raw_vector = RawVector.of(features)

    def example(self, record: bytes) -> dict[str, Any]:
        """Decode one record, or raise DataError if it does not fit the features."""
        if (raw := self._raw_vector) and (prefix := raw.prefix(len(record))) and record.startswith(prefix):
            return {raw.name: np.frombuffer(record, raw.stored_as, -1, len(prefix)).astype(raw.dtype)}
        stored, example = self._defaults | parse_example(record), {}
        for name, read in self._readers.items():
            try:
                for key, kind in self._kinds[name].items():
                    if key not in stored:
                        raise DataError(f"it lacks the key {key!r}")
                    if len(stored[key]) and (found := kind_of_array(stored[key])) != kind:
                        raise DataError(f"it holds {found} values, not {kind}")
                example[name] = read(stored)
            except UsageError:
                raise
            except (ValueError, LookupError) as error:
                raise DataError(f"the record does not fit the feature {name!r} ({error})") from None
        return example

    def examples(self, records: Records) -> list[dict[str, Any]]:
        """Decode each record. Raise BadRecord for the first that does not fit."""
        return split_examples(self.columns(records))

    def batch(self, records: Records, map: Callable[[dict[str, Any], int], Any] | None = None) -> Any:
        """Decode records into one padded batch. `map(example, row)` first replaces each example with its result."""
        if not len(records):
            return self._empty_batch()
        if map is None:
            return self.padder.stack(self.columns(records))
        results, renamed = [], dict[str, str]()
        for row, example in enumerate(self.examples(records)):
            before = index_by_identity(example)  # Now, since the function may change the dict in place.
            results.append(map(example, row))
            renamed |= find_renamed(results[-1], before)
        return self.padder.stack_mapped(results, renamed)

    def _empty_batch(self) -> dict[str, Any]:
        """Return a batch of no examples. With no value to show its form, that comes from the declarations."""
        flat = self.padder.stack({path: self._no_values(leaf) for path, leaf in self.padder.leaves.items()})
        batch = {n: assemble(f.nested_leaves(n), lambda path, _: flat.pop(path)) for n, f in self.features.items()}
        return batch | flat  # What is left are the sizes.

    def _no_values(self, leaf: Leaf) -> Array:
        shape = leaf.feature.shape_when_read
        if self._image_size and leaf.feature.supports_image_size:
            shape = resized_shape(shape, self._image_size)
        sizes = (0,) * (1 + len(leaf.sequences)) + tuple(size or 0 for size in shape or ())
        return np.zeros(sizes, leaf.feature.dtype_when_read)

    def columns(self, records: Records) -> dict[str, Rows]:
        """Return each feature's values, unpadded. Raise BadRecord for the first record that does not fit."""
        if (columns := self.columns_in_bulk(records)) is not None:
            return columns
        examples = []
        for row, record in enumerate(to_bytes(records) if isinstance(records, pa.Array) else records):
            try:
                examples.append(self.example(record))
            except DataError as error:
                raise BadRecord(row, str(error)) from None
        return {name: [example[name] for example in examples] for name in self.features}

    def columns_in_bulk(self, records: Records) -> dict[str, Rows] | None:
        """Return `columns(records)` if every feature can be decoded in bulk and every record fits, or else None."""
        if len(self._layouts) < len(self.features):
            return None
        if self._raw_vector and (rows := self._raw_vector.read_equal_rows(records)) is not None:
            return {self._raw_vector.name: rows}
        try:
            columns = parse_batch(records, self._layouts.keys())
            return {name: _read_column(name, layout, columns[name]) for name, layout in self._layouts.items()}
        except (ValueError, KeyError):  # Decoding one by one fills in the default, or names the record.
            return None


def split_examples(columns: Mapping[str, Rows]) -> list[dict[str, Any]]:
    """Convert each feature's values into a dict for each example."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def check_image_size(features: Mapping[str, Feature], size: Any, owner: str = "this data") -> tuple[int, int] | None:
    """Return a reader's `image_size` as (height, width), or raise UsageError."""
    if size is None:
        return None
    if not isinstance(size, Sequence) or len(size) != 2:
        raise UsageError(f"image_size is (height, width), not {short_repr(size)}.")
    height, width = (whole_number("Each side of image_size", side, least=1) for side in size)
    if not any(feature.supports_image_size for feature in features.values()):
        raise UsageError(f"image_size needs an Image feature, and {owner} has none.")
    return height, width


def _select_fields(features: Mapping[str, Feature], fields: Iterable[str] | str | None) -> dict[str, Feature]:
    if fields is None:
        return dict(features)
    names = [fields] if isinstance(fields, str) else list(fields)
    if not names:
        raise UsageError(f"`fields` is empty. Name some of {', '.join(features)}, or omit it.")
    for name in names:
        if name not in features:
            raise no_such("The dataset", "feature", name, features)
    return {name: features[name] for name in names}


def _read_column(name: str, layout: BulkLayout, column: Column) -> Rows:
    tensor = layout.stored
    items, offsets = unpack(column)
    if column.null_count or kind_of(column) != tensor.keys(name)[name].kind:
        raise DataError(f"{name} does not fit")
    values: Array
    if tensor.raw:
        data, bounds = contents(items)
        dtype = np.dtype(tensor.dtype).newbyteorder("<")
        if (np.diff(offsets) != 1).any() or (bounds % dtype.itemsize).any():
            raise DataError(f"{name} does not fit")
        values, offsets = data.view(dtype).astype(layout.dtype), bounds // dtype.itemsize
    else:
        values = tensor.typed(items.to_numpy(zero_copy_only=False, writable=True))
    shape: Any = tensor.shape
    each = math.prod(size for size in shape if size is not None)
    counts, varies = np.diff(offsets), None in shape
    if (counts % each if varies else counts != each).any():
        raise DataError(f"{name} does not fit")
    if not varies:
        return values.reshape(len(column), *shape)
    if counts.min() == counts.max():  # As in packed rows, which are then a batch as they stand.
        return values.reshape(len(column), counts[0] // each, *shape[1:])
    values, ends = values.reshape(-1, *shape[1:]), (offsets // each).tolist()
    return list(map(values.__getitem__, map(slice, ends, ends[1:])))
