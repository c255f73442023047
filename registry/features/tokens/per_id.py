"""Features with a value for each token id, and how they are stored once several examples share a row."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import NamedTuple

from shardwright.registry._util.lazy import np, pa
from shardwright.registry.errors import UsageError
from shardwright.registry.features.base import Feature, leaves_of, row_lengths_key
from shardwright.registry.features.chat import Chat
from shardwright.registry.features.nested import Dict, Sequence
from shardwright.registry.features.reading.fast_paths import bulk_layout
from shardwright.registry.features.tensor import Tensor
from shardwright.registry.features.text import Ids
from shardwright.registry.records.columns import Array, Column, binaries, column, contents, unpack

MASK, SEGMENT_IDS, POSITIONS = "loss_mask", "segment_ids", "positions"
_NUMBERS = Tensor("int64", (None,))


class PerIdKey(NamedTuple):
    """How a key stores its values for each id."""

    values: int = 1
    raw_size: int = 0  # The bytes of one value, if a row's values are one string.

    @property
    def width(self) -> int:
        """The number of items for each id in a result of `to_lists`."""
        return self.values * (self.raw_size or 1)

    def to_lists(self, stored: Column) -> Column:
        """Return a stored column with `width` items for each id."""
        if not self.raw_size:
            return stored
        strings, rows = unpack(stored)
        data, bounds = contents(strings)
        return column(data, bounds[rows])

    def count_ids(self, lists: Column) -> Array:
        """Return the number of ids in each row of a result of `to_lists`."""
        counts: Array = np.diff(lists.offsets.to_numpy()) // self.width
        return counts

    def to_stored(self, items: pa.Array, offsets: Array) -> Column:
        """Return the stored column for the items of `to_lists`, given the rows' offsets in ids."""
        offsets = offsets * self.width
        return column(binaries(items.to_numpy(), offsets)) if self.raw_size else column(items, offsets)


class PackedRow:
    """The features of a row of whole examples: those that can have a value for each id, and three beside the ids."""

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self._carried = _keep_per_id(features, "")
        leaves = leaves_of(self._carried)
        texts = {path: path.removesuffix(leaf.fields[-1] if leaf.fields else path) for path, leaf in leaves.items()}
        texts = {path: prefix for path, prefix in texts.items() if leaves[path].feature.stores_token_ids}
        if not texts:
            raise UsageError("--pack-examples needs a tokenized Text feature or a Chat.")
        self.ids = max(texts, key=lambda path: texts[path] + MASK in leaves)  # The first, unless another has a mask.
        self.mask, self.segment_ids, self.positions = (texts[self.ids] + p for p in (MASK, SEGMENT_IDS, POSITIONS))
        declared = leaves_of(features)
        for path in (self.segment_ids, self.positions):
            if path in declared or path in features:
                raise UsageError(f"--pack-examples adds the feature {path!r}, which exists already. Rename yours.")
        if (self.mask in declared or self.mask in features) and not self._has_numeric_mask():
            raise UsageError(f"For --pack-examples, {self.mask!r} must be a list of numbers, one for each id.")
        self.features = _add_beside(self._carried, self.ids)
        if type(chat := features.get(name := self.ids.removesuffix("/ids"))) is Chat:  # Shown with its mask marked.
            self.features[name] = dataclasses.replace(chat, packed=True)

    def _has_numeric_mask(self) -> bool:
        leaf = leaves_of(self._carried).get(self.mask)
        layout = bulk_layout(leaf.feature) if leaf else None
        if leaf is None or layout is None:
            return False
        return layout.dtype not in ("bytes", "string") and not (leaf.sequences and layout.stored.raw)

    def carried_keys(self) -> dict[str, PerIdKey]:
        """Return the examples' keys that a row holds. The features must have their encoders."""
        keys: dict[str, PerIdKey] = {}
        for path, leaf in leaves_of(self._carried).items():
            if leaf.sequences:
                keys |= {key: PerIdKey(_count_values(wire.shape)) for key, wire in leaf.feature.keys(path).items()}
            elif layout := bulk_layout(leaf.feature):
                tensor = layout.stored
                keys[path] = PerIdKey(_count_values(tensor.shape), np.dtype(tensor.dtype).itemsize if tensor.raw else 0)
        return keys

    def step_count_keys(self) -> set[str]:
        """Return the keys that hold a Sequence's number of steps, which is the row's number of ids."""
        return {row_lengths_key(leaf.sequences[0]) for leaf in leaves_of(self._carried).values() if leaf.sequences}


def ids_like(name: str, feature: Feature, key: str | None = None) -> Ids:
    """Return the Ids that are stored like one key of a feature: by default, the key of its own name."""
    content = feature.key_contents(name).get(key or name)
    return Ids(feature.used_vocabs()[0], raw=(content.dtype or True) if content and content.raw else False)


def _keep_per_id(features: Mapping[str, Feature], prefix: str) -> dict[str, Feature]:
    return {name: kept for name, feature in features.items() if (kept := _as_per_id(prefix + name, feature))}


def _as_per_id(path: str, feature: Feature) -> Feature | None:
    """Return a feature that is stored like this one and still reads once rows are joined, if there is one."""
    if isinstance(feature, Dict):
        fields = _keep_per_id(feature.features, f"{path}/")
        return Dict(fields) if fields else None
    if isinstance(feature, Sequence):
        return feature if _has_steps_of_one_size(path, feature) else None
    if feature.stores_token_ids:
        return ids_like(path, feature)
    ids, mask = f"{path}/ids", f"{path}/{MASK}"
    if feature.used_vocabs() and feature.keys(path).keys() == {ids, mask}:  # A Chat, or a plugin's feature like it.
        content = feature.key_contents(path).get(mask)
        numbers = Tensor(content.dtype, (None,), raw=content.raw) if content and content.dtype else _NUMBERS
        return Dict({"ids": ids_like(path, feature, ids), MASK: numbers})
    layout = bulk_layout(feature)
    return feature if layout and layout.stored.shape[:1] == (None,) else None


def _has_steps_of_one_size(path: str, sequence: Sequence) -> bool:
    return not sequence.used_vocabs() and all(
        len(leaf.sequences) == 1 and all(all(wire.shape) for wire in leaf.feature.keys(name).values())
        for name, leaf in sequence.nested_leaves(path).items()
    )


def _add_beside(features: Mapping[str, Feature], path: str) -> dict[str, Feature]:
    """Add the features of a packed row to the dict that holds the leaf at `path`."""
    for name, feature in features.items():
        if isinstance(feature, Dict) and path in feature.nested_leaves(name):
            return {**features, name: Dict(_add_beside(feature.features, path.removeprefix(f"{name}/")))}
    return {**features, MASK: features.get(MASK, _NUMBERS), SEGMENT_IDS: _NUMBERS, POSITIONS: _NUMBERS}


def _count_values(shape: tuple[int | None, ...]) -> int:
    return math.prod(size for size in shape if size is not None)
