"""Which records of a batch do not fit the features. Whole columns are checked at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from shardwright.registry._util.lazy import np, pa, pc
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.errors import short_repr
from shardwright.registry.features import Audio, Feature, Image, Key, Label, Sparse, Tensor, Text
from shardwright.registry.inspect.media import medium_of
from shardwright.registry.records.columns import Array, Column, kind_of, sizes, to_bytes, unpack

Violations = Iterator[tuple[int, str]]  # A row, and what is wrong with it.


class _Held(NamedTuple):
    """One key over the batch."""

    key: str
    items: pa.Array
    offsets: Array

    @property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    def rows_where(self, is_bad: Array, reason: Callable[[int], str]) -> Violations:
        """The rows that hold a bad item. `reason` gets the position of each row's first."""
        positions = np.flatnonzero(is_bad)
        rows, firsts = np.unique(np.searchsorted(self.offsets, positions, "right") - 1, return_index=True)
        for row, position in zip(rows.tolist(), positions[firsts].tolist(), strict=True):
            yield row, f"{self.key!r} {reason(position)}"

    def outside(self, least: int, most: int, noun: str, bounds: str) -> Violations:
        numbers = self.items.to_numpy()
        return self.rows_where(
            (numbers < least) | (numbers > most), lambda at: f"holds the {noun} {numbers[at]}, outside {bounds}"
        )


@dataclass(frozen=True)
class Validator:
    features: Mapping[str, Feature]
    vocab_sizes: Mapping[str, int]  # By feature.
    allows_other_keys: bool = False

    @classmethod
    def of(cls, dataset: Dataset) -> Validator:
        """The sizes come from the manifest, so that ids are checked even where a vocabulary's file is damaged."""
        manifest, sizes = dataset.manifest, {}
        for name, feature in dataset.features.items():
            if isinstance(feature, Text) and feature.vocab:
                file = manifest.features[name].get("vocabulary")
                sizes[name] = manifest.vocabularies[file]["entries"] if file else dataset.vocab(name).vocab_size
        return cls(dataset.features, sizes)

    def violations(self, columns: Mapping[str, Column], count: int) -> dict[int, str]:
        """The first thing that is wrong with each row, in the order of the rows."""
        found: dict[int, str] = {}
        for row, reason in self._all(columns, count):
            found.setdefault(row, reason)
        return dict(sorted(found.items()))

    def _all(self, columns: Mapping[str, Column], count: int) -> Violations:
        others = set(columns)
        for name, feature in self.features.items():
            keys = feature.keys(name)
            others -= keys.keys()
            for key, wire in keys.items():
                yield from _wire(key, wire, columns.get(key), count, is_optional=feature.default is not None)
            if all(key in columns and kind_of(columns[key]) == wire.kind for key, wire in keys.items()):
                yield from self._values(name, feature, *(_Held(key, *unpack(columns[key])) for key in keys))
        for key in () if self.allows_other_keys else sorted(others):
            yield from _rows(has_key(columns[key]), f"the key {key!r} belongs to no feature")

    def _values(self, name: str, feature: Feature, first: _Held, *others: _Held) -> Violations:
        if name in self.vocab_sizes:
            size = self.vocab_sizes[name]
            yield from first.outside(0, size - 1, "id", f"its vocabulary of {size:,}")
        elif isinstance(feature, Text) and not feature.vocab:
            yield from _not_utf8(first)
        elif isinstance(feature, Label):
            least = -1 if feature.default == -1 else 0  # Then it stands for no label.
            yield from first.outside(least, len(feature.names) - 1, "label", f"its {len(feature.names):,} classes")
        elif isinstance(feature, Sparse):
            yield from first.outside(0, feature.size - 1, "index", f"a vector of {feature.size:,}")
            yield from _rows(first.lengths != others[0].lengths, f"{name!r} has not one value for each index")
        elif isinstance(feature, Tensor):
            yield from _tensor(feature, first, *others)
        elif isinstance(feature, Audio):
            yield from _not_a(first, "audio", "WAV file")
        elif isinstance(feature, Image):
            yield from _not_a(first, "image", "image file")
            for held, side in zip(others[1:], feature.shape, strict=False):  # The keys of the height and the width.
                yield from held.outside(side, side, "size", f"the shape {feature.shape}") if side else ()


def has_key(column: Column) -> Array:
    present: Array = column.is_valid().to_numpy(zero_copy_only=False)
    return present


def _rows(is_bad: Array, reason: str) -> Violations:
    return ((row, reason) for row in np.flatnonzero(is_bad).tolist())


def _wire(key: str, wire: Key, column: Column | None, count: int, is_optional: bool) -> Violations:
    present = np.zeros(count, bool) if column is None else has_key(column)
    if not is_optional:
        yield from _rows(~present, f"the record lacks the key {key!r}")
    if column is None:
        return
    lengths = np.diff(unpack(column)[1])
    if kind_of(column) != wire.kind:
        yield from _rows(lengths > 0, f"{key!r} holds {kind_of(column)} values, not {wire.kind}")
    unit = math.prod(size for size in wire.shape if size is not None)
    wrong = lengths % max(unit, 1) != 0 if None in wire.shape else lengths != unit
    for row in np.flatnonzero(wrong & present).tolist():
        yield row, f"{key!r} holds {lengths[row]:,} values, which do not fill the shape {tuple(wire.shape)}"


def _tensor(feature: Tensor, held: _Held, shape: _Held | None = None) -> Violations:
    counts = held.lengths
    if feature.raw:
        width = np.dtype(feature.dtype).itemsize
        counts = np.diff(np.concatenate([[0], np.cumsum(sizes(held.items))])[held.offsets]) / width
        unit = math.prod(size for size in feature.shape if size is not None)
        wrong = counts % max(unit, 1) != 0 if None in feature.shape else counts != unit
        yield from _rows(
            wrong & (held.lengths > 0), f"the bytes of {held.key!r} are no {feature.dtype} {feature.shape}"
        )
    elif feature.dtype == "string":
        yield from _not_utf8(held)
    elif feature.dtype == "bool":
        yield from held.outside(0, 1, "number", "bool")
    elif "int" in feature.dtype and feature.dtype != "int64":
        limits = np.iinfo(feature.dtype)
        yield from held.outside(limits.min, limits.max, "number", feature.dtype)
    if shape is not None:
        rank = len(feature.shape)
        rows = np.flatnonzero(shape.lengths == rank)
        stated = shape.items.to_numpy()[shape.offsets[rows, None] + np.arange(rank)].prod(axis=1)
        for row in rows[stated != counts[rows]].tolist():
            yield row, f"the values of {held.key!r} do not fill the shape in {shape.key!r}"


def _not_utf8(held: _Held) -> Violations:
    try:
        held.items.cast(pa.large_string())
    except pa.ArrowInvalid:
        items = to_bytes(held.items)
        is_bad = np.array([item.decode(errors="ignore").encode() != item for item in items])
        yield from held.rows_where(is_bad, lambda at: f"is not UTF-8 text: it begins {short_repr(items[at], 30)}")


def _not_a(held: _Held, medium: str, noun: str) -> Violations:
    """By the first bytes. Decoding every file would take as long as the build did."""
    starts = pc.binary_slice(held.items, 0, 12).dictionary_encode()
    distinct = to_bytes(starts.dictionary)
    which = starts.indices.to_numpy()
    is_bad = np.array([medium_of(start) != medium for start in distinct], bool)[which]
    return held.rows_where(is_bad, lambda at: f"is no {noun}: it begins {distinct[which[at]]!r}")
