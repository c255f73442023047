"""The block of rows that every reader yields, and its columns."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from shardwright.plugins.convert.rows.nesting import FieldPath, Nesting, enclosing_sequence
from shardwright.registry import DataError
from shardwright.registry.plugin_api import Array, np, pa, pc

BLOCK_SIZE = 2 * 2**20  # The approximate number of input bytes in a block.
_MAX_COLUMNS = 20_000


class ValueKind(IntEnum):
    """The type of a single value, as it appears in the input."""

    EMPTY = 0  # A blank cell: missing in a numeric column, an empty string in a text column.
    INT = 1
    FLOAT = 2
    NAN = 3  # "nan" or "inf".
    HUGE = 4  # An integer outside the range of int64.
    CODE = 5  # Digits that would change if stored as a number: 007, +44.
    BOOL = 6
    TEXT = 7
    BYTES = 8


class NumberFormat(NamedTuple):
    """How an untyped table, such as a CSV file, writes numbers."""

    mark: str = "."  # The decimal mark. Empty if it could not be determined.
    grouped: bool = False  # Whether thousands separators are allowed.


@dataclass(frozen=True)
class Cells:
    """One column of a block of rows: a flat Arrow array of items, and how they divide into rows."""

    items: pa.Array  # The values of all rows, concatenated, without nulls.
    counts: Array  # The number of items in each row; 0 for a missing value.
    shapes: Array | None = None  # For lists, each row's shape.
    kinds: Array | None = None  # Each item's ValueKind, if mixed kinds forced the items into text.
    number_format: NumberFormat | None = None  # Set if the items are untyped text that may hold numbers.
    errors: dict[int, str] = field(default_factory=dict)  # By row, why its value cannot be stored.

    @classmethod
    def from_values(cls, values: pa.Array, **fields: Any) -> Cells:
        """Make a column of scalars, in which nulls are missing values."""
        if not values.null_count:
            return cls(values, np.ones(len(values), np.int64), **fields)
        return cls(values.drop_null(), to_mask(values.is_valid()).astype(np.int64), **fields)

    @classmethod
    def from_lists(cls, values: pa.Array) -> Cells:
        """Make a column from an Arrow list array."""
        counts = values.value_lengths().fill_null(0).to_numpy().astype(np.int64)
        return cls(values.flatten(), counts, counts[:, None])

    @classmethod
    def all_missing(cls, count: int) -> Cells:
        """Make a column of `count` missing values."""
        return cls(pa.array([], pa.large_string()), np.zeros(count, np.int64))

    @property
    def is_text(self) -> bool:
        """Whether the items are strings."""
        return bool(self.items.type == pa.large_string())

    def rows_of(self, items: Array | int) -> Any:
        """Map item indices to row indices."""
        return np.searchsorted(np.cumsum(self.counts), items, side="right")

    def with_items(self, items: pa.Array) -> Cells:
        """Return the same rows with `items`, whose type is final."""
        return dataclasses.replace(self, items=items, kinds=None, number_format=None)

    def filter_rows(self, rows: Array) -> Cells:
        """Keep the rows selected by a boolean mask."""
        kept = np.repeat(rows, self.counts)
        shapes = None if self.shapes is None else self.shapes[rows]
        kinds = None if self.kinds is None else self.kinds[kept]
        return Cells(self.items.filter(kept), self.counts[rows], shapes, kinds, self.number_format)

    def drop_items(self, missing: Array) -> Cells:
        """Turn the items selected by a boolean mask into missing values. Inside a list, that is an error."""
        if not missing.any():
            return self
        rows = self.rows_of(np.flatnonzero(missing))
        if self.shapes is not None:
            return self.with_errors(dict.fromkeys(rows.tolist(), "is a list with a missing value"))
        counts = self.counts.copy()
        counts[rows] = 0
        kinds = None if self.kinds is None else self.kinds[~missing]
        return dataclasses.replace(self, items=self.items.filter(~missing), counts=counts, kinds=kinds)

    def with_errors(self, errors: dict[int, str]) -> Cells:
        """Add errors by row. A row keeps its first error."""
        return dataclasses.replace(self, errors=errors | self.errors)

    def to_batch_column(self, shape: tuple[int | None, ...]) -> Any:
        """Convert to a column of a Batch, for a feature of the given shape."""
        if not shape:
            return self.items
        if len(shape) == 1:
            offsets = np.concatenate([[0], np.cumsum(self.counts)])
            return pa.LargeListArray.from_arrays(pa.array(offsets, pa.int64()), self.items)
        items = self.items.to_numpy(zero_copy_only=False)
        if None not in shape:
            return items.reshape(len(self.counts), *shape)
        rows = np.split(items, np.cumsum(self.counts)[:-1])
        return [row.reshape(self.shapes[index]) if row.size else [] for index, row in enumerate(rows)]  # type: ignore[index]


class RowLocation(NamedTuple):
    """Where a row is in the input, for messages."""

    file: str
    unit: str = ""  # What `number` counts from 1: "line", "row" or "record". Empty if the file is one example.
    number: int = 0

    def __str__(self) -> str:
        return f"{self.file}, {self.unit} {self.number}" if self.unit else self.file


def make_row_locator(file: str, first_row: int) -> Callable[[int], RowLocation]:
    """Return a function that locates the rows of a block starting at `first_row`, counted from 0."""
    return lambda row: RowLocation(file, "row", first_row + row + 1)


class BadRow(NamedTuple):
    """A row that cannot be stored, and why."""

    location: RowLocation
    reason: str
    content: str | None = None


@dataclass
class RowBlock:
    """Consecutive rows of the input, stored by column. Every format's reader yields these."""

    columns: dict[str, Cells]
    count: int
    locate: Callable[[int], RowLocation]
    size: int  # The number of input bytes consumed.
    end: Any = None  # A JSON value from which reading can resume after this block, or None if it cannot.
    is_last: bool = False  # Whether this block ends a text file.
    is_cut: bool = False  # Whether the parser left complete rows for the next block.
    content: Callable[[int], str | None] = lambda row: None  # A row's original text, for the rejects file.
    rejects: list[BadRow] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # Counts of non-rows, such as blank lines.
    notes: list[str] = field(default_factory=list)  # The reader's decisions, for the user to check.
    warnings: list[str] = field(default_factory=list)
    load: Callable[[str], bytes] | None = None  # Reads the file that a cell refers to.
    nesting: Nesting = field(default_factory=Nesting)
    irregular: dict[str, str] = field(default_factory=dict)  # Columns that only JSON can hold, each with the reason.

    def rows_of(self, name: str) -> Array:
        """Return the row of each of a column's entries. Inside a sequence, a row has an entry per step."""
        return self.nesting.rows_of(self.nesting.path(name), self.count)

    def locate_entry(self, name: str, entry: int) -> RowLocation:
        """Locate the row of one of a column's entries."""
        return self.locate(int(self.rows_of(name)[entry]))

    def get(self, name: str, path: FieldPath | None = None) -> Cells:
        """Return a column, or missing values if the block has none at `path`."""
        own = self.nesting.path(name)
        if name in self.columns and enclosing_sequence(path or own) == enclosing_sequence(own):
            return self.columns[name]
        return Cells.all_missing(self.nesting.count(path or own, self.count))


