"""A generator's examples, gathered into batches of bounded size."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

from shardwright.registry._util.lazy import np, pa
from shardwright.registry._util.units import MB
from shardwright.registry.build.file_snapshots import FileSnapshots
from shardwright.registry.errors import DataError, short_repr, wrap_user_errors
from shardwright.registry.features import Batch
from shardwright.registry.features.batch import BadValue
from shardwright.registry.features.kept import Kept
from shardwright.registry.records.columns import Array
from shardwright.registry.records.serialize import check_size
from shardwright.registry.records.values import Values

BATCH_SIZE = 4 * MB
_COLUMN_SIZE = 24 * 2**10
_VALUE_SIZE = 32  # What Python takes for a number, and to hold any value.
_NUMBERS = frozenset({int, float, bool, type(None)})


class NumberedBatch(NamedTuple):
    """A batch that knows where it came from, for error messages."""

    batch: Batch
    where: str
    numbers: Array  # Of each example, in its generator's order.

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Report a bad value in the block with the number of its example."""
        try:
            yield
        except BadValue as error:
            raise error.located(self.where, int(self.numbers[error.row])) from error.__cause__


def batch_user_examples(examples: Iterable[Any], limit: int | None, where: str) -> Iterator[tuple[Batch, int]]:
    """Batch the examples of a user's generator, and report its errors as those of `where`."""
    try:
        with wrap_user_errors(f"The generator of {where}"):
            yield from batch_examples(examples, limit)
    except DataError as error:
        raise DataError(f"In {where}: {error}") from error.__cause__


def batch_examples(examples: Iterable[Any], limit: int | None = None) -> Iterator[tuple[Batch, int]]:
    """Yield batches with their rough sizes, until there are at least `limit` examples. A None is skipped.

    Values are copied as they come, since generators often fill one dict or buffer again and again. A yielded Batch is
    not, so be done with each batch before asking for the next.
    """
    rows = keys, values, widths, files = _RowBuffer([], [], [], FileSnapshots())
    held, left = 0, -1 if limit is None else limit
    for example in examples:
        if type(example) is not dict:
            if example is None:
                continue
            if isinstance(example, Batch):
                if widths:
                    yield rows.take(), held
                    held = 0
                yield from _split_batch(example, files)
                if 0 <= left <= len(example):
                    return
                left -= len(example)
                continue
            if not isinstance(example, Mapping):
                raise DataError(f"a generator must yield dicts of features, not {short_repr(example)}")
        for value in example.values():
            if (kind := type(value)) is str or kind is bytes:
                held += len(value)
            elif kind not in _NUMBERS:
                value, size = _snapshot(value, files)
                held += size
            values.append(value)
        keys += example
        widths.append(width := len(example))
        held += _VALUE_SIZE * width + 1
        left -= 1
        if held >= BATCH_SIZE and held >= _batch_size_for(width):
            rows.check_last_size()
            yield rows.take(), held
            held = 0
        if left == 0:
            break
    if widths:
        yield rows.take(), held


def _batch_size_for(columns: int) -> int:
    """Each column of a batch has a fixed cost, so a wide batch must not have fewer rows than a narrow one."""
    return min(max(BATCH_SIZE, columns * _COLUMN_SIZE), 16 * BATCH_SIZE)


class _RowBuffer(NamedTuple):
    """Dicts laid end to end, so that a column is one slice wherever all have the same keys."""

    keys: list[str]
    values: list[Any]
    widths: list[int]
    files: FileSnapshots

    def check_last_size(self) -> None:
        """Refuse a value that no record could hold, before it is copied or spooled."""
        for name, value in zip(self.keys[-self.widths[-1] :], self.values[-self.widths[-1] :], strict=True):
            if isinstance(value, str | bytes):
                check_size(len(value), f"the value of {name!r}")

    def take(self) -> Batch:
        """Remove the rows so far, and return them as a batch."""
        if not all(self.widths):
            raise DataError("a generator yielded an empty dict")
        names = self.keys[: self.widths[0]]
        if self.keys == names * len(self.widths):
            columns = {name: self.values[at :: len(names)] for at, name in enumerate(names)}
        else:
            pairs = zip(self.keys, self.values, strict=True)
            rows = [dict(islice(pairs, width)) for width in self.widths]
            columns = {name: [row.get(name) for row in rows] for name in dict.fromkeys(self.keys)}
        for items in (self.keys, self.values, self.widths):
            items.clear()
        return Batch(self.files.restore(columns))


def _snapshot(value: Any, files: FileSnapshots, keep_types: bool = False) -> tuple[Any, int]:
    """Return a copy that later changes cannot reach, and its rough size."""
    if isinstance(value, str | bytes):
        return value, len(value)
    if isinstance(value, list | tuple):
        container = tuple if keep_types and isinstance(value, tuple) else list
        if _NUMBERS.issuperset(map(type, value)):
            return container(value), 16 * len(value)
        items = [_snapshot(item, files, keep_types) for item in value]
        return container([item for item, _ in items]), sum(size + _VALUE_SIZE for _, size in items)
    if type(value) is dict:  # The holdout hashes a dict's repr, so tuples in it stay tuples.
        pairs = {key: _snapshot(item, files, keep_types=True) for key, item in value.items()}
        return {key: item for key, (item, _) in pairs.items()}, sum(
            size + 2 * _VALUE_SIZE for _, size in pairs.values()
        )
    if type(value) in _NUMBERS:
        return value, 0
    if type(value) is Kept:
        return value, value.size
    if isinstance(value, np.generic):
        return value, 0
    if isinstance(value, np.ndarray):
        return _snapshot(value.tolist(), files) if value.dtype == object else (value.copy(), value.nbytes + 100)
    if isinstance(value, bytearray | memoryview):
        return _snapshot(bytes(value), files)
    if isinstance(value, os.PathLike):  # It stands for its file.
        return files.save(value)
    if hasattr(value, "getbands"):  # A Pillow image.
        return value.copy(), 4 * value.width * value.height
    if hasattr(value, "__array__"):
        return _snapshot(np.asarray(value), files)
    try:
        return copy.deepcopy(value), 64 * len(value) if hasattr(value, "__len__") else 0
    except TypeError:
        raise DataError(f"a {type(value).__name__} cannot be stored; convert it to numbers, text or a list") from None


def _split_batch(batch: Batch, files: FileSnapshots) -> Iterator[tuple[Batch, int]]:
    columns, size = dict(batch.columns), 0
    for name, values in batch.columns.items():
        copied, column_size = _snapshot(values, files) if isinstance(values, list) else (values, int(values.nbytes))
        size += column_size
        if isinstance(values, list) and _holds_path(values):
            columns[name] = copied
    batch = Batch(columns)
    step = max(1, len(batch) * _batch_size_for(len(columns)) // max(size, 1))
    for start in range(0, len(batch), step):
        piece = batch[start : start + step]
        yield Batch({name: _compact(values) for name, values in piece.columns.items()}), size * len(piece) // len(batch)


def _holds_path(values: Iterable[Any]) -> bool:
    kinds = set(map(type, values))
    if kinds.isdisjoint((list, tuple, dict)):
        return any(issubclass(kind, os.PathLike) for kind in kinds)
    inner = (one.values() if type(one) is dict else one if type(one) in (list, tuple) else [one] for one in values)
    return any(map(_holds_path, inner))


def _compact(values: Values) -> Values:
    """A slice of an Arrow array would be pickled with the whole of it."""
    return values if isinstance(values, list | np.ndarray) else pa.concat_arrays([values])
