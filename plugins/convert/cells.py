"""One column of some rows, in the one form that every format is checked and converted in."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.records.columns import Array, column, offsets_of
from shardwright.registry.records.values import Values


class Kind(IntEnum):
    """What one item is."""

    EMPTY = 0  # A blank cell: no value among numbers, and text among text.
    INT = 1
    FLOAT = 2
    NAN = 3  # The word nan or inf.
    HUGE = 4  # An integer beyond int64.
    CODE = 5  # Digits that a number would spell otherwise: 007, +44.
    BOOL = 6
    TEXT = 7
    BYTES = 8


class Notation(NamedTuple):
    """How a table without types writes its numbers."""

    mark: str = "."  # The decimal mark. Empty where the file does not show which it is.
    grouped: bool = False  # Whether thousands may be set apart.


@dataclass(frozen=True)
class Cells:
    items: pa.Array  # Of all the rows, end to end, with no nulls.
    counts: Array  # The items of each row. A single value that is missing has none.
    shapes: Array | None = None  # For lists, each row's shape.
    kinds: Array | None = None  # Of each item, where they are of several kinds and so are held as text.
    notation: Notation | None = None  # Set where the items are text that may stand for numbers.
    faults: dict[int, str] = field(default_factory=dict)  # Why a row's value cannot be stored.

    @classmethod
    def of(cls, values: pa.Array, **more: Any) -> Cells:
        """From single values, some of which may be null."""
        if not values.null_count:
            return cls(values, np.ones(len(values), np.int64), **more)
        return cls(values.drop_null(), as_mask(values.is_valid()).astype(np.int64), **more)

    @classmethod
    def of_lists(cls, values: pa.Array) -> Cells:
        counts = values.value_lengths().fill_null(0).to_numpy().astype(np.int64)
        return cls(values.flatten(), counts, counts[:, None])

    @classmethod
    def absent(cls, count: int) -> Cells:
        return cls(pa.array([], pa.large_string()), np.zeros(count, np.int64))

    @property
    def is_text(self) -> bool:
        return bool(self.items.type == pa.large_string())

    def rows_of(self, items: Array | int) -> Any:
        return np.searchsorted(np.cumsum(self.counts), items, side="right")

    def holding(self, items: pa.Array) -> Cells:
        """The same rows, with items whose type is settled."""
        return dataclasses.replace(self, items=items, kinds=None, notation=None)

    def only(self, rows: Array) -> Cells:
        """The rows of a mask."""
        kept = np.repeat(rows, self.counts)
        shapes = None if self.shapes is None else self.shapes[rows]
        kinds = None if self.kinds is None else self.kinds[kept]
        return Cells(self.items.filter(kept), self.counts[rows], shapes, kinds, self.notation)

    def without(self, missing: Array) -> Cells:
        """With the items of a mask as missing values."""
        if not missing.any():
            return self
        rows = self.rows_of(np.flatnonzero(missing))
        if self.shapes is not None:
            return self.faulting(dict.fromkeys(rows.tolist(), "is a list that lacks a value"))
        counts = self.counts.copy()
        counts[rows] = 0
        kinds = None if self.kinds is None else self.kinds[~missing]
        return dataclasses.replace(self, items=self.items.filter(~missing), counts=counts, kinds=kinds)

    def faulting(self, faults: dict[int, str]) -> Cells:
        return dataclasses.replace(self, faults=faults | self.faults)

    def values(self, shape: tuple[int | None, ...]) -> Values:
        """The column of a Batch, for a feature of this shape."""
        if len(shape) <= 1:
            return column(self.items, offsets_of(self.counts)) if shape else self.items
        items = self.items.to_numpy(zero_copy_only=False)
        if None not in shape:
            return items.reshape(len(self.counts), *shape)
        rows = np.split(items, np.cumsum(self.counts)[:-1])
        return [row.reshape(self.shapes[at]) if row.size else [] for at, row in enumerate(rows)]  # type: ignore[index]


def as_mask(truths: pa.Array) -> Array:
    mask: Array = truths.to_numpy(zero_copy_only=False)
    return mask


def are_blank(texts: pa.Array) -> Array:
    """A mask of the texts that are empty or only white space."""
    return as_mask(pc.or_(pc.equal(pc.binary_length(texts), 0), pc.utf8_is_space(texts)))
