"""The building blocks of `Feature.find_violations`. Each checks a whole batch of records at once."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.errors import short_repr
from shardwright.registry.records.columns import Array, to_bytes

Violation = tuple[int, str]  # A row of the batch, and what is wrong with it.
_SIGNATURE_BYTES = 12


@dataclass(frozen=True)
class StoredColumn:
    """The values of one key in a batch of records. Row `n` has `items[offsets[n]:offsets[n + 1]]`."""

    key: str
    items: pa.Array
    offsets: Array

    @property
    def lengths(self) -> Array:
        """The number of values in each row."""
        return np.diff(self.offsets)

    def flag_rows(self, is_bad: Array, reason: str) -> Iterator[Violation]:
        """Yield a violation for each row where `is_bad`, which has a bool per row."""
        return ((row, f"{self.key!r} {reason}") for row in np.flatnonzero(is_bad).tolist())

    def flag_items(self, is_bad: Array, reason: Callable[[int], str]) -> Iterator[Violation]:
        """Yield a violation for each row with an item where `is_bad`. `reason` gets the first such item's index."""
        positions = np.flatnonzero(is_bad)
        rows, firsts = np.unique(np.searchsorted(self.offsets, positions, "right") - 1, return_index=True)
        for row, position in zip(rows.tolist(), positions[firsts].tolist(), strict=True):
            yield row, f"{self.key!r} {reason(position)}"

    def check_range(self, low: float, high: float, noun: str, bounds: str) -> Iterator[Violation]:
        """Flag numbers outside `low` to `high` inclusive: "KEY holds the NOUN 12, outside BOUNDS"."""
        numbers = self.items.to_numpy()
        return self.flag_items(
            (numbers < low) | (numbers > high), lambda at: f"holds the {noun} {numbers[at]}, outside {bounds}"
        )

    def check_ids(self, vocab_size: int) -> Iterator[Violation]:
        """Flag ids that are outside a vocabulary of this size."""
        return self.check_range(0, vocab_size - 1, "id", f"its vocabulary of {vocab_size:,}")

    def check_utf8(self) -> Iterator[Violation]:
        """Flag bytes that are not UTF-8 text."""
        try:
            self.items.cast(pa.large_string())
        except pa.ArrowInvalid:
            items = to_bytes(self.items)
            is_bad = np.array([item.decode(errors="ignore").encode() != item for item in items])
            yield from self.flag_items(is_bad, lambda at: f"is not UTF-8 text: it begins {short_repr(items[at], 30)}")

    def check_signature(self, signature: re.Pattern[bytes], expected: str) -> Iterator[Violation]:
        """Flag files whose first 12 bytes do not match. Decoding every file would take as long as the build did."""
        starts = pc.binary_slice(self.items, 0, _SIGNATURE_BYTES).dictionary_encode()
        distinct, indices = to_bytes(starts.dictionary), starts.indices.to_numpy()
        is_bad = np.array([not signature.match(start) for start in distinct], bool)[indices]
        return self.flag_items(is_bad, lambda at: f"is not {expected}: it begins {distinct[indices[at]]!r}")


def fills_shape(counts: Array, shape: Sequence[int | None]) -> Array:
    """Return whether each count of values makes an array of this shape, in which None is any size."""
    unit = math.prod(size for size in shape if size is not None)
    fills: Array = counts % max(unit, 1) == 0 if None in shape else counts == unit
    return fills
