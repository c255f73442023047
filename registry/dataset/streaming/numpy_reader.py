"""The NumPy reader: it parses a record stream into examples and padded batches."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, count, islice
from typing import Any, TypeAlias

from shardwright.registry._util.lazy import np
from shardwright.registry._util.units import MB
from shardwright.registry.dataset.streaming.stream import RecordStream
from shardwright.registry.errors import DataError, whole_number
from shardwright.registry.features import Feature, Tensor
from shardwright.registry.features.batch import stored_defaults
from shardwright.registry.features.fast_paths import plain_tensor
from shardwright.registry.records.columns import Array, Column, kind_of, unpack
from shardwright.registry.records.example import kind_of_array, parse_example
from shardwright.registry.records.parse import parse_batch
from shardwright.registry.records.reader import DamagedRecord

Step = dict[str, Any]  # An example or a batch.
Rows: TypeAlias = "Array | list[Any]"  # One feature's values for some examples, stacked or as a list.
Table: TypeAlias = "dict[str, Rows]"


class Reading(Iterator[Step]):
    """An iterator of examples or batches."""

    def __init__(self, stream: RecordStream, steps: Iterator[Step]) -> None:
        self._stream, self._steps = stream, steps

    def __next__(self) -> Step:
        return next(self._steps)

    @property
    def skipped(self) -> int:
        """How many examples on_error="skip" has dropped so far. A shard's losses count once it is read to its end."""
        return self._stream.skipped


def examples(stream: RecordStream, features: Mapping[str, Feature], start: int) -> Reading:
    """Iterate over examples, skipping the first `start`."""

    def split(tables: Iterable[Table]) -> Iterator[Step]:
        for table in tables:
            yield from (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))

    return Reading(stream, _iterate(stream, features, split, whole_number("start", start, 0), 1, stream.order.examples))


def batches(
    stream: RecordStream, features: Mapping[str, Feature], start: int, size: int, drop_remainder: bool
) -> Reading:
    """Iterate over padded batches of `size` examples, skipping the first `start` batches."""
    size = whole_number("The batch size", size, least=1)

    def join(tables: Iterable[Table]) -> Iterator[Step]:
        for group in _regroup(tables, size, drop_remainder):
            yield {name: _stack(name, f, [table[name] for table in group]) for name, f in features.items()}

    steps_per_epoch = (stream.order.examples + (0 if drop_remainder else size - 1)) // size
    return Reading(stream, _iterate(stream, features, join, whole_number("start", start, 0), size, steps_per_epoch))


def _iterate(
    stream: RecordStream,
    features: Mapping[str, Feature],
    arrange: Callable[[Iterable[Table]], Iterator[Step]],
    start: int,
    size: int,
    steps_per_epoch: int,
) -> Iterator[Step]:
    reader, order = RecordParser(features), stream.order

    def from_step(epoch: int, step: int) -> Iterator[Step]:
        for number in count(epoch) if order.epochs is None else range(epoch, order.epochs):
            chunks, is_empty = stream.epoch(number, step * size), True
            for found in arrange(chain.from_iterable(reader.tables(chunk, stream.on_damage) for chunk in chunks)):
                is_empty = False
                yield found
            if is_empty:  # Otherwise endless empty epochs would loop forever.
                return
            step = 0

    if order.on_error == "skip":  # The number of steps in an epoch is only known by reading it.
        return islice(from_step(0, 0), start, None)
    return from_step(*divmod(start, max(steps_per_epoch, 1)))


def _regroup(tables: Iterable[Table], size: int, drop_remainder: bool) -> Iterator[list[Table]]:
    group: list[Table] = []
    wanted = size
    for table in tables:
        at, length = 0, len(next(iter(table.values())))
        while at < length:
            step = min(wanted, length - at)
            group.append(table if step == length else {name: rows[at : at + step] for name, rows in table.items()})
            at, wanted = at + step, wanted - step
            if not wanted:
                yield group
                group, wanted = [], size
    if group and not drop_remainder:
        yield group


def _stack(name: str, feature: Feature, parts: list[Rows]) -> Any:
    """Join one feature's values into a batch."""
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return feature.stack_padded(name, list(chain.from_iterable(parts)))


class RecordParser:
    """Parses records into NumPy values: in bulk if all features are plain tensors, otherwise one by one."""

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self._features = features
        self._kinds = {name: {key: wire.kind for key, wire in f.keys(name).items()} for name, f in features.items()}
        self._plain = {name: tensor for name, feature in features.items() if (tensor := plain_tensor(feature))}
        self._defaults = stored_defaults(features)

    def tables(self, chunk: Array, on_damage: Callable[[DamagedRecord, int], None]) -> Iterator[Table]:
        """Yield the values of a chunk. Images and the like grow when decoded, so they come one example at a time."""
        step = max(1, len(chunk) * MB // max(1, sum(map(len, chunk["record"].tolist()))))
        for part in (chunk[first : first + step] for first in range(0, len(chunk), step)):
            if len(self._plain) == len(self._features) and (table := self._parse_at_once(part["record"].tolist())):
                yield table
                continue
            for record, location, offset in part.tolist():
                try:
                    example = self.example(record)
                except DataError as error:
                    on_damage(DamagedRecord(location, offset, str(error)), 1)
                else:
                    yield {name: [value] for name, value in example.items()}

    def example(self, record: bytes) -> dict[str, Any]:
        """Parse one record, or raise DataError if it does not fit the features."""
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

    def _parse_at_once(self, records: list[bytes]) -> Table | None:
        """Return None if a record lacks a key or does not fit; parsing one by one then fills it in or reports it."""
        try:
            columns = parse_batch(records)
            return {name: _column_to_rows(name, tensor, columns[name]) for name, tensor in self._plain.items()}
        except (ValueError, KeyError):
            return None


def _column_to_rows(name: str, tensor: Tensor, column: Column) -> Rows:
    items, offsets = unpack(column)
    each = math.prod(size for size in tensor.shape if size is not None)
    lengths, varies = np.diff(offsets), None in tensor.shape
    mismatches = lengths % each if varies else lengths != each
    if column.null_count or kind_of(column) != tensor.keys(name)[name].kind or mismatches.any():
        raise DataError(f"{name} does not fit")
    values = tensor.typed(items.to_numpy(zero_copy_only=False, writable=True))
    shape: Any = tensor.shape
    if not varies:
        return values.reshape(len(column), *shape)
    values, bounds = values.reshape(-1, *shape[1:]), (offsets // each).tolist()
    return list(map(values.__getitem__, map(slice, bounds, bounds[1:])))
