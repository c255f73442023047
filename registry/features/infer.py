"""Type inference: choosing features for values that have none declared, over all examples."""

from __future__ import annotations

import sys
from collections.abc import Container, Mapping
from functools import partial
from typing import Any, NamedTuple

from shardwright.registry.errors import DataError
from shardwright.registry.features.base import Feature
from shardwright.registry.features.batch import BadValue, Batch, locate_bad_value
from shardwright.registry.features.image import Image
from shardwright.registry.features.tensor import Tensor
from shardwright.registry.features.text import Text
from shardwright.registry.records.values import Values, flatten, join_types

_DTYPES = {"empty": "int64", "int": "int64", "float": "float32", "string": "string", "bytes": "bytes"}


class Observed(NamedTuple):
    """What a feature's values have in common so far. `Observed(*fields)` restores it from JSON."""

    item_type: Any = "empty"  # An ItemType, "image" or "image16".
    shape: list[int | None] | None = None  # None until a value with items is seen.
    has_gaps: bool = False  # Whether some example has no value, or an empty one.

    @classmethod
    def of_lengths(cls, item_type: str, shortest: int, longest: int, has_gaps: bool) -> Observed:
        """Describe flat values, such as those of a stored key, from the range of their lengths."""
        shape: list[int | None] = [None] if shortest != longest else [] if longest == 1 else [longest]
        return cls("int" if item_type == "int64" else item_type, shape, has_gaps or not shortest)

    def join(self, other: Observed) -> Observed:
        """Combine two observations, or raise DataError if no feature can hold both."""
        item_type = join_types(self.item_type, other.item_type)
        return Observed(item_type, _join_shapes(self.shape, other.shape), self.has_gaps or other.has_gaps)

    def feature(self) -> Feature:
        """Return the feature that holds these values."""
        if self.item_type in ("image", "image16"):
            return Image(bits=16) if self.item_type == "image16" else Image()
        shape = tuple(self.shape or ())
        if self.has_gaps:
            return Tensor(_DTYPES[self.item_type], (None, *shape[1:]), default=[])
        return Text() if self.item_type == "string" and not shape else Tensor(_DTYPES[self.item_type], shape)


class Inference:
    """The observations of each undeclared feature so far."""

    def __init__(self) -> None:
        self.observed: dict[str, Observed] = {}
        self._is_empty = True

    def add(self, batch: Batch, declared: Container[str] = ()) -> None:
        """Observe the columns of a batch that are not `declared`."""
        seen = {}
        for name, values in batch.columns.items():
            if name not in declared:
                seen[name] = locate_bad_value(
                    name, values, partial(_observe_after, self.observed.get(name, Observed()))
                )
        self.merge(seen)

    def merge(self, seen: Mapping[str, Observed]) -> None:
        """Add the observations of other examples. A feature that only one side has gets gaps."""
        absent = Observed(has_gaps=not self._is_empty)
        for name in {**self.observed, **seen}:
            try:
                self.observed[name] = self.observed.get(name, absent).join(Observed(*seen.get(name, absent)))
            except DataError as error:
                raise BadValue(name, 0, str(error)) from None
        self._is_empty = False


def _observe_after(before: Observed, values: Values) -> Observed:
    return before.join(_observe(values))


def _observe(values: Values) -> Observed:
    count = len(values)
    if isinstance(values, list):
        values = [value for value in values if value is not None]
        pillow = sys.modules.get("PIL.Image")  # If Pillow was never imported, no value is one of its images.
        if pillow and values and all(isinstance(value, pillow.Image) for value in values):
            return Observed("image16" if all(value.mode.startswith("I;16") for value in values) else "image")
    elif getattr(values, "null_count", 0):
        values = values.drop_null()  # type: ignore[union-attr]
    if not len(values):
        return Observed(has_gaps=count > 0)
    flat = flatten(values)
    shape = None
    for seen in flat.shapes - {(0,)}:
        shape = _join_shapes(shape, list(seen))
    return Observed(flat.item_type, shape, len(values) < count or (0,) in flat.shapes)


def _join_shapes(first: list[int | None] | None, second: list[int | None] | None) -> list[int | None] | None:
    if first is None or second is None:
        return second if first is None else first
    if {len(first), len(second)} == {0, 1}:  # A scalar is a list of one.
        first, second = first or [1], second or [1]
    if len(first) != len(second):
        raise DataError(f"values with {len(second)} dimensions follow values with {len(first)}")
    return [one if one == other else None for one, other in zip(first, second, strict=True)]
