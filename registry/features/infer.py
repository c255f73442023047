"""Type inference: choosing features for values that have none declared, over all examples."""

from __future__ import annotations

import sys
from collections.abc import Container, Mapping
from functools import partial
from typing import Any, NamedTuple

from shardwright.registry._util.lazy import pa
from shardwright.registry.errors import DataError
from shardwright.registry.features.base import Feature
from shardwright.registry.features.batch import BadValue, Batch, locate_bad_value
from shardwright.registry.features.image import Image
from shardwright.registry.features.nested import Dict, Sequence
from shardwright.registry.features.tensor import Tensor
from shardwright.registry.features.text import Text
from shardwright.registry.records.values import Values, flatten, join_types

_DTYPES = {"empty": "int64", "int": "int64", "float": "float32", "string": "string", "bytes": "bytes"}


class Observed(NamedTuple):
    """What a feature's values have in common so far. `Observed(*fields)` restores it from JSON."""

    item_type: Any = "empty"  # An ItemType, "image", "image16", "dict" or "sequence".
    shape: list[int | None] | None = None  # None until a value with items is seen.
    has_gaps: bool = False  # Whether some example has no value, or an empty one.
    parts: Mapping[str, Any] | None = None  # The observations of a dict's fields, or under "" of a sequence's steps.

    @classmethod
    def of_lengths(cls, item_type: str, shortest: int, longest: int, has_gaps: bool) -> Observed:
        """Describe flat values, such as those of a stored key, from the range of their lengths."""
        shape: list[int | None] = [None] if shortest != longest else [] if longest == 1 else [longest]
        return cls("int" if item_type == "int64" else item_type, shape, has_gaps or not shortest)

    def join(self, other: Observed) -> Observed:
        """Combine two observations, or raise DataError if no feature can hold both."""
        item_type = join_types(self.item_type, other.item_type)
        if item_type in ("dict", "sequence"):
            one, two = self.parts or {}, other.parts or {}
            # A dict that lacks a field leaves a gap in it, but an empty sequence leaves none in its steps.
            absent = [
                Observed(has_gaps=item_type == "dict" and (o.has_gaps or o.parts is not None)) for o in (self, other)
            ]
            parts = {n: Observed(*one.get(n, absent[0])).join(Observed(*two.get(n, absent[1]))) for n in {**one, **two}}
            return Observed(item_type, None, self.has_gaps or other.has_gaps, parts)
        return Observed(item_type, _join_shapes(self.shape, other.shape), self.has_gaps or other.has_gaps)

    def feature(self) -> Feature:
        """Return the feature that holds these values."""
        parts = {name: Observed(*part).feature() for name, part in (self.parts or {}).items()}
        if self.item_type == "dict" and not parts:
            raise DataError("Every example has an empty dict for one feature, so it cannot be inferred. Leave it out.")
        if self.item_type == "dict":
            return Dict(parts, default={} if self.has_gaps else None)
        if self.item_type == "sequence":
            return Sequence(parts[""], default=[] if self.has_gaps else None)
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
    if isinstance(values, pa.Array) and _holds_structs(values.type):
        values = values.to_pylist()
    if isinstance(values, list):
        given, values = values, [value for value in values if value is not None]
        if values and all(map(_is_image, values)):
            return Observed("image16" if all(value.mode.startswith("I;16") for value in values) else "image")
        if values and all(isinstance(value, Mapping) for value in values):
            return _observe_dicts(given)
        if all(isinstance(value, list | tuple) for value in values) and any(map(_is_sequence, values)):
            steps = _observe([step for value in values for step in value])
            return Observed("sequence", None, len(values) < count, {"": steps})
    elif getattr(values, "null_count", 0):
        values = values.drop_null()  # type: ignore[union-attr]
    if not len(values):
        return Observed(has_gaps=count > 0)
    flat = flatten(values)
    shape = None
    for seen in flat.shapes - {(0,)}:
        shape = _join_shapes(shape, list(seen))
    return Observed(flat.item_type, shape, len(values) < count or (0,) in flat.shapes)


def _observe_dicts(values: list[Any]) -> Observed:
    names = dict.fromkeys(name for value in values for name in value or ())
    if odd := [name for name in names if not isinstance(name, str) or not name]:
        raise DataError(f"a dict's keys must be names, not {odd[0]!r}; for a vector, declare Sparse(size)")
    parts = {name: _observe([(value or {}).get(name) for value in values]) for name in names}
    return Observed("dict", None, any(value is None for value in values), parts)


def _is_image(value: Any) -> bool:
    pillow = sys.modules.get("PIL.Image")  # If Pillow was never imported, no value is one of its images.
    return pillow is not None and isinstance(value, pillow.Image)


def _is_sequence(value: Any) -> bool:
    """Return whether a value is a list of what no Tensor can hold: dicts or images, at any depth."""
    if not isinstance(value, list | tuple) or not value or isinstance(value[0], int | float | str | bytes):
        return False
    return any(isinstance(step, Mapping) or _is_image(step) or _is_sequence(step) for step in value)


def _holds_structs(arrow_type: pa.DataType) -> bool:
    while pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type):
        arrow_type = arrow_type.value_type
    return bool(pa.types.is_struct(arrow_type))


def _join_shapes(first: list[int | None] | None, second: list[int | None] | None) -> list[int | None] | None:
    if first is None or second is None:
        return second if first is None else first
    if {len(first), len(second)} == {0, 1}:  # A scalar is a list of one.
        first, second = first or [1], second or [1]
    if len(first) != len(second):
        raise DataError(f"values with {len(second)} dimensions follow values with {len(first)}")
    return [one if one == other else None for one, other in zip(first, second, strict=True)]
