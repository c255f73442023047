"""A vector that is mostly zeros."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from shardwright.registry._util.lazy import np, tf
from shardwright.registry.errors import DataError, UsageError, short_repr
from shardwright.registry.features.base import TF_DTYPES, Feature, Key, Shape, Stored
from shardwright.registry.features.checks import StoredColumn, Violation
from shardwright.registry.features.tensor import Tensor
from shardwright.registry.records.columns import Column, unpack
from shardwright.registry.records.values import Values, as_list
from shardwright.registry.vocab import Vocab


@dataclass(frozen=True)
class Sparse(Feature):
    """A vector of `size` numbers, given as `{index: value}` or `(indices, values)`. It reads back dense."""

    size: int
    dtype: Any = "float32"

    def __post_init__(self) -> None:
        self._check_counts("size")
        self._set(dtype=Tensor(self.dtype).dtype)
        if self.dtype in ("bytes", "string"):
            raise UsageError(f"A Sparse vector holds numbers, not {self.dtype}.")

    def _parts(self, name: str) -> dict[str, Tensor]:
        return {f"{name}/indices": Tensor("int64", (None,)), f"{name}/values": Tensor(self.dtype, (None,))}

    def keys(self, name: str) -> dict[str, Key]:
        """Return the keys NAME/indices and NAME/values."""
        return {key: part.keys(key)[key] for key, part in self._parts(name).items()}

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        """Store the indices in ascending order, with their values."""
        pairs = [_sorted_pair(value) for value in as_list(values)]
        parts = enumerate(self._parts(name).items())
        columns = {key: part.encode(key, [pair[side] for pair in pairs])[key] for side, (key, part) in parts}
        indices = unpack(columns[f"{name}/indices"])[0].to_numpy()
        if (outside := indices[(indices < 0) | (indices >= self.size)]).size:
            raise DataError(f"the index {outside[0]} is outside a vector of {self.size}")
        return columns

    def read(self, name: str, stored: Stored) -> Any:
        """Return the dense vector."""
        dense = np.zeros(self.size, self.dtype)
        indices, values = (part.read(key, stored) for key, part in self._parts(name).items())
        if len(indices) != len(values) or indices.min(initial=0) < 0:
            raise DataError("expected one index, from 0 up, for each value")
        dense[indices] = values
        return dense

    def read_tf(self, name: str, parsed: Mapping[str, Any]) -> Any:
        """Return the dense vector as a tensor."""
        dense = tf.scatter_nd(parsed[f"{name}/indices"][:, None], parsed[f"{name}/values"], [self.size])
        return tf.cast(dense, self.dtype)

    @property
    def dtype_when_read(self) -> str:
        """The declared type."""
        return str(self.dtype)

    @property
    def shape_when_read(self) -> Shape:
        """That of the dense vector."""
        return (self.size,)

    def decode(self, value: Any) -> dict[int, Any]:
        """Return the nonzero values by index."""
        return {index: value[index].item() for index in np.flatnonzero(value).tolist()}

    def parse_spec_tf(self, name: str) -> dict[str, Any]:
        """Return a `SparseFeature` under the feature's own name."""
        indices, values = keys = self.keys(name)
        return {name: tf.io.SparseFeature(indices, values, TF_DTYPES[keys[values].kind], self.size, True)}

    def find_violations(
        self, name: str, columns: Mapping[str, StoredColumn], vocab_sizes: Mapping[Vocab, int]
    ) -> Iterable[Violation]:
        """Flag indices outside the vector, and rows without exactly one value for each index."""
        indices, values, *_ = columns.values()
        yield from indices.check_range(0, self.size - 1, "index", f"a vector of {self.size:,}")
        yield from values.flag_rows(indices.lengths != values.lengths, "does not have one value for each index")

    def describe_type(self, vocab_sizes: Mapping[Vocab, int]) -> str:
        """Describe the type and size."""
        return f"sparse {self.dtype} [{self.size}]"


def _sorted_pair(value: Any) -> tuple[list[Any], list[Any]]:
    if not isinstance(value, Mapping):
        if (
            not isinstance(value, list | tuple)
            or len(value) != 2
            or not all(hasattr(part, "__len__") for part in value)
        ):
            raise DataError(f"expected {{index: value}} or (indices, values), got {short_repr(value)}")
        if not len(value[0]) == len(value[1]) == len(set(value[0])):
            raise DataError(f"expected one value for each distinct index, got {short_repr(value)}")
        value = dict(zip(*value, strict=True))
    indices = sorted(value)
    return indices, [value[index] for index in indices]
