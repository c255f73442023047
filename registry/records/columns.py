"""Columns: one Example key over a batch, as an Arrow list array of integers, float32 or bytes.

A null row is an example without that key. Batches of serialized records are Arrow binary arrays.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from shardwright.registry._util.lazy import np, pa

if TYPE_CHECKING:
    from numpy.typing import NDArray

Kind = Literal["int64", "float", "bytes"]
Array: TypeAlias = "NDArray[Any]"
Column: TypeAlias = "pa.LargeListArray"
Binaries: TypeAlias = "pa.LargeBinaryArray"


def column(items: Array | pa.Array, offsets: Array | None = None) -> Column:
    """Make a column whose row i is `items[offsets[i]:offsets[i + 1]]`. Without offsets, each row holds one item."""
    offsets = np.arange(len(items) + 1) if offsets is None else offsets
    return pa.LargeListArray.from_arrays(pa.array(offsets, pa.int64()), items)


def kind_of(values: Column) -> Kind:
    """Return the Example list type that stores a column."""
    item = values.type.value_type
    return "int64" if pa.types.is_integer(item) else "float" if pa.types.is_floating(item) else "bytes"


def offsets_of(lengths: Array | list[int]) -> Array:
    """Convert lengths to offsets, starting at 0."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def unpack(values: Column) -> tuple[pa.Array, Array]:
    """Return a column's items and offsets: the inverse of `column`. The offsets start at 0, even for a slice."""
    offsets = values.offsets.to_numpy()
    return values.values[offsets[0] : offsets[-1]], offsets - offsets[0]


def binaries(data: Any, offsets: Array) -> Binaries:
    """Wrap a contiguous buffer as a binary array, without copying."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(offsets, np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


def contents(values: Binaries) -> tuple[Array, Array]:
    """Return a binary array's bytes and offsets: the inverse of `binaries`. The offsets start at 0."""
    if not len(values):
        return np.zeros(0, np.uint8), np.zeros(1, np.int64)
    _, offset_buffer, data = values.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(values) + 1, values.offset * 8)
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def sizes(values: Binaries) -> Array:
    """Return the length in bytes of each value."""
    return np.diff(contents(values)[1])


def to_bytes(values: Binaries) -> list[bytes]:
    """Convert a binary array to a list of bytes."""
    items: list[bytes] = values.to_numpy(zero_copy_only=False).tolist()  # Several times faster than to_pylist.
    return items


def for_each_size(lengths: Array, make: Callable[[int], bytes]) -> Binaries:
    """Return `make(length)` for each length, calling it only once per distinct length."""
    encoded = pa.array(lengths).dictionary_encode()
    made = [make(length) for length in encoded.dictionary.to_numpy().tolist()]
    return pa.array(made, pa.large_binary()).take(encoded.indices)