def check_column_count(count: int, origin: str) -> None:
    """Raise a DataError if a file has too many columns."""
    if count > _MAX_COLUMNS:
        raise DataError(
            f"{origin} has more than {_MAX_COLUMNS:,} columns. Select some with --columns; "
            "if an object's keys are data, store it as JSON with --type COLUMN=json."
        )


def to_mask(booleans: pa.Array) -> Array:
    """Convert an Arrow boolean array to NumPy."""
    mask: Array = booleans.to_numpy(zero_copy_only=False)
    return mask


def find_blanks(texts: pa.Array) -> Array:
    """Return a mask of the strings that are empty or all whitespace."""
    return to_mask(pc.or_(pc.equal(pc.binary_length(texts), 0), pc.utf8_is_space(texts)))


def string_buffers(texts: pa.Array) -> tuple[Array, Array]:
    """Return the concatenated bytes of a large_string array and their offsets from 0, without copying the bytes."""
    if not len(texts):
        return np.zeros(0, np.uint8), np.zeros(1, np.int64)
    _, offset_buffer, data = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(texts) + 1, texts.offset * 8)
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def string_lengths(texts: pa.Array) -> Array:
    """Return the length of each string in bytes."""
    lengths: Array = pc.binary_length(texts).to_numpy()
    return lengths
