"""The NumPy reader: it parses a record stream into examples and padded batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, count, islice
from typing import Any, TypeAlias

from shardwright.registry._util.lazy import np
from shardwright.registry._util.units import MB
from shardwright.registry.dataset.streaming.stream import RecordStream
from shardwright.registry.errors import DataError, whole_number
from shardwright.registry.features import Feature
from shardwright.registry.features.reading.decoder import Decoder, split_examples
from shardwright.registry.features.reading.padding import Padding, Rows
from shardwright.registry.records.columns import Array
from shardwright.registry.records.reader import DamagedRecord

Step = dict[str, Any]  # An example or a batch.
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
        return chain.from_iterable(map(split_examples, tables))

    start = whole_number("start", start, 0)
    return Reading(stream, _iterate(stream, Decoder(features), split, start, 1, stream.order.examples))


def batches(
    stream: RecordStream,
    features: Mapping[str, Feature],
    start: int,
    size: int,
    drop_remainder: bool,
    padding: Padding | None = None,
    lengths: bool = False,
) -> Reading:
    """Iterate over padded batches of `size` examples, skipping the first `start` batches."""
    size = whole_number("The batch size", size, least=1)
    decoder = Decoder(features, padding=padding, lengths=lengths)

    def join(tables: Iterable[Table]) -> Iterator[Step]:
        for group in _regroup(tables, size, drop_remainder):
            yield decoder.padder.stack({name: _join([table[name] for table in group]) for name in features})

    steps_per_epoch = (stream.order.examples + (0 if drop_remainder else size - 1)) // size
    return Reading(stream, _iterate(stream, decoder, join, whole_number("start", start, 0), size, steps_per_epoch))


def _iterate(
    stream: RecordStream,
    decoder: Decoder,
    arrange: Callable[[Iterable[Table]], Iterator[Step]],
    start: int,
    size: int,
    steps_per_epoch: int,
) -> Iterator[Step]:
    order = stream.order

    def from_step(epoch: int, step: int) -> Iterator[Step]:
        for number in count(epoch) if order.epochs is None else range(epoch, order.epochs):
            chunks, is_empty = stream.epoch(number, step * size), True
            for found in arrange(chain.from_iterable(_decode(decoder, chunk, stream.on_damage) for chunk in chunks)):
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


def _join(parts: list[Rows]) -> Rows:
    """Join one feature's values from several tables."""
    if all(isinstance(part, np.ndarray) and part.shape[1:] == np.shape(parts[0])[1:] for part in parts):
        return np.concatenate(parts)
    return list(chain.from_iterable(parts))


def _decode(decoder: Decoder, chunk: Array, on_damage: Callable[[DamagedRecord, int], None]) -> Iterator[Table]:
    """Yield the values of a chunk. Images and the like grow when decoded, so they come one example at a time."""
    step = max(1, len(chunk) * MB // max(1, sum(map(len, chunk["record"].tolist()))))
    for part in (chunk[first : first + step] for first in range(0, len(chunk), step)):
        if table := decoder.columns_in_bulk(part["record"].tolist()):
            yield table
            continue
        for record, location, offset in part.tolist():
            try:
                example = decoder.example(record)
            except DataError as error:
                on_damage(DamagedRecord(location, offset, str(error)), 1)
            else:
                yield {name: [value] for name, value in example.items()}
