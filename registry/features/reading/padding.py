"""Stacking values into padded batches: what each is padded with, and how its true size is reported.

A value goes by its path, such as "steps/action". `PaddingRules` holds for NumPy and tf.data; `Padder` does the work
in NumPy.
"""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any, TypeAlias

from shardwright.registry._util.lazy import np
from shardwright.registry.errors import DataError, UsageError, did_you_mean, join_truncated, short_repr
from shardwright.registry.features.base import Feature, Leaf, Shape, leaves_of, pad_values
from shardwright.registry.records.columns import Array

log = logging.getLogger("shardwright")

Padding: TypeAlias = "Mapping[str, float | str | bytes]"
Rows: TypeAlias = "Array | list[Any]"  # One feature's values for some examples, stacked or as a list.


def join_path(parent: str, name: object) -> str:
    """Return the path of a value inside another."""
    return f"{parent}/{name}" if parent else str(name)


def walk_values(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the path and value of everything inside nested dicts and tuples."""
    if isinstance(value, Mapping | tuple):
        for name, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from walk_values(part, join_path(path, name))
    else:
        yield path, value


def index_by_identity(example: Any) -> dict[int, tuple[str, Any]]:
    """Return each array's path by its id. The array is kept too, so that its id is not reused."""
    return {id(value): (path, value) for path, value in walk_values(example) if hasattr(value, "shape")}


def find_renamed(result: Any, before: Mapping[int, tuple[str, Any]]) -> dict[str, str]:
    """Return the former path of each value that a `map` only moved. `before` is from `index_by_identity`."""
    return {path: before[id(value)][0] for path, value in walk_values(result) if id(value) in before}


def size_suffix(shape: Shape) -> str | None:
    """Return "length" if only the first size varies, "shape" if another does, and None if none does."""
    return "shape" if None in shape[1:] else "length" if None in shape else None


def resized_shape(shape: Shape | None, size: tuple[int, int]) -> Shape | None:
    """Return the shape of a mask, an image or a video after `image_size`, which makes unknown channels RGB."""
    if shape is None or len(shape) <= 2:
        return shape and size
    return (*shape[:-3], *size, shape[-1] or 3)


class PaddingRules:
    """A reader's `padding` and `lengths` arguments, applied to some features."""

    def __init__(self, features: Mapping[str, Feature], padding: Padding | None, lengths: bool) -> None:
        if padding is not None and not (
            isinstance(padding, Mapping) and all(isinstance(fill, Real | str | bytes) for fill in padding.values())
        ):
            raise UsageError(f'`padding` maps names to values, as in {{"labels": -100}}; got {short_repr(padding)}.')
        if not isinstance(lengths, bool):
            raise UsageError(f"`lengths` is True or False, not {short_repr(lengths)}.")
        self.leaves, self.padding, self.lengths = leaves_of(features), dict(padding or {}), lengths
        self._warned: set[str] = set()

    def check_names(self, paths: Collection[str]) -> None:
        """Raise UsageError if `padding` names a value that is not among `paths`."""
        for name in self.padding:
            if name not in paths:
                raise UsageError(
                    f"`padding` names {name!r}, but a batch has only {join_truncated(paths)}."
                    + did_you_mean(str(name), paths)
                )

    def requested_fill(self, path: str, dtype: Any) -> Any:
        """Return the caller's padding for a value, or raise UsageError if its type cannot hold that exactly."""
        fill, dtype = self.padding[path], np.dtype(dtype)
        if dtype.kind == "O" or isinstance(fill, str | bytes):
            fits = dtype.kind == "O" and isinstance(fill, str | bytes)
        else:
            with np.errstate(all="ignore"):
                cast = np.array(fill).astype(dtype)
            fits = np.isinf(cast) == np.isinf(fill) if dtype.kind in "fc" else cast.item() == fill
        if not fits:
            held = "strings" if dtype.kind == "O" else f"{dtype} values"
            raise UsageError(f"{path!r} holds {held}, so it cannot be padded with {fill!r}. Convert it in `map`.")
        return fill

    def warn_of_zero_padding(self, path: str) -> None:
        """Warn that integers which `map` made are padded with 0, if 0 is a real label or id in this data."""
        for name, leaf in self.leaves.items():
            if (leaf.sequences or None in (leaf.feature.shape_when_read or ())) and leaf.feature.padding:
                self._warn_once(
                    path,
                    f"{path!r} comes from `map`, so it is padded with 0, whereas {name!r} is padded with "
                    f"{leaf.feature.padding}. Say what it needs, as in padding={{{path!r}: {leaf.feature.padding}}}.",
                )
                return

    def _warn_once(self, path: str, message: str) -> None:
        if path not in self._warned:
            self._warned.add(path)
            log.warning("%s", message)


def size_names(path: str, origin: str, leaf: Leaf | None) -> list[str]:
    """Return the names under which sizes are reported: one for each Sequence around a value, then its own."""
    if leaf and path == origin:
        return [*leaf.sequences, leaf.item_name or path]
    return [path + "/item" * level for level in range(len(leaf.sequences) + 1 if leaf else 1)]


def add_sizes(batch: Any, sizes: Mapping[str, Any]) -> Any:
    """Return a batch or an example with its NAME/length and NAME/shape entries."""
    if not isinstance(batch, Mapping):
        raise UsageError("lengths=True needs a dict, but the map function did not return one.")
    if taken := sizes.keys() & batch.keys():
        raise UsageError(f"lengths=True would overwrite {min(taken)!r}. Rename that value in `map`.")
    return {**batch, **sizes}


class Padder(PaddingRules):
    """Stacks NumPy values into batches."""

    def __init__(
        self, features: Mapping[str, Feature], padding: Padding | None, lengths: bool, is_resized: bool = False
    ) -> None:
        super().__init__(features, padding, lengths)
        self._is_resized = is_resized

    def stack(self, columns: Mapping[str, Rows]) -> dict[str, Any]:
        """Stack each feature's values as they were read."""
        sizes: dict[str, Array] = {}
        batch = {name: self._stack(name, values, None, sizes) for name, values in columns.items()}
        return dict(self._finish(batch, sizes))

    def stack_mapped(self, results: list[Any], renamed: Mapping[str, str]) -> Any:
        """Stack the results of a `map`. `renamed` is from `find_renamed`."""
        if any(result is None for result in results):
            raise UsageError("The map function returned None. Return the example.")
        sizes: dict[str, Array] = {}
        return self._finish(self._stack("", results, renamed, sizes), sizes)

    def _finish(self, batch: Any, sizes: Mapping[str, Array]) -> Any:
        if self.padding:
            self.check_names([path for path, _ in walk_values(batch)])
        return add_sizes(batch, sizes) if self.lengths else batch

    def _stack(self, path: str, values: Rows, renamed: Mapping[str, str] | None, sizes: dict[str, Array]) -> Any:
        """Stack the values at one path, and note their sizes. `renamed` is None unless they come from a `map`."""
        first = values[0] if len(values) else None
        if not isinstance(first, Mapping | tuple):
            return self._stack_arrays(path, values, renamed, sizes)
        leaf = self.leaves.get(path)
        if leaf is None or self.lengths or self.padding or renamed is not None:
            parts = {
                name: self._stack(join_path(path, name), part, renamed, sizes)
                for name, part in _transpose(path, values).items()
            }
            stacked = parts if isinstance(first, Mapping) else getattr(first, "_make", tuple)(parts.values())
            if leaf is None or type(leaf.feature).stack_padded is Feature.stack_padded:
                return stacked
            if renamed is not None and any(renamed.get(at) != at for at, _ in walk_values(first, path)):
                return stacked
        # The feature reads as a dict or a tuple, and only it knows how each part is padded.
        own = leaf.feature.stack_padded(path, list(values))
        if self.padding and isinstance(own, Mapping):
            return {name: (stacked if join_path(path, name) in self.padding else own)[name] for name in own}
        return own

    def _stack_arrays(
        self, path: str, values: Rows, renamed: Mapping[str, str] | None, sizes: dict[str, Array]
    ) -> Array:
        origin = renamed.get(path, path) if renamed else path
        leaf = self.leaves.get(origin)
        shape = leaf.feature.shape_when_read if leaf else None
        depth = len(leaf.sequences) if leaf else 0
        if renamed is not None:
            values = _as_arrays(path, values)
            if depth and not all(is_ragged(v) or np.ndim(v) >= depth + len(shape or ()) for v in values):
                depth = 0  # The function took the steps apart.
        elif leaf and self._is_resized and leaf.feature.supports_image_size:
            shape = resized_shape(shape, (1, 1))  # Only which sizes vary matters here.
        levels = []
        for _ in range(depth):
            levels.append(np.fromiter(map(len, values), np.int64, len(values)))
            values = _unnest(values)
        batch = self._pad(path, values, leaf, renamed is not None)
        if self.lengths:
            names = size_names(path, origin, leaf)
            for level, lengths in enumerate(levels):
                sizes[f"{names[level]}/length"] = _nest(lengths, levels[:level], 0)
            rank = batch.ndim - 1
            if shape is None or len(shape) != rank or (renamed is not None and None not in shape):
                shape = (None,) * rank
            if suffix := size_suffix(shape):
                found = np.array([value.shape for value in values], np.int64).reshape(len(values), rank)
                own = found[:, 0].copy() if suffix == "length" else found
                sizes[f"{names[-1] if depth else path}/{suffix}"] = _nest(own, levels, 0)
        return _nest(batch, levels, self._fill(path, leaf, batch.dtype)) if levels else batch

    def _pad(self, path: str, values: Rows, leaf: Leaf | None, is_mapped: bool) -> Array:
        if leaf and not is_mapped and type(leaf.feature).stack_padded is not Feature.stack_padded and len(values):
            # Even if the caller chose the padding, since a feature that stacks its own values may also check them.
            own: Array = leaf.feature.stack_padded(path, list(values))
            if path not in self.padding:
                return own
        if isinstance(values, np.ndarray):
            if path in self.padding:
                self.requested_fill(path, values.dtype)
            return values
        if not values and leaf:
            return np.zeros(
                (0, *(size or 0 for size in leaf.feature.shape_when_read or ())), leaf.feature.dtype_when_read
            )
        if not values or not isinstance(first := values[0], np.ndarray):
            return pad_values(values, 0)
        if path in self.padding:
            return pad_values(values, self.requested_fill(path, first.dtype))
        if leaf is None and is_mapped and first.dtype.kind in "iu" and len({value.shape for value in values}) > 1:
            self.warn_of_zero_padding(path)
        batch = pad_values(values, lambda: self._fill(path, leaf, first.dtype))
        if leaf and not self.lengths and isinstance(leaf.feature.default, list) and not leaf.feature.default:
            self._warn_of_missing_numbers(path, leaf, values, batch)
        return batch

    def _fill(self, path: str, leaf: Leaf | None, dtype: Any) -> Any:
        if path in self.padding:
            return self.requested_fill(path, dtype)
        if dtype.kind == "O":
            return b"" if leaf and getattr(leaf.feature, "dtype", None) == "bytes" else ""
        return np.array(leaf.feature.padding if leaf else 0).astype(dtype)

    def _warn_of_missing_numbers(self, path: str, leaf: Leaf, values: Rows, batch: Array) -> None:
        if batch.shape[1:] == (1,) and batch.dtype.kind != "O" and not leaf.feature.padding:
            example = 'float("nan")' if batch.dtype.kind == "f" else -1
            if not all(map(len, values)):
                self._warn_once(
                    path,
                    f"Some examples have no {path!r}, and in a batch they look like 0. To tell them apart, pass "
                    f"lengths=True or padding={{{path!r}: {example}}}.",
                )


def is_ragged(value: Any) -> bool:
    """Return whether a value is an array of arrays, as a Sequence reads when its steps differ in shape."""
    return isinstance(value, np.ndarray) and value.dtype == object and isinstance(next(value.flat, 0), np.ndarray)


def _transpose(path: str, values: Rows) -> dict[Any, list[Any]]:
    """Convert dicts or tuples of the same form into a list for each key or position."""
    forms = [v.keys() if isinstance(v, Mapping) else range(len(v)) if isinstance(v, tuple) else None for v in values]
    if forms[0] is None or any(form != forms[0] for form in forms):
        raise DataError(f"The examples of a batch differ in their keys{f' at {path!r}' if path else ''}.")
    return {name: [value[name] for value in values] for name in forms[0]}


def _as_arrays(path: str, values: Rows) -> list[Any]:
    """Convert the lists and tensors that a `map` may return to NumPy."""
    arrays = [_as_array(value) for value in values]
    if len({array.ndim for array in arrays if isinstance(array, np.ndarray) and not is_ragged(array)}) > 1:
        raise DataError(f"The values of {path!r} differ in their number of dimensions, so they cannot be batched.")
    # An empty list has no type of its own.
    dtype = next((array.dtype for array in arrays if isinstance(array, np.ndarray) and array.size), None)
    return [np.array([], dtype) if isinstance(v, list) and not v else a for v, a in zip(values, arrays, strict=True)]


def _as_array(value: Any) -> Any:
    if isinstance(value, str | bytes) or not (isinstance(value, list) or hasattr(value, "__array_interface__")):
        return np.asarray(value)[()] if hasattr(value, "__array__") else value
    array = np.asarray(value)
    return (np.array(value, object) if array.dtype.kind in "SU" else array)[()]


def _unnest(values: Rows) -> Rows:
    """Join the steps of several sequences end to end."""
    values = [value for value in values if len(value)] or values  # An empty one only has a nominal shape and type.
    if len(values) and not any(map(is_ragged, values)) and len({value.shape[1:] for value in values}) == 1:
        return np.concatenate(list(values))
    if isinstance(values, np.ndarray) and values.ndim > 1:
        return values.reshape(0, *values.shape[2:])
    return list(chain.from_iterable(values))


def _nest(steps: Array, levels: Sequence[Array], fill: Any) -> Array:
    """Undo `_unnest` once for each of `levels`, which has the sequences' lengths, and pad them to the longest."""
    for lengths in reversed(levels):
        longest = lengths.max(initial=0)
        padded = np.full((len(lengths), longest, *steps.shape[1:]), fill, steps.dtype)
        padded[np.arange(longest) < lengths[:, None]] = steps
        steps = padded
    return steps
