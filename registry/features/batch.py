"""A batch of examples, held column by column, and its way to serialised records."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from shardwright.registry._util.lazy import np, pa
from shardwright.registry.errors import DataError, UsageError, did_you_mean
from shardwright.registry.features.base import Feature
from shardwright.registry.records.columns import Array, Column
from shardwright.registry.records.example import check_key
from shardwright.registry.records.values import Values, as_list

T = TypeVar("T")


class Batch:
    """Many examples at once: for each feature a list, a NumPy array or an Arrow array, all of one length.

    A generator may yield these in place of dicts, which is much faster where the data is in columns already.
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
        def pick(values: Values) -> Values:
            if isinstance(values, list):
                return [values[row] for row in rows.tolist()]
            return values[rows] if isinstance(values, np.ndarray) else values.take(rows)

        return Batch({name: pick(values) for name, values in self.columns.items()})

    def values(self, name: str, default: Any = None) -> Values:
        """A column, with `default` for what is missing; an error where there is no default."""
        values = self.columns.get(name, [None] * len(self))
        # Testing the types, since `None in values` would compare arrays.
        if type(None) in set(map(type, values)) if isinstance(values, list) else getattr(values, "null_count", 0):
            values = as_list(values)
            if default is None:
                row = next(row for row, value in enumerate(values) if value is None)
                raise BadValue(name, row, "it is missing or None; yield a value, or give the feature a default")
            return [default if value is None else value for value in values]
        return values


class BadValue(DataError):
    """A value that its feature refuses. Whoever knows where the batch began says which example that is."""

    def __init__(self, feature: str, row: int, reason: str) -> None:
        super().__init__(feature, row, reason.rstrip("."))
        self.feature, self.row, self.reason = self.args

    def __str__(self) -> str:
        return f"Feature {self.feature!r}: {self.reason}" + ("" if self.reason.endswith("?") else ".")

    def located(self, where: str, example: int) -> DataError:
        return DataError(f"In {where}, example {example} (counted from 0): {self}")


def locate_bad_value(name: str, values: Values, work: Callable[[Values], T]) -> T:
    """`work(values)`; where that refuses them, a BadValue for the first row that it cannot take."""
    try:
        return work(values)
    except UsageError:
        raise
    except (ValueError, TypeError, OSError) as error:
        reason, good, bad = error, 0, len(values)
    # The shortest start that fails, since some values are wrong only beside earlier ones.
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
    """The Example keys of a batch. No value is dropped: one with no feature is an error."""
    for name in batch.columns.keys() - features.keys():
        row = next((row for row, value in enumerate(as_list(batch.columns[name])) if value is not None), None)
        if row is not None:
            raise BadValue(
                name, row, f"it is not among the features ({', '.join(features)}).{did_you_mean(name, features)}"
            )
    columns: dict[str, Column] = {}
    for name, feature in features.items():
        columns |= _encode(name, feature, batch)
    return columns


def _encode(name: str, feature: Feature, batch: Batch) -> dict[str, Column]:
    return locate_bad_value(name, batch.values(name, feature.default), lambda values: feature.encode(name, values))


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
