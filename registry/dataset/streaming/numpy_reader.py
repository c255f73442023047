"""Examples and batches as NumPy values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, count, islice
from typing import Any

from shardwright.registry._util.lazy import np
from shardwright.registry.dataset.streaming.stream import Stream
from shardwright.registry.dataset.streaming.values import Rows, Table, ValueReader
from shardwright.registry.errors import DataError, whole_number
from shardwright.registry.features import Feature, Image
from shardwright.registry.records.columns import Array

Step = dict[str, Any]


class Reading(Iterator[Step]):
    """An iterator of examples or batches."""

    def __init__(self, stream: Stream, steps: Iterator[Step]) -> None:
        self._stream, self._steps = stream, steps

    def __next__(self) -> Step:
        return next(self._steps)

    @property
    def skipped(self) -> int:
        """How many examples on_error="skip" has left out so far. A shard's losses count once it is read to its end."""
        return self._stream.skipped


def examples(stream: Stream, features: Mapping[str, Feature], start: int) -> Reading:
    def split(tables: Iterable[Table]) -> Iterator[Step]:
        for table in tables:
            yield from (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))

    return Reading(stream, _steps(stream, features, split, whole_number("start", start, 0), 1, stream.order.examples))


def batches(stream: Stream, features: Mapping[str, Feature], start: int, size: int, drop_remainder: bool) -> Reading:
    size = whole_number("The size of a batch", size, least=1)

    def join(tables: Iterable[Table]) -> Iterator[Step]:
        for group in _regrouped(tables, size, drop_remainder):
            yield {name: _stacked(name, f, [table[name] for table in group]) for name, f in features.items()}

    each_epoch = (stream.order.examples + (0 if drop_remainder else size - 1)) // size
    return Reading(stream, _steps(stream, features, join, whole_number("start", start, 0), size, each_epoch))


def _steps(
    stream: Stream,
    features: Mapping[str, Feature],
    arrange: Callable[[Iterable[Table]], Iterator[Step]],
    start: int,
    size: int,
    each_epoch: int,
) -> Iterator[Step]:
    reader, order = ValueReader(features), stream.order

    def from_step(epoch: int, step: int) -> Iterator[Step]:
        for number in count(epoch) if order.epochs is None else range(epoch, order.epochs):
            chunks, is_empty = stream.epoch(number, step * size), True
            for found in arrange(chain.from_iterable(reader.tables(chunk, stream.damaged) for chunk in chunks)):
                is_empty = False
                yield found
            if is_empty:  # Else endless epochs of nothing would never return.
                return
            step = 0

    if order.on_error == "skip":  # Only reading tells how many steps an epoch has.
        return islice(from_step(0, 0), start, None)
    return from_step(*divmod(start, max(each_epoch, 1)))


def _regrouped(tables: Iterable[Table], size: int, drop_remainder: bool) -> Iterator[list[Table]]:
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


def _stacked(name: str, feature: Feature, parts: list[Rows]) -> Array:
    """One array for a batch, in which every size that varies is padded to its largest."""
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    values = list(chain.from_iterable(parts))
    if all(isinstance(value, np.generic | int | float) for value in values):
        return np.array(values)
    if not all(isinstance(value, np.ndarray) for value in values):
        return np.fromiter(values, object, len(values))
    shapes = {value.shape for value in values}
    if len(shapes) == 1:
        return np.array(values)
    if isinstance(feature, Image) and len({shape[2] for shape in shapes}) > 1:
        raise DataError(mixed_channels(name))
    dtype = np.result_type(*{value.dtype for value in values})
    batch = np.zeros((len(values), *map(max, zip(*shapes, strict=True))), dtype)
    if dtype.kind == "O":
        batch[...] = b"" if getattr(feature, "dtype", None) == "bytes" else ""
    elif feature.padding:
        batch[...] = feature.padding
    for row, value in enumerate(values):
        if value.ndim == 1:  # The common case, and much quicker.
            batch[row, : len(value)] = value
        else:
            batch[row][tuple(map(slice, value.shape))] = value
    return batch


def mixed_channels(name: str) -> str:
    return (
        f"The images of {name!r} differ in their channels, so they make no batch. "
        "Declare the feature as Image((None, None, 3)), or give as_tf_dataset an image_size."
    )
