"""Where the columns of a block lie within its rows, for the option `nested`.

A column inside a sequence has one entry per step instead of one per row. It is checked and cast like any other, and
put back into its rows at the end.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from shardwright.registry import DataError, Dict, Feature, Sequence
from shardwright.registry.plugin_api import Array, as_list, np

# The field names that lead to a value, with None for each sequence on the way: ("steps", None, "action").
FieldPath = tuple[str | None, ...]


def column_name(path: FieldPath) -> str:
    """Return the name by which flags refer to a field, such as steps/action."""
    return "/".join(key for key in path if key is not None)


def enclosing_sequence(path: FieldPath) -> FieldPath:
    """Return the path of the innermost sequence around a field, or () if there is none."""
    return path if not path or path[-1] is None else enclosing_sequence(path[:-1])


@dataclass
class Nesting:
    """The paths of a block's columns, and the lengths of its sequences. It is empty for a flat block."""

    paths: dict[str, FieldPath] = field(default_factory=dict)
    lengths: dict[FieldPath, Array] = field(default_factory=dict)  # By the sequence's path, which ends with None.
    errors: dict[int, str] = field(default_factory=dict)  # By row, why its structure cannot be stored.

    def path(self, name: str) -> FieldPath:
        """Return a column's path. One that this block lacks lies in the innermost sequence that its name is in."""
        if name in self.paths:
            return self.paths[name]
        around = (path for path in self.lengths if name.startswith(column_name(path) + "/"))
        return max(around, key=len, default=(name,))

    def levels(self, path: FieldPath, rows: int) -> list[Array]:
        """Return the lengths of each sequence on a path, outermost first. One that this block lacks is empty."""
        levels: list[Array] = []
        for end in (index + 1 for index, key in enumerate(path) if key is None):
            count = int(levels[-1].sum()) if levels else rows
            levels.append(self.lengths.get(path[:end], np.zeros(count, np.int64)))
        return levels

    def count(self, path: FieldPath, rows: int) -> int:
        """Return the number of entries at a path."""
        return int(self.levels(path, rows)[-1].sum()) if None in path else rows

    def rows_of(self, path: FieldPath, rows: int) -> Array:
        """Return the row of each entry at a path."""
        owners = np.arange(rows)
        for lengths in self.levels(path, rows):
            owners = np.repeat(owners, lengths)
        return owners

    def filter_rows(self, kept: Array) -> Nesting:
        """Keep the rows selected by a boolean mask."""
        lengths = {path: sizes[kept[self.rows_of(path[:-1], len(kept))]] for path, sizes in self.lengths.items()}
        return Nesting(self.paths, lengths)

    def assemble(self, columns: Mapping[FieldPath, Any], rows: int, path: FieldPath = ()) -> Any:
        """Return the values at `path`, given the entries of all columns. At the top, that is a column by name."""
        if path in columns:
            return columns[path]
        parts = {key: self.assemble(columns, rows, (*path, key)) for key in _keys_below(path, columns)}
        if not path:
            return parts
        if None not in parts:
            return [dict(zip(parts, values, strict=True)) for values in zip(*map(as_list, parts.values()), strict=True)]
        steps, ends = as_list(parts[None]), np.cumsum(self.levels((*path, None), rows)[-1]).tolist()
        return [steps[start:stop] for start, stop in pairwise([0, *ends])]


def nest_features(features: Mapping[FieldPath, Feature], path: FieldPath = ()) -> Any:
    """Group the columns' features into Dicts and Sequences. At the top, return a feature by name."""
    keys = _keys_below(path, features)
    if (path in features and keys) or (None in keys and len(keys) > 1):
        raise structure_error(column_name(path))
    if path in features:
        return features[path]
    parts: dict[Any, Feature] = {key: nest_features(features, (*path, key)) for key in keys}
    if not path:
        return parts
    return Sequence(parts[None]) if None in parts else Dict(parts)


def structure_error(name: str) -> DataError:
    """Make the error for a field that is nested differently in different blocks."""
    return DataError(f"{name!r} is nested differently in different rows. --type {name}=json keeps it as JSON text.")


def _keys_below(path: FieldPath, paths: Mapping[FieldPath, Any]) -> list[str | None]:
    return list(dict.fromkeys(other[len(path)] for other in paths if other[: len(path)] == path and other != path))
