"""Features for values that have none declared, decided over all examples."""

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
    """What some of a feature's values have in common. It survives JSON."""

    item_type: Any = "empty"  # An ItemType, or "image".
    shape: list[int | None] | None = None  # None until a value with items is seen.
    has_gaps: bool = False  # Whether some example has no value, or an empty one.

    def join(self, other: Observed) -> Observed:
        item_type = join_types(self.item_type, other.item_type)
        return Observed(item_type, _join_shapes(self.shape, other.shape), self.has_gaps or other.has_gaps)

    def feature(self) -> Feature:
        if self.item_type == "image":
            return Image()
        shape = tuple(self.shape or ())
        if self.has_gaps:
            return Tensor(_DTYPES[self.item_type], (None, *shape[1:]), default=[])
        return Text() if self.item_type == "string" and not shape else Tensor(_DTYPES[self.item_type], shape)


class Inference:
    """What is known of each feature so far."""

    def __init__(self) -> None:
        self.observed: dict[str, Observed] = {}
        self._is_empty = True

    def add(self, batch: Batch, declared: Container[str] = ()) -> None:
        seen = {}
        for name, values in batch.columns.items():
            if name not in declared:
                seen[name] = locate_bad_value(
                    name, values, partial(_observe_after, self.observed.get(name, Observed()))
                )
        self.merge(seen)

    def merge(self, seen: Mapping[str, Observed]) -> None:
        """Take in what other examples showed. A feature that one side lacks has gaps."""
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
        pillow = sys.modules.get("PIL.Image")  # Only a program that has imported it can hold its images.
        if pillow and values and all(isinstance(value, pillow.Image) for value in values):
            return Observed("image")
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
