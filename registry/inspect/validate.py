"""Checking records against their features. This checks keys, wire types and lengths; each feature checks its values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from shardwright.registry._util.lazy import np
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.features import Feature, Key, StoredColumn
from shardwright.registry.features.checks import Violation, fills_shape
from shardwright.registry.features.mask import find_misaligned
from shardwright.registry.features.schema import recorded_vocab_sizes
from shardwright.registry.features.vocabs import vocabs_of
from shardwright.registry.records.columns import Array, Column, kind_of, unpack
from shardwright.registry.vocab import Vocab


@dataclass(frozen=True)
class Validator:
    """Finds the records of a batch that do not fit the features."""

    features: Mapping[str, Feature]
    vocab_sizes: Mapping[Vocab, int]
    allows_other_keys: bool = False

    @classmethod
    def of(cls, dataset: Dataset) -> Validator:
        """Make a build's validator. It takes sizes from the manifest, so it works if a vocabulary is damaged."""
        features, manifest = dataset.features, dataset.manifest
        sizes = recorded_vocab_sizes(features, manifest.vocabularies, manifest.name)
        for vocab in vocabs_of(features):
            if vocab.file_name(manifest.name) is None:
                sizes[vocab] = vocab.load(b"", "").vocab_size
        return cls(features, sizes)

    def violations(self, columns: Mapping[str, Column], count: int) -> dict[int, str]:
        """Return the first violation of each bad row, in row order."""
        found: dict[int, str] = {}
        for row, reason in self._find_all(columns, count):
            found.setdefault(int(row), reason)
        return dict(sorted(found.items()))

    def _find_all(self, columns: Mapping[str, Column], count: int) -> Iterator[Violation]:
        others = set(columns)
        for name, feature in self.features.items():
            keys = feature.keys(name)
            others -= keys.keys()
            for key, wire in keys.items():
                yield from _check_key(key, wire, columns.get(key), count, is_optional=feature.default is not None)
            if all(key in columns and kind_of(columns[key]) == wire.kind for key, wire in keys.items()):
                stored = {key: StoredColumn(key, *unpack(columns[key])) for key in keys}
                yield from feature.find_violations(name, stored, self.vocab_sizes)
        yield from ((row, f"{name!r}: {reason}") for name, row, reason in find_misaligned(self.features, columns))
        for key in () if self.allows_other_keys else sorted(others):
            yield from _flag(has_key(columns[key]), f"the key {key!r} belongs to no feature")


def has_key(column: Column) -> Array:
    """Return whether each record has the column's key."""
    present: Array = column.is_valid().to_numpy(zero_copy_only=False)
    return present


def _flag(is_bad: Array, reason: str) -> Iterator[Violation]:
    return ((row, reason) for row in np.flatnonzero(is_bad).tolist())


def _check_key(key: str, wire: Key, column: Column | None, count: int, is_optional: bool) -> Iterator[Violation]:
    present = np.zeros(count, bool) if column is None else has_key(column)
    if not is_optional:
        yield from _flag(~present, f"the record lacks the key {key!r}")
    if column is None:
        return
    lengths = np.diff(unpack(column)[1])
    if kind_of(column) != wire.kind:
        yield from _flag(lengths > 0, f"{key!r} holds {kind_of(column)} values, not {wire.kind}")
    for row in np.flatnonzero(~fills_shape(lengths, wire.shape) & present).tolist():
        yield row, f"{key!r} holds {lengths[row]:,} values, which do not fill the shape {tuple(wire.shape)}"
