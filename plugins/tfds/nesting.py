"""Converting TFDS's nested features to Dict and Sequence, for the option `nested`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from shardwright.plugins.tfds.leaves import Leaf, find_leaves, split_rows
from shardwright.registry import DataError, Dict, Feature, Sequence, UsageError
from shardwright.registry.plugin_api import Array

_Lengths = tuple[int | None, ...]  # Of each sequence around a feature, or None where it varies.


@dataclass(frozen=True)
class Tree:
    """A feature, and the function that gives its value for each record of a batch of Arrow list columns."""

    feature: Feature
    values: Callable[[Mapping[str, Any], int], list[Any]]


def nest_features(features: Any, replaced: Mapping[str, Feature]) -> dict[str, Tree]:
    """Return each top-level feature of a TFDS builder. `replaced` has other features for some leaves, by path."""
    return {name: _convert(name, connector, (), replaced) for name, connector in features.items()}


def _convert(path: str, connector: Any, lengths: _Lengths, replaced: Mapping[str, Feature]) -> Tree:
    if isinstance(connector, tfds.features.Sequence):
        step = _convert(path, connector.feature, (*lengths, connector._length), replaced)
        return Tree(Sequence(step.feature), step.values)  # A Sequence takes a dict of lists, as TFDS stores it.
    if isinstance(connector, tfds.features.FeaturesDict):
        return _join({name: _convert(f"{path}/{name}", one, lengths, replaced) for name, one in connector.items()})
    counts = dict(_count_values(path, connector.get_serialized_info())) if lengths else {}
    parts = {
        at: Tree(
            replaced.get(at, leaf.feature), partial(_read_steps, leaf, lengths, counts) if lengths else leaf.values
        )
        for at, leaf in find_leaves(path, connector)
    }
    return parts.get(path) or _join({at.removeprefix(f"{path}/"): part for at, part in parts.items()})


def _join(fields: Mapping[str, Tree]) -> Tree:
    def values(columns: Mapping[str, Any], count: int) -> list[Any]:
        rows = zip(*(field.values(columns, count) for field in fields.values()), strict=True)
        return [dict(zip(fields, row, strict=True)) for row in rows]

    return Tree(Dict({name: field.feature for name, field in fields.items()}), values)


def _count_values(key: str, info: Any) -> Iterator[tuple[str, int]]:
    """Yield each key of a feature inside a sequence, with its number of values in one step."""
    if isinstance(info, Mapping):
        for name, part in info.items():
            yield from _count_values(f"{key}/{name}", part)
    elif None in info.shape or 0 in info.shape:
        raise UsageError(f"TFDS does not record where each step of {key!r} ends. Build without the option nested.")
    else:
        yield key, math.prod(info.shape)


def _read_steps(
    leaf: Leaf, lengths: _Lengths, counts: Mapping[str, int], columns: Mapping[str, Any], count: int
) -> list[Any]:
    """Return a leaf's value for each record, with a list for each sequence around it."""

    def rows_of(key: str) -> list[Array]:
        return [np.zeros(0, np.int64) if row is None else row for row in split_rows(columns.get(key), count)]

    first = leaf.keys[0]
    is_ragged = f"{first}/ragged_row_lengths_0" in columns
    stored = [rows_of(f"{key}/ragged_flat_values" if is_ragged else key) for key in leaf.keys]
    levels = [rows_of(f"{first}/ragged_row_lengths_{level}") for level in range(len(lengths) - 1) if is_ragged]
    values = []
    for row in range(count):
        with leaf.naming_errors():
            by_key = [rows[row].reshape(-1, counts[key]) for key, rows in zip(leaf.keys, stored, strict=True)]
            steps = [leaf.convert(*step) for step in zip(*by_key, strict=True)]
        for level in reversed(range(1, len(lengths))):
            sizes = levels[level - 1][row].tolist() if is_ragged else _divide(first, len(steps), lengths, level)
            steps = [steps[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
        values.append(steps)
    return values


def _divide(key: str, total: int, lengths: _Lengths, level: int) -> list[int]:
    """Return the equal sizes of the sequences at `level`, where TFDS stores none because they are declared."""
    if size := lengths[level]:
        return [size] * (total // size)
    if all(lengths[:level]):
        groups = math.prod(size or 0 for size in lengths[:level])
        return [total // groups] * groups
    if total:
        raise DataError(f"TFDS's record lacks the row lengths of {key!r}.")
    return []
