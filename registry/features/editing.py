"""A build's examples as a function edits them, and the edited examples as values for another build.

Text, numbers, labels and `Ids` are encoded again to the same bytes, so they are passed on as they are. Any other value,
such as an image or tokenized text, is decoded only if the function reads it. If it comes back equal to a copy that the
function never saw, its stored form is kept.
"""

from __future__ import annotations

import copy
from collections import UserDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from shardwright.registry._util.lazy import np
from shardwright.registry.features.base import Feature, Leaf, Stored
from shardwright.registry.features.kept import Kept
from shardwright.registry.features.label import Label
from shardwright.registry.features.nested import assemble, map_stored_steps, read_leaf
from shardwright.registry.features.reading.decoder import Decoder, split_examples
from shardwright.registry.features.reading.fast_paths import bulk_layout
from shardwright.registry.features.tensor import Tensor
from shardwright.registry.features.text import Ids, Text
from shardwright.registry.records.columns import Column, unpack

_FILES = ("image", "mask", "audio", "video")
_UNREAD: Any = object()


class Editor:
    """Reads records of the features `old`, whose vocabularies are loaded, on their way to the features `new`."""

    def __init__(self, old: Mapping[str, Feature], new: Mapping[str, Feature]) -> None:
        self._old = old
        plain = {name: feature for name, feature in old.items() if _is_plain(feature) and bulk_layout(feature)}
        self._decoder = Decoder(plain)
        self._routes = {name: _Route(name, f, new.get(name)) for name, f in old.items() if name not in plain}
        self.lazy_features = {name: old[name] for name in self._routes}

    def read_columns(self, records: Sequence[bytes], stored: Mapping[str, Column]) -> dict[str, list[Any]]:
        """Return each feature's values. `stored` has the keys of `lazy_features`, whose values stay undecoded."""
        columns: dict[str, list[Any]] = {}
        for name, rows in (self._decoder.columns(records) if self._decoder.features else {}).items():
            columns[name] = values = rows.tolist() if isinstance(rows, np.ndarray) and rows.ndim == 1 else list(rows)
            if isinstance(label := self._old[name], Label):
                names = {number: label.decode(number) for number in set(values)}
                columns[name] = list(map(names.__getitem__, values))
        for name, route in self._routes.items():
            rows_by_key = {key: _split_rows(stored[key]) for key in self._old[name].keys(name)}
            columns[name] = [_Lazy(route, row) for row in split_examples(rows_by_key)]
        return {name: columns[name] for name in self._old}

    def pass_on(self, columns: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
        """Return the values to store, for columns that no function has seen."""
        return {
            name: [lazy.restore(_UNREAD) for lazy in values] if name in self._routes else values
            for name, values in columns.items()
        }

    def edit(self, columns: Mapping[str, list[Any]], function: Callable[[Any], list[Any]]) -> Iterator[dict[str, Any]]:
        """Yield the values to store, as a dict for each of the examples that `function` makes of each row."""
        for row in split_examples(columns):
            if not self._routes:
                yield from function(row)
                continue
            for example in function(LazyExample(row)):
                values = example.data if isinstance(example, LazyExample) else example
                yield {name: _restore(name, value, row.get(name)) for name, value in values.items()}


class LazyExample(UserDict[str, Any]):
    """An example whose values are decoded when they are read."""

    def __init__(self, values: Mapping[str, Any] | None = None) -> None:
        self.data = dict(values or {})  # UserDict would set them one by one.

    def __getitem__(self, name: str) -> Any:
        value = self.data[name]
        return value.read() if type(value) is _Lazy else value

    def __repr__(self) -> str:
        return repr(dict(self))

    def copy(self) -> LazyExample:
        """Return a shallow copy, and decode nothing."""
        return LazyExample(self.data)


class _Route:
    """How each leaf of one feature is decoded, and how it is passed on if it is unchanged."""

    def __init__(self, name: str, old: Feature, new: Feature | None) -> None:
        self.name, self.leaves = name, old.nested_leaves(name)
        targets = new.nested_leaves(name) if new else {}
        self.shortcuts = {
            path: shortcut
            for path, leaf in self.leaves.items()
            if path in targets and (shortcut := _find_shortcut(path, leaf, targets[path], is_inherited=new is old))
        }


class _Lazy:
    """One example's value of one feature."""

    __slots__ = ("_given", "_original", "_stored", "route")

    def __init__(self, route: _Route, stored: Stored) -> None:
        self.route, self._stored = route, stored
        self._original = self._given = _UNREAD

    def __deepcopy__(self, memo: object) -> Any:
        return copy.deepcopy(self.read())

    def read(self) -> Any:
        if self._given is _UNREAD:
            self._original = {path: _decode(self._stored, path, leaf) for path, leaf in self.route.leaves.items()}
            self._given = assemble(self.route.leaves, lambda path, _: copy.deepcopy(self._original[path]))
        return self._given

    def restore(self, value: Any) -> Any:
        """Return what to store where the function has left `value`. _UNREAD stands for the value that it was given."""
        leaves, value = self.route.leaves, self._given if value is _UNREAD else value
        if value is _UNREAD:
            return assemble(leaves, self._pass_on)
        for path in self.route.shortcuts if self._original is not _UNREAD else ():
            value = self._restore_leaf(value, path, leaves[path].fields)
        return value

    def _restore_leaf(self, value: Any, path: str, fields: tuple[str, ...]) -> Any:
        if not fields:
            return self._pass_on(path, self.route.leaves[path]) if _is_same(value, self._original[path]) else value
        if not isinstance(value, Mapping) or fields[0] not in value:
            return value
        return {**value, fields[0]: self._restore_leaf(value[fields[0]], path, fields[1:])}

    def _pass_on(self, path: str, leaf: Leaf) -> Any:
        if shortcut := self.route.shortcuts.get(path):
            return map_stored_steps(shortcut, self._stored, path, leaf)
        return _decode(self._stored, path, leaf)


def _restore(name: str, value: Any, original: Any) -> Any:
    if type(value) is _Lazy:
        return value.restore(_UNREAD) if value.route.name == name else value.read()
    return original.restore(value) if type(original) is _Lazy else value


def _is_plain(feature: Feature) -> bool:
    """Whether decoding and encoding a value is cheap, and gives the same bytes."""
    if type(feature) is Text:
        return not (feature.vocab or feature.prefix)
    return type(feature) in (Tensor, Ids) or (type(feature) is Label and not feature.many)


def _find_shortcut(path: str, old: Leaf, new: Leaf, is_inherited: bool) -> Callable[[Stored], Any] | None:
    """Return what takes an unchanged value from its stored form to the new feature, without decoding it."""
    if _is_plain(old.feature) or old.sequences != new.sequences:
        return None
    keys = list(old.feature.keys(path))
    # Two vocabularies that are given by path may have equal descriptions, and other content.
    if is_inherited or (old.feature == new.feature and not any(vocab.path for vocab in new.feature.used_vocabs())):
        return partial(Kept.of, keys)
    # A file says more than its decoded values do, such as the rate of its samples.
    before, after = ([content.kind for content in leaf.feature.key_contents(path).values()] for leaf in (old, new))
    return (lambda stored: stored[keys[0]][0]) if before == after and before and before[0] in _FILES else None


def _decode(stored: Stored, path: str, leaf: Leaf) -> Any:
    """Read a leaf's value in the form that its feature takes."""
    feature = leaf.feature
    if isinstance(feature, Ids) or type(feature).decode is Feature.decode:
        return read_leaf(stored, None, path, leaf)

    def decode_step(step: Stored) -> Any:
        value = feature.decode(feature.read(path, step))
        return value.removeprefix(feature.prefix) if isinstance(feature, Text) and feature.prefix else value

    return map_stored_steps(decode_step, stored, path, leaf)


def _is_same(value: Any, original: Any) -> bool:
    if type(value) is not type(original):
        return False
    if isinstance(value, np.ndarray):
        if (value.shape, value.dtype) != (original.shape, original.dtype):
            return False
        if value.dtype == object:
            return all(map(_is_same, value.flat, original.flat))
        return bool(np.array_equal(value, original, equal_nan=value.dtype.kind == "f"))
    if isinstance(value, list | tuple):
        return len(value) == len(original) and all(map(_is_same, value, original))
    if isinstance(value, dict):
        return value.keys() == original.keys() and all(_is_same(value[key], original[key]) for key in value)
    return isinstance(value, str | bytes | int | float | np.generic | None) and bool(value == original)


def _split_rows(values: Column) -> list[Any]:
    items, offsets = unpack(values)
    array = items.to_numpy(zero_copy_only=False, writable=True)
    return [array[start:end] for start, end in pairwise(offsets.tolist())]
