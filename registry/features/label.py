"""A class label."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

from shardwright.registry._util.lazy import np, pa
from shardwright.registry.errors import DataError, UsageError, did_you_mean, join_truncated, short_repr
from shardwright.registry.features.base import Feature, Key, KeyContent, Shape, Stored
from shardwright.registry.features.checks import StoredColumn, Violation
from shardwright.registry.features.tensor import Tensor
from shardwright.registry.records.columns import Array, Column, column, unpack
from shardwright.registry.records.values import Values, flatten
from shardwright.registry.vocab import Vocab

_NO_LABEL = -1


@dataclass(frozen=True, init=False)
class Label(Feature):
    """One of `names`, given by name or id and stored as its id. `Label(10)` names them "0" to "9".

    With `many`, a value is a list of labels. With `default=-1`, -1 stands for no label.
    """

    names: tuple[str, ...]
    _: KW_ONLY
    many: bool
    default: Any = None

    def __init__(self, names: Sequence[str] | int, *, many: bool = False, default: Any = None) -> None:
        given: Any = map(str, range(names)) if isinstance(names, int | Integral) else names
        listed = tuple(given) if isinstance(given, Iterable) else (given,)
        if isinstance(names, str | set | frozenset) or not all(isinstance(name, str) for name in listed):
            raise UsageError(
                f"A Label takes a list of names, in the order of their ids, or a count; not {short_repr(names)}."
            )
        if repeated := [name for name, count in Counter(listed).items() if count > 1]:
            raise UsageError(f"A Label has duplicate names: {join_truncated(repeated)}.")
        self._set(
            names=tuple(map(str, listed)),
            many=many,
            default=default.tolist() if hasattr(default, "tolist") else default,
        )

    @cached_property
    def ids(self) -> dict[str, int]:
        """The id of each name."""
        return {name: position for position, name in enumerate(self.names)}

    @property
    def _stored(self) -> Tensor:
        return Tensor("int64", (None,) if self.many else ())

    def keys(self, name: str) -> dict[str, Key]:
        """Return one key, which holds the ids."""
        return self._stored.keys(name)

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        """Store each label as its id."""
        if isinstance(values, list) and set(map(type, values)) not in ({str}, {int}):
            values = list(map(self._names_to_ids, values))  # Names and ids may be mixed.
        flat = flatten(values)
        if flat.item_type == "string" and all(len(shape) <= 1 for shape in flat.shapes):
            distinct = flat.items.dictionary_encode()
            ids = pa.array([self._id(label) for label in distinct.dictionary.to_pylist()], pa.int64())
            values = column(ids.take(distinct.indices), flat.offsets)
        columns = self._stored.encode(name, values)
        self._check(unpack(columns[name])[0].to_numpy())
        return columns

    def _names_to_ids(self, value: Any) -> Any:
        if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
            return list(map(self._names_to_ids, value))
        return self._id(value) if isinstance(value, str) else value

    def _check(self, ids: Array) -> None:
        if (outside := ids[(ids < (_NO_LABEL if self.default == _NO_LABEL else 0)) | (ids >= len(self.names))]).size:
            hint = "; for examples with no label, declare Label(names, default=-1)" if outside[0] == _NO_LABEL else ""
            raise DataError(f"the label {outside[0]} is not between 0 and {len(self.names) - 1}{hint}")

    def _id(self, label: str) -> int:
        if label not in self.ids:
            hint = did_you_mean(label, self.names)
            raise DataError(f"the label {short_repr(label)} is not one of {join_truncated(self.names)}.{hint}")
        return self.ids[label]

    def read(self, name: str, stored: Stored) -> Any:
        """Return the id, or with `many` an array of ids."""
        return self._stored.read(name, stored)

    def read_tf(self, name: str, parsed: Mapping[str, Any]) -> Any:
        """Return the ids as parsed."""
        return parsed[name]

    @property
    def dtype_when_read(self) -> str:
        """That of ids."""
        return "int64"

    @property
    def shape_when_read(self) -> Shape:
        """One id, or with `many` a list."""
        return self._stored.shape

    @property
    def padding(self) -> int:
        """-1, which stands for no label."""
        return _NO_LABEL  # 0 would be a real label.

    def decode(self, value: Any) -> str | list[str] | None:
        """Return the name, None for no label, or with `many` a list of names."""
        ids = np.ravel(value)
        if np.ndim(value) > 1 or (ids.size and ids.dtype.kind not in "iu") or not (self.many or ids.size == 1):
            raise DataError(f"expected the label of one example, got {short_repr(value)}")
        self._check(ids := ids[ids != _NO_LABEL] if self.many else ids)
        names = [self.names[label] for label in ids.tolist() if label != _NO_LABEL]
        return names if self.many else next(iter(names), None)

    def find_violations(
        self, name: str, columns: Mapping[str, StoredColumn], vocab_sizes: Mapping[Vocab, int]
    ) -> Iterable[Violation]:
        """Flag ids that name no class."""
        low, count = _NO_LABEL if self.default == _NO_LABEL else 0, len(self.names)
        return columns[self._first_key(name)].check_range(low, count - 1, "label", f"its {count:,} classes")

    def describe_type(self, vocab_sizes: Mapping[Vocab, int]) -> str:
        """Describe the classes, each with its id."""
        shown = 12 if len(self.names) <= 12 else 6
        listed = join_truncated((f"{id_} = {name}" for id_, name in enumerate(self.names)), shown)
        return f"{'list of labels' if self.many else 'label'} of {len(self.names):,} classes: {listed}"

    def key_contents(self, name: str) -> dict[str, KeyContent]:
        """Return the key as labels, with their names."""
        return {self._first_key(name): KeyContent("label", self._stored.shape, names=self.names)}
