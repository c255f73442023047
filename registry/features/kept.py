"""Values that come from another build, and are stored again without being encoded."""

from __future__ import annotations

import hashlib
from typing import Any

from shardwright.registry._util.lazy import np, pa
from shardwright.registry.features.base import Feature, Stored
from shardwright.registry.records.columns import Array, Column, column, kind_of, offsets_of
from shardwright.registry.records.values import Values


class Kept:
    """One value of a feature, as the values of each of its keys."""

    __slots__ = ("arrays",)

    def __init__(self, arrays: list[Array]) -> None:
        self.arrays = arrays

    @classmethod
    def of(cls, keys: list[str], stored: Stored) -> Kept:
        """Take these keys of an example."""
        return cls([stored[key] for key in keys])

    @property
    def size(self) -> int:
        """The rough size in bytes."""
        return sum(100 + (sum(map(len, one)) if one.dtype == object else one.nbytes) for one in self.arrays)

    def __repr__(self) -> str:
        # The holdout hashes this, so it shows the content and nothing else.
        digest = hashlib.blake2b(digest_size=16)
        for array in self.arrays:
            for piece in array if array.dtype == object else [array.astype(array.dtype.newbyteorder("<")).tobytes()]:
                digest.update(b"%d:" % len(piece))
                digest.update(piece)
        return f"<stored value {digest.hexdigest()}>"


def encode_values(feature: Feature, name: str, values: Values) -> dict[str, Column]:
    """Do what `feature.encode` does, for values among which some may be `Kept`."""
    if not isinstance(values, list) or Kept not in set(map(type, values)):
        return feature.encode(name, values)
    is_kept = np.array([type(value) is Kept for value in values])
    columns = _join(feature, name, [value for value in values if type(value) is Kept])
    if is_kept.all():
        return columns
    encoded = feature.encode(name, [value for value in values if type(value) is not Kept])
    order = np.where(is_kept, np.cumsum(is_kept), is_kept.sum() + np.cumsum(~is_kept)) - 1
    return {key: pa.concat_arrays([own, encoded[key].cast(own.type)]).take(order) for key, own in columns.items()}


def _join(feature: Any, name: str, values: list[Kept]) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for number, (key, wire) in enumerate(feature.keys(name).items()):
        arrays = [value.arrays[number] for value in values]
        items = np.concatenate(arrays)
        joined = column(
            pa.array(items, pa.large_binary()) if items.dtype == object else items, offsets_of(list(map(len, arrays)))
        )
        # Only --raw-ids changes how an inherited feature is stored.
        columns |= {key: joined} if kind_of(joined) == wire.kind else feature.raw_id_tensor.encode(key, joined)
    return columns
