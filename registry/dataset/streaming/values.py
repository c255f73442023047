"""Records to NumPy values: many at once where the features are plain, and else one by one."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from shardwright.registry._util.lazy import np
from shardwright.registry._util.units import MB
from shardwright.registry.errors import DataError
from shardwright.registry.features import Batch, Feature, Tensor, Text
from shardwright.registry.features.batch import encode_batch
from shardwright.registry.features.plain import plain_tensor
from shardwright.registry.records.columns import Array, Column, kind_of, unpack
from shardwright.registry.records.example import kind_of_array, parse_example
from shardwright.registry.records.parse import parse_batch
from shardwright.registry.records.reader import DamagedRecord
from shardwright.registry.records.serialize import serialize_batch

Rows: TypeAlias = "Array | list[Any]"  # One feature's values for some examples: stacked, or each by itself.
Table: TypeAlias = "dict[str, Rows]"


class ValueReader:
    def __init__(self, features: Mapping[str, Feature]) -> None:
        self._features = features
        self._kinds = {name: {key: wire.kind for key, wire in f.keys(name).items()} for name, f in features.items()}
        self._plain = {name: tensor for name, feature in features.items() if (tensor := plain_tensor(feature))}
        self._defaults = stored_defaults(features)

    def tables(self, chunk: Array, damaged: Callable[[DamagedRecord, int], None]) -> Iterator[Table]:
        """Other features than plain ones may grow a lot when decoded, so each such table holds one example."""
        step = max(1, len(chunk) * MB // max(1, sum(map(len, chunk["record"].tolist()))))
        for part in (chunk[first : first + step] for first in range(0, len(chunk), step)):
            if len(self._plain) == len(self._features) and (table := self._at_once(part["record"].tolist())):
                yield table
                continue
            for record, location, offset in part.tolist():
                try:
                    example = self.example(record)
                except DataError as error:
                    damaged(DamagedRecord(location, offset, str(error)), 1)
                else:
                    yield {name: [value] for name, value in example.items()}

    def example(self, record: bytes) -> dict[str, Any]:
        stored, example = self._defaults | parse_example(record), {}
        for name, feature in self._features.items():
            try:
                for key, kind in self._kinds[name].items():
                    if key not in stored:
                        raise DataError(f"it lacks the key {key!r}")
                    if len(stored[key]) and (found := kind_of_array(stored[key])) != kind:
                        raise DataError(f"it holds {found} values, not {kind}")
                example[name] = feature.read(name, stored)
            except (ValueError, LookupError) as error:
                raise DataError(f"the record does not fit the feature {name!r} ({error})") from None
        return example

    def _at_once(self, records: list[bytes]) -> Table | None:
        """None where a record lacks a key or does not fit: reading one by one fills that in, or says which it is."""
        try:
            columns = parse_batch(records)
            return {name: _rows(name, tensor, columns[name]) for name, tensor in self._plain.items()}
        except (ValueError, KeyError):
            return None


def _rows(name: str, tensor: Tensor, column: Column) -> Rows:
    items, offsets = unpack(column)
    each = math.prod(size for size in tensor.shape if size is not None)
    lengths, varies = np.diff(offsets), None in tensor.shape
    misfits = lengths % each if varies else lengths != each
    if column.null_count or kind_of(column) != tensor.keys(name)[name].kind or misfits.any():
        raise DataError(f"{name} does not fit")
    values = tensor.typed(items.to_numpy(zero_copy_only=False, writable=True))
    shape: Any = tensor.shape
    if not varies:
        return values.reshape(len(column), *shape)
    values, bounds = values.reshape(-1, *shape[1:]), (offsets // each).tolist()
    return list(map(values.__getitem__, map(slice, bounds, bounds[1:])))


def stored_defaults(features: Mapping[str, Feature]) -> dict[str, Array]:
    """What stands for a key that a record lacks, as adopted records may."""
    with_default = {
        name: feature
        for name, feature in features.items()
        if feature.default is not None and not (isinstance(feature, Text) and feature.vocab)
    }
    if not with_default:
        return {}
    columns = encode_batch(with_default, Batch({name: [None] for name in with_default}))
    return parse_example(serialize_batch(columns, 1)[0].as_py())
