"""The length of an example, which `batch_tokens` and `--max-length` go by."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shardwright.registry._util.lazy import np
from shardwright.registry.errors import UsageError, no_such
from shardwright.registry.features.base import Feature, Key, Stored, leaves_of, row_lengths_key
from shardwright.registry.features.nested import value_counts_key
from shardwright.registry.features.reading.decoder import Decoder, Records
from shardwright.registry.features.reading.fast_paths import bulk_layout
from shardwright.registry.features.tensor import Tensor
from shardwright.registry.records.columns import Array, Column, sizes, unpack
from shardwright.registry.records.values import Values


def find_length_candidates(features: Mapping[str, Feature]) -> tuple[list[str], list[str]]:
    """Return the paths of the token ids, and of the other values whose length could be meant."""
    tokens: list[str] = []
    others: list[str] = []
    labels: list[str] = []
    for path, leaf in leaves_of(features).items():
        feature, shape = leaf.feature, leaf.feature.shape_when_read or ()
        if leaf.sequences:
            others.append(leaf.sequences[0])
        elif feature.stores_token_ids:
            tokens.append(path)
        elif shape[:1] == (None,) and not (feature.supports_image_size and len(shape) == 3):  # A height is no length.
            is_label = any(content.kind == "label" for content in feature.key_contents(path).values())
            (labels if is_label else others).append(path)
    packed = {f"{name}_{part}" for name in tokens for part in ("segmentation", "position")}
    for name in tokens:  # A Chat and a packed row also have these, with one value for each id.
        parent = name[: name.rfind("/") + 1]
        if name.endswith("/ids") or f"{parent}segment_ids" in others:
            packed |= {parent + part for part in ("loss_mask", "segment_ids", "positions")}
    others = [path for path in dict.fromkeys(others) if path not in packed]
    return tokens, others if tokens or others else labels


def describe_ambiguity(names: Sequence[str]) -> str:
    """Return the message for examples that have several lengths."""
    return (
        f"batch_tokens could count any of {', '.join(map(repr, names))}, which all vary in length. "
        f"Name one or several, as in length_of={names[-1]!r}."
    )


def choose_length_fields(features: Mapping[str, Feature], length_of: Iterable[str] | str | None) -> tuple[str, ...]:
    """Return the values that give an example's length: those named, the token ids, or the only one that varies."""
    if length_of is not None:
        names = (length_of,) if isinstance(length_of, str) else tuple(length_of)
        if not names:
            raise UsageError("length_of is empty. Name a feature, or omit it.")
        _make_rulers(features, names)
        return names
    tokens, others = find_length_candidates(features)
    if len(others) + bool(tokens) > 1:
        raise UsageError(describe_ambiguity(tokens + others))
    if not tokens and not others:
        raise UsageError(
            "batch_tokens needs a feature that varies in length, and there is none. Use batch_size, or give length_of."
        )
    return tuple(tokens or others)


def measure_lengths(features: Mapping[str, Feature], names: Sequence[str], records: Records) -> Array:
    """Return the length of the longest of `names` in each record. Raise BadRecord for one that does not fit."""
    longest = np.zeros(len(records), np.int64)
    for values in Decoder(_make_rulers(features, names)).columns(records).values():
        is_measured = not len(values) or np.ndim(values[0]) == 0
        longest = np.maximum(longest, np.fromiter(values if is_measured else map(len, values), np.int64, len(values)))
    return longest


def count_longest_text(features: Mapping[str, Feature], columns: Mapping[str, Column], count: int) -> Array:
    """Return the number of ids in the longest text of each encoded example, for `--max-length`."""
    longest = np.zeros(count, np.int64)
    for path, leaf in leaves_of(features).items():
        if not leaf.feature.stores_token_ids:
            continue
        content = leaf.feature.key_contents(path).get(path)
        items, rows = unpack(columns[path])
        if content and content.raw:
            lengths = sizes(items) // np.dtype(str(content.dtype)).itemsize
        elif leaf.sequences:
            counts, rows = unpack(columns[value_counts_key(path)])
            lengths = counts.to_numpy()
        else:
            lengths, rows = np.diff(rows), np.arange(count + 1)
        np.maximum.at(longest, np.repeat(np.arange(count), np.diff(rows)), lengths)
    return longest


def _make_rulers(features: Mapping[str, Feature], names: Sequence[str]) -> dict[str, Feature]:
    """Return features that read either as a length, or cheaply as an array of that length."""
    leaves, rulers = leaves_of(features), dict[str, Feature]()
    sequences = {leaf.sequences[0]: leaf for leaf in leaves.values() if leaf.sequences}
    for name in names:
        leaf = leaves.get(name) or sequences.get(name)
        if leaf is None:
            raise no_such("The dataset", "feature", name, sequences | leaves)
        if leaf.sequences:
            rulers[row_lengths_key(leaf.sequences[0])] = Tensor("int64")
        elif leaf.feature.shape_when_read == ():
            raise UsageError(f"length_of needs token ids, audio or another sequence, and {name!r} is a single value.")
        else:
            rulers[name] = leaf.feature if bulk_layout(leaf.feature) else _LengthOf(leaf.feature)
    return rulers


@dataclass(frozen=True)
class _LengthOf(Feature):
    """Stored like `feature`, and read as its length."""

    feature: Feature

    def __post_init__(self) -> None:
        self._set(default=None if self.feature.used_vocabs() else self.feature.default)

    def keys(self, name: str) -> dict[str, Key]:
        return self.feature.keys(name)

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        return self.feature.encode(name, values)

    def read(self, name: str, stored: Stored) -> Any:
        return self.feature.measure_stored_length(name, stored)
