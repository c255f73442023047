"""Token ids stored as one string of little-endian uint16 or uint32, which is read without parsing each id."""

from __future__ import annotations

from collections.abc import Mapping

from shardwright.registry._util.lazy import np, pa
from shardwright.registry.features.base import Feature
from shardwright.registry.records.columns import Array, Binaries, Column, contents, offsets_of, unpack

RAW_ID_DTYPES = ("uint16", "uint32")


def choose_id_dtype(vocab_size: int) -> str:
    """Return the narrowest type that holds every id of a vocabulary."""
    return "uint16" if vocab_size <= 2**16 else "uint32"


def unpack_ids(strings: Binaries, dtype: str) -> tuple[Array, Array]:
    """Return the ids in these strings as int64, and where those of each string start. Each must hold whole ids."""
    data, bounds = contents(strings)
    stored = np.dtype(dtype).newbyteorder("<")
    return data.view(stored).astype(np.int64), bounds // stored.itemsize


def expand_raw_ids(features: Mapping[str, Feature], columns: Mapping[str, Column]) -> dict[str, Column]:
    """Return valid columns with each key of raw ids as the int64 lists that it would hold without `raw`."""
    expanded = dict(columns)
    for name, feature in features.items():
        for key, content in feature.key_contents(name).items():
            if content.kind == "ids" and content.raw and key in columns:
                strings, rows = unpack(columns[key])
                ids, bounds = unpack_ids(strings, str(content.dtype))
                offsets = offsets_of(np.diff(bounds[rows]))
                expanded[key] = pa.LargeListArray.from_arrays(offsets, ids, mask=columns[key].is_null())
    return expanded
