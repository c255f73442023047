"""`--pack`: a shard's ids end to end, cut into rows of one length.

The ids are never decoded. Their stored bytes are joined, and cut where an id ends.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from shardwright.registry._util.lazy import np
from shardwright.registry.features import Batch, Feature
from shardwright.registry.features.batch import encode_batch
from shardwright.registry.records.columns import Array, Binaries, binaries, column
from shardwright.registry.records.framing import frame
from shardwright.registry.records.parse import join_payloads
from shardwright.registry.records.serialize import serialize_batch


def pack_stream(
    records: Iterable[Binaries], stored: Mapping[str, Feature], name: str, length: int, tokens: Counter[str]
) -> Iterator[Binaries]:
    """Yield framed rows of `length` ids of the feature `name`. The other `stored` features get their defaults."""
    content = stored[name].key_contents(name)[name]
    raw_size = np.dtype(str(content.dtype)).itemsize if content.raw else 0
    others = {other: feature for other, feature in stored.items() if other != name}
    left = np.zeros(0, np.uint8)
    for batch in records:
        joined = np.concatenate([left, join_payloads(batch, name)])
        offsets = np.append(0, _find_last_bytes(joined, raw_size)[length - 1 :: length] + 1)
        left = joined[offsets[-1] :]
        if count := len(offsets) - 1:
            columns = encode_batch(others, Batch({name: [None] * count})) | {name: column(binaries(joined, offsets))}
            tokens["stored"] += count * length
            yield frame(serialize_batch(columns, count, varints=() if raw_size else (name,)))
    tokens["dropped"] += len(_find_last_bytes(left, raw_size))


def _find_last_bytes(ids: Array, raw_size: int) -> Array:
    """Return where each id ends. In a varint, only the last byte is below 128."""
    return np.arange(raw_size - 1, len(ids), raw_size) if raw_size else np.flatnonzero(ids < 128)
