"""What all the values of one column have in common, gathered in memory that does not grow with them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from shardwright.plugins.convert.cells import Cells, Kind, Notation
from shardwright.plugins.convert.nested import depth_error
from shardwright.plugins.convert.numbers import classify, float32_losses, kinds_of, plain, vanished
from shardwright.plugins.convert.rows import Place
from shardwright.registry import UsageError
from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.records.columns import Array, sizes

_MOST_LABELS = 100_000
_MOST_WORDS = 20


class Seen(NamedTuple):
    value: Any
    place: Place


class Tally:
    def __init__(self, name: str) -> None:
        self.name = name
        self.filled = 0  # The rows that have an item.
        self.kinds: Counter[Kind] = Counter()
        self.first: dict[Kind, Seen] = {}
        self.shape: list[int | None] | None = None  # Of the rows that have items; None until one is a list.
        self.has_scalars = False
        self.is_list = False
        self.types: set[pa.DataType] = set()
        self.notation: Notation | None = None
        self.words: dict[str, None] = {}  # The first few distinct texts that are no number.
        self.labels: set[str] = set()
        self.spoilt: Seen | None = None  # The first value that float32 would make quite another.
        self.rounded: Seen | None = None

    def add(self, cells: Cells, place: Callable[[int], Place], is_guessed: bool) -> None:
        self.filled += int(np.count_nonzero(cells.counts))
        self.notation = self.notation or cells.notation
        self.is_list |= cells.shapes is not None
        if len(cells.items) or not cells.is_text:
            self.types.add(cells.items.type)
        if not len(cells.items):
            return

        def seen(item: Any) -> Seen:
            return Seen(cells.items[int(item)].as_py(), place(int(cells.rows_of(item))))

        self._add_shapes(cells, place)
        if not is_guessed:
            return
        if cells.is_text and cells.notation:
            items = plain(cells.items, cells.notation)
            kinds = classify(items)
        else:
            items, kinds = cells.items, kinds_of(cells)
        counts = np.bincount(kinds, minlength=len(Kind))
        for kind in map(Kind, np.flatnonzero(counts).tolist()):
            self.kinds[kind] += int(counts[kind])
            if kind not in self.first:
                self.first[kind] = seen(np.argmax(kinds == kind))
        if cells.is_text and counts[Kind.TEXT] and len(self.words) < _MOST_WORDS:
            distinct = pc.unique(cells.items.filter(kinds == Kind.TEXT))
            self.words |= dict.fromkeys(word[:200] for word in distinct[:_MOST_WORDS].to_pylist())
        if counts[[Kind.INT, Kind.FLOAT, Kind.NAN, Kind.HUGE]].any() and not self.spoilt:
            self._add_numbers(items, kinds, seen)

    def _add_shapes(self, cells: Cells, place: Callable[[int], Place]) -> None:
        if cells.shapes is None:
            self.has_scalars = True
        else:
            shapes = cells.shapes[cells.counts > 0]
            extremes = zip(shapes.min(0).tolist(), shapes.max(0).tolist(), strict=True)
            shape = [least if least == most else None for least, most in extremes]
            if len(before := self.shape or shape) != len(shape):
                raise depth_error(self.name, place(int(cells.rows_of(0))), len(shape), len(before))
            self.shape = [size if size == other else None for size, other in zip(shape, before, strict=True)]
        if self.has_scalars and self.shape:
            if len(self.shape) > 1:
                raise depth_error(self.name, place(int(cells.rows_of(0))), len(self.shape), 0)
            self.shape = [1 if self.shape == [1] else None]

    def _add_numbers(self, items: pa.Array, kinds: Array, seen: Callable[[Any], Seen]) -> None:
        is_text = items.type == pa.large_string()
        if is_text:  # A short integer is safe.
            is_long = sizes(items) > 7
            chosen = np.flatnonzero((kinds == Kind.FLOAT) | (((kinds == Kind.INT) | (kinds == Kind.HUGE)) & is_long))
        elif items.type.bit_width > 16 and items.type != pa.float32():
            chosen = np.arange(len(items))
        else:
            return
        items = items if len(chosen) == len(items) else items.take(chosen)
        values = items.cast(pa.float64(), safe=False).to_numpy()
        exact = kinds[chosen] if is_text else np.where(np.isinf(values), Kind.NAN, kinds)
        spoilt, rounded = float32_losses(values, exact, find_rounded=not self.rounded)
        spoilt = np.union1d(spoilt, vanished(items, values)) if is_text else spoilt
        if spoilt.size:
            self.spoilt = seen(chosen[spoilt[0]])
        if rounded.size and not self.rounded:
            self.rounded = seen(chosen[rounded[0]])

    def add_labels(self, cells: Cells) -> None:
        self.labels.update(pc.unique(cells.items).to_pylist())
        if len(self.labels) > _MOST_LABELS:
            raise UsageError(
                f"{self.name!r} has more than {_MOST_LABELS:,} values, too many for a label. Leave out --label."
            )

    def stored_shape(self, rows: int, blanks_are_missing: bool) -> tuple[int | None, ...]:
        """A value that may be missing is a list of none or one."""
        has_gaps = self.filled < rows or (blanks_are_missing and Kind.EMPTY in self.kinds)
        return (None, *(self.shape or [])[1:]) if has_gaps else tuple(self.shape or ())
