"""Conversions between Arrow arrays and flat NumPy buffers, without copying where possible."""

from __future__ import annotations

from collections.abc import Sequence

from shardwright.registry._util.lazy import np, pa
from shardwright.registry.records.columns import Array, Binaries, binaries, contents, offsets_of


def strings(data: Array, offsets: Array) -> pa.LargeStringArray:
    """Wrap UTF-8 bytes and their offsets as a string array."""
    return binaries(data, offsets).view(pa.large_string())


def to_binaries(items: Sequence[bytes]) -> Binaries:
    """Convert a list of bytes to a binary array."""
    return binaries(b"".join(items), offsets_of(np.fromiter(map(len, items), np.int64, len(items))))


def to_strings(items: Sequence[bytes]) -> pa.LargeStringArray:
    """Convert a list of UTF-8 bytes to a string array."""
    return to_binaries(items).view(pa.large_string())


def code_points(text: str) -> Array:
    """Return the text's code points as uint32."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def numbers(array: pa.Array) -> Array:
    """View a null-free Arrow integer array as signed NumPy integers. Arrow's own conversion imports pandas, slowly."""
    width = array.type.bit_width // 8
    return np.frombuffer(array.buffers()[1] or b"", f"i{width}", len(array), array.offset * width)


def arrow(values: Array) -> pa.Array:
    """View a NumPy array as an Arrow array: the inverse of `numbers`."""
    values = np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)])


def factorize(keys: Array, bound: int) -> tuple[Array, Array]:
    """Return the distinct keys, and the index of each key among them. Keys are in [0, bound)."""
    if bound <= 4 * len(keys):
        seen = np.zeros(bound, bool)
        seen[keys] = True
        return np.flatnonzero(seen), (np.cumsum(seen) - 1)[keys]
    encoded = arrow(keys).dictionary_encode()  # Arrow's hashing is quicker than NumPy's sort.
    return numbers(encoded.dictionary), numbers(encoded.indices).astype(np.int64)


def id_lists(ids: Array, offsets: Array) -> pa.LargeListArray:
    """Split `ids` into lists at `offsets`."""
    return pa.LargeListArray.from_arrays(arrow(offsets), arrow(ids.astype(np.int32, copy=False)))


def gather_ids(packed: pa.LargeBinaryArray, indices: pa.Array, offsets: Array) -> pa.LargeListArray:
    """Assemble the ids of texts from their pieces. Text i is the pieces `indices[offsets[i] : offsets[i + 1]]`.

    `packed` has the ids of each distinct piece as int32 bytes: Arrow's `take` is much quicker on bytes than on lists.
    """
    data, starts = contents(packed.take(indices))
    return id_lists(data.view(np.int32), starts[offsets] // 4)


def count_table(tokens: pa.Array, counts: Array) -> pa.Table:
    """Make the table that `Vocab.count` returns."""
    return pa.Table.from_arrays([tokens, arrow(counts.astype(np.int64, copy=False))], ["token", "count"])
