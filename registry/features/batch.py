"""A batch of examples held as columns, and its encoding into Example keys."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from shardwright.registry._util.lazy import np, pa
from shardwright.registry.errors import DataError, UsageError, did_you_mean
from shardwright.registry.features.base import Feature
from shardwright.registry.features.kept import encode_values
from shardwright.registry.features.mask import find_misaligned
from shardwright.registry.records.columns import Array, Column
from shardwright.registry.records.example import check_key, parse_example
from shardwright.registry.records.serialize import serialize_batch
from shardwright.registry.records.values import Values, as_list

T = TypeVar("T")


class Batch:
    """Many examples at once: a list, NumPy array or Arrow array for each feature, all of the same length.

    A generator may yield batches instead of dicts, which is much faster if the data is already in columns.
    """

    def __init__(self, columns: Mapping[str, Values]) -> None:
        self.columns = {name: _as_values(name, values) for name, values in columns.items()}
        lengths = {name: len(values) for name, values in self.columns.items()}
        if len(set(lengths.values())) != 1:
            raise DataError(f"a Batch needs columns of one length, not {lengths}")

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows: slice) -> Batch:
        return Batch({name: values[rows] for name, values in self.columns.items()})

    def take(self, rows: Array) -> Batch:
        """Return the batch of the examples at these indices."""

        def pick(values: Values) -> Values:
            if isinstance(values, list):
                return [values[row] for row in rows.tolist()]
            return values[rows] if isinstance(values, np.ndarray) else values.take(rows)

        return Batch({name: pick(values) for name, values in self.columns.items()})

    def values(self, name: str, default: Any = None) -> Values:
        """Return a column with `default` for missing values. Without a default, they raise BadValue."""
        values = self.columns.get(name, [None] * len(self))
        # Compare types, since `None in values` would compare arrays element by element.
        if type(None) in set(map(type, values)) if isinstance(values, list) else getattr(values, "null_count", 0):
            values = as_list(values)
            if default is None:
                row = next(row for row, value in enumerate(values) if value is None)
                raise BadValue(name, row, "it is missing or None; yield a value, or give the feature a default")
            return [default if value is None else value for value in values]
        return values


class BadValue(DataError):
    """A value that its feature rejects. `row` counts within the batch, so the caller adds which example it is."""

    def __init__(self, feature: str, row: int, reason: str) -> None:
        super().__init__(feature, row, reason.rstrip("."))
        self.feature, self.row, self.reason = self.args

    def __str__(self) -> str:
        return f"Feature {self.feature!r}: {self.reason}" + ("" if self.reason.endswith("?") else ".")

    def located(self, where: str, example: int) -> DataError:
        """Return this error with the place and number of the example."""
        return DataError(f"In {where}, example {example} (counted from 0): {self}")


def locate_bad_value(name: str, values: Values, work: Callable[[Values], T]) -> T:
    """Return `work(values)`. If that fails, raise BadValue for the first row that causes it."""
    try:
        return work(values)
    except UsageError:
        raise
    except (ValueError, TypeError, OSError) as error:
        reason, good, bad = error, 0, len(values)
    # Bisect for the shortest failing prefix, since some values are only wrong in combination with earlier ones.
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            work(values[:middle])
            good = middle
        except (ValueError, TypeError, OSError) as error:
            reason, bad = error, middle
    try:
        work(values[good:bad])
    except (ValueError, TypeError, OSError) as error:
        reason = error
    raise BadValue(name, good, str(reason)) from (None if isinstance(reason, DataError) else reason)


def encode_batch(features: Mapping[str, Feature], batch: Batch) -> dict[str, Column]:
    """Encode a batch as a column for each Example key. A value with no feature is an error, never dropped."""
    for name in batch.columns.keys() - features.keys():
        row = next((row for row, value in enumerate(as_list(batch.columns[name])) if value is not None), None)
        if row is not None:
            raise BadValue(
                name, row, f"it is not among the features ({', '.join(features)}).{did_you_mean(name, features)}"
            )
    columns: dict[str, Column] = {}
    for name, feature in features.items():
        columns |= _encode(name, feature, batch)
    for name, row, reason in find_misaligned(features, columns):
        raise BadValue(name, row, reason)
    return columns


def stored_defaults(features: Mapping[str, Feature]) -> dict[str, Array]:
    """Return the stored form of each default, for keys that a record lacks, as adopted records may."""
    with_default = {name: f for name, f in features.items() if f.default is not None and not f.used_vocabs()}
    if not with_default:
        return {}
    columns = encode_batch(with_default, Batch({name: [None] for name in with_default}))
    return parse_example(serialize_batch(columns, 1)[0].as_py())


def _encode(name: str, feature: Feature, batch: Batch) -> dict[str, Column]:
    return locate_bad_value(name, batch.values(name, feature.default), partial(encode_values, feature, name))


def _as_values(name: str, values: Any) -> Values:
    check_key(name)
    if isinstance(values, list | tuple | range):
        return values if isinstance(values, list) else list(values)
    if isinstance(values, np.ndarray) and values.ndim:
        return list(values) if values.dtype == object else values
    if isinstance(values, pa.ChunkedArray):
        return values.combine_chunks()
    if isinstance(values, pa.Array):
        return values
    raise DataError(f"the column {name!r} of a Batch is a {type(values).__name__}, not a list or an array")
