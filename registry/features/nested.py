"""Features that hold other features: `Dict` and `Sequence`.

Each leaf is stored under its path, with the values of all its steps end to end. PATH/row_lengths has the number of
steps of each Sequence, and KEY/value_counts the number of values in each step, for a key where that varies.
"""

from __future__ import annotations

import dataclasses
import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Any, final

from shardwright.registry._util.lazy import np, pa
from shardwright.registry.errors import DataError, UsageError, did_you_mean, short_repr
from shardwright.registry.features.base import Feature, Key, KeyContent, Leaf, Shape, Stored, row_lengths_key
from shardwright.registry.features.checks import StoredColumn, Violation
from shardwright.registry.features.kept import encode_values
from shardwright.registry.features.reading.fast_paths import plain_tensor
from shardwright.registry.features.reading.padding import is_ragged, resized_shape
from shardwright.registry.records.columns import Array, Column, column, offsets_of, unpack
from shardwright.registry.records.values import Values, as_list, flatten
from shardwright.registry.vocab import Encoder, Vocab


def value_counts_key(key: str) -> str:
    """Return the Example key that says how many of the values of `key` belong to each step."""
    return f"{key}/value_counts"


def assemble(leaves: Mapping[str, Leaf], read: Callable[[str, Leaf], Any]) -> Any:
    """Put `read(path, leaf)` for each leaf of one feature into nested dicts, as the feature reads."""
    root: dict[str, Any] = {}
    for path, leaf in leaves.items():
        if not leaf.fields:
            return read(path, leaf)
        parent = root
        for field in leaf.fields[:-1]:
            parent = parent.setdefault(field, {})
        parent[leaf.fields[-1]] = read(path, leaf)
    return root


def pick_leaf(value: Any, leaf: Leaf) -> Any:
    """Return one leaf's part of a feature's value: the inverse of `assemble`."""
    for field in leaf.fields:
        value = value[field]
    return value


class _Container(Feature):
    """What Dict and Sequence share. It all works leaf by leaf."""

    @abstractmethod
    def _replace_parts(self, replace: Callable[[Feature], Feature]) -> Feature:
        """Return a copy with `replace(feature)` in place of each feature directly inside."""

    def nested_leaves(self, name: str) -> dict[str, Leaf]:
        """Return the features inside, by path."""
        return dict(_find_leaves(self, name, name, (), ()))

    @property
    def _leaf_features(self) -> list[Feature]:
        return [leaf.feature for _, leaf in _find_leaves(self, "", "", (), ())]

    def keys(self, name: str) -> dict[str, Key]:
        """Return the keys of the leaves, and those that divide them into steps."""
        keys = list(_find_keys(self, name, name, 0))
        if repeated := [key for key, count in Counter(key for key, _ in keys).items() if count > 1]:
            raise UsageError(f"Two parts of the feature {name!r} would store the key {repeated[0]!r}. Rename a field.")
        return dict(keys)

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        """Encode each leaf's values for all steps at once, and group them by example."""
        parts, lengths = _take_apart(self, name, values)
        columns = {}
        for path, leaf in self.nested_leaves(name).items():
            offsets = np.arange(len(values) + 1)  # Where each example's items start, at the current depth.
            for sequence in leaf.sequences:
                columns[row_lengths_key(sequence)] = column(lengths[sequence], offsets)
                offsets = offsets_of(lengths[sequence])[offsets]
            with _naming(name, path):
                encoded = encode_values(leaf.feature, path, parts[path]) if parts[path] else None
            for key, wire in leaf.feature.keys(path).items():
                items, bounds = unpack(flatten([]).column(wire.kind) if encoded is None else encoded[key])
                columns[key] = column(items, bounds[offsets])
                if leaf.sequences and None in wire.shape:
                    columns[value_counts_key(key)] = column(np.diff(bounds), offsets)
        return columns

    @property
    def is_slow(self) -> bool:
        """Whether any leaf is slow to encode."""
        return any(feature.is_slow for feature in self._leaf_features)

    def read(self, name: str, stored: Stored) -> Any:
        """Return each leaf's value, stacked once for each Sequence around it."""
        return assemble(self.nested_leaves(name), partial(read_leaf, stored, None))

    def read_at_image_size(self, name: str, stored: Stored, size: tuple[int, int]) -> Any:
        """Do what `read` does, resizing the images."""
        return assemble(self.nested_leaves(name), partial(read_leaf, stored, size))

    @property
    def supports_image_size(self) -> bool:
        """Whether any leaf can be resized."""
        return any(feature.supports_image_size for feature in self._leaf_features)

    def used_vocabs(self) -> tuple[Vocab, ...]:
        """Return the vocabularies of all leaves."""
        return tuple(vocab for feature in self._leaf_features for vocab in feature.used_vocabs())

    def replace_vocabs(self, replace: Callable[[Vocab], Vocab]) -> Feature:
        """Replace the vocabularies of all leaves."""
        return self._replace_parts(lambda feature: feature.replace_vocabs(replace))

    def attach_encoders(self, load: Callable[[Vocab], Encoder]) -> Feature:
        """Give all leaves their encoders."""
        return self._replace_parts(lambda feature: feature.attach_encoders(load))

    def with_vocab_sizes(self, vocab_sizes: Mapping[Vocab, int]) -> Feature:
        """Tell all leaves the sizes of their vocabularies."""
        return self._replace_parts(lambda feature: feature.with_vocab_sizes(vocab_sizes))

    def with_raw_ids(self) -> Feature:
        """Store the ids of all leaves as raw bytes."""
        return self._replace_parts(lambda feature: feature.with_raw_ids())

    def training_texts(self, vocab: Vocab, values: Values) -> list[str]:
        """Return the texts of the leaves that use `vocab`."""
        parts, texts = _take_apart(self, "", values)[0], list[str]()
        for path, leaf in self.nested_leaves("").items():
            if vocab in leaf.feature.used_vocabs() and parts[path]:
                with _naming("", path):
                    found = leaf.feature.training_texts(vocab, parts[path])
                texts += found.to_pylist() if isinstance(found, pa.Array) else list(found)
        return texts

    def find_violations(
        self, name: str, columns: Mapping[str, StoredColumn], vocab_sizes: Mapping[Vocab, int]
    ) -> Iterable[Violation]:
        """Flag numbers of values that do not match the numbers of steps, and whatever the leaves flag."""
        for path, leaf in self.nested_leaves(name).items():
            if leaf.sequences:
                yield from _check_steps(path, leaf, columns, vocab_sizes)
            else:
                own = {key: columns[key] for key in leaf.feature.keys(path)}
                yield from leaf.feature.find_violations(path, own, vocab_sizes)

    def decode(self, value: Any) -> Any:
        """Decode each leaf, with a list for each Sequence around it."""

        def decode_leaf(path: str, leaf: Leaf) -> Any:
            part = pick_leaf(value, leaf)
            part = part.numpy() if hasattr(part, "numpy") else part
            if type(leaf.feature).decode is Feature.decode:
                return part
            return _map_steps(leaf.feature.decode, part, len(leaf.sequences))

        return assemble(self.nested_leaves(""), decode_leaf)

    def read_for_display(self, name: str, stored: Stored) -> Any:
        """Return what each leaf displays, with a list for each Sequence around it."""

        def display_leaf(path: str, leaf: Leaf) -> Any:
            return map_stored_steps(partial(leaf.feature.read_for_display, path), stored, path, leaf)

        return assemble(self.nested_leaves(name), display_leaf)

    def key_contents(self, name: str) -> dict[str, KeyContent]:
        """Return what each leaf says of its keys, with the number of Sequences around it."""
        return {
            key: dataclasses.replace(content, sequence_depth=len(leaf.sequences))
            for path, leaf in self.nested_leaves(name).items()
            for key, content in leaf.feature.key_contents(path).items()
        }


@final
@dataclass(frozen=True)
class Dict(_Container):
    """A dict with a feature for each field. It reads back as a dict, and is stored under the keys NAME/FIELD.

    A field whose feature is itself a plain dict of features is a `Dict` too.
    """

    features: Mapping[str, Any]
    _: KW_ONLY
    default: Any = None

    def __post_init__(self) -> None:
        fields = self.features
        if not isinstance(fields, Mapping) or not fields or not all(isinstance(name, str) and name for name in fields):
            raise UsageError(f'A Dict maps names to features, as in Dict({{"id": Text()}}); not {short_repr(fields)}.')
        self._set(features={name: _as_feature(feature) for name, feature in fields.items()})

    def _replace_parts(self, replace: Callable[[Feature], Feature]) -> Feature:
        return Dict({name: replace(feature) for name, feature in self.features.items()}, default=self.default)

    def describe_type(self, vocab_sizes: Mapping[Vocab, int]) -> str:
        """Describe each field."""
        return "{" + "; ".join(f"{name}: {f.describe_type(vocab_sizes)}" for name, f in self.features.items()) + "}"

    def settings(self) -> dict[str, Any]:
        """Return the fields as a list, which keeps their order."""
        fields = [{"name": name, **_to_json(feature)} for name, feature in self.features.items()]
        return {"features": fields, "default": self.default}

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Dict:
        """Recreate a Dict from the result of `settings`."""
        return cls({entry["name"]: _from_json(entry) for entry in settings["features"]}, default=settings["default"])


@final
@dataclass(frozen=True)
class Sequence(_Container):
    """Any number of steps, each a value of `feature`. It reads back as their values, stacked.

    A Sequence of a dict takes a list of dicts or a dict of lists, and reads as a dict of stacked values. Steps that
    differ in shape cannot be stacked, so NumPy gives an array of arrays. In tf.data, they are a RaggedTensor.
    """

    feature: Any
    _: KW_ONLY
    default: Any = None

    def __post_init__(self) -> None:
        self._set(feature=_as_feature(self.feature))

    def _replace_parts(self, replace: Callable[[Feature], Feature]) -> Feature:
        return Sequence(replace(self.feature), default=self.default)

    def describe_type(self, vocab_sizes: Mapping[Vocab, int]) -> str:
        """Describe a step."""
        return f"sequence of {self.feature.describe_type(vocab_sizes)}"

    def settings(self) -> dict[str, Any]:
        """Return the type and settings of a step."""
        return {"feature": _to_json(self.feature), "default": self.default}

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Sequence:
        """Recreate a Sequence from the result of `settings`."""
        return cls(_from_json(settings["feature"]), default=settings["default"])


# Declarations


def _as_feature(declared: Any) -> Feature:
    if isinstance(declared, Feature):
        if not isinstance(declared, _Container) and "" not in declared.nested_leaves(""):
            raise UsageError(f"A {type(declared).__name__} cannot be inside a Dict or Sequence. Give it its own name.")
        return declared
    if isinstance(declared, Mapping):
        return Dict(declared)
    raise UsageError(f"A Dict or Sequence holds features such as Text() or Tensor(), not {short_repr(declared)}.")


def _to_json(feature: Feature) -> dict[str, Any]:
    from shardwright.registry.features.schema import type_name  # The schema imports this module.

    return {"type": type_name(type(feature)), "settings": feature.settings()}


def _from_json(entry: Mapping[str, Any]) -> Feature:
    from shardwright.registry.features.schema import feature_from_json

    return feature_from_json(entry)


# In these walks, `path` names the keys. A step has its Sequence's path, so `label` tells them apart, by "/item".


def _find_leaves(
    feature: Feature, path: str, label: str, sequences: tuple[str, ...], fields: tuple[str, ...]
) -> Iterator[tuple[str, Leaf]]:
    if isinstance(feature, Dict):
        for name, part in feature.features.items():
            yield from _find_leaves(part, f"{path}/{name}", f"{path}/{name}", sequences, (*fields, name))
    elif isinstance(feature, Sequence):
        yield from _find_leaves(feature.feature, path, f"{label}/item", (*sequences, label), fields)
    else:
        yield path, Leaf(feature, sequences, label, fields)


def _find_keys(feature: Feature, path: str, label: str, depth: int) -> Iterator[tuple[str, Key]]:
    if isinstance(feature, Dict):
        for name, part in feature.features.items():
            yield from _find_keys(part, f"{path}/{name}", f"{path}/{name}", depth)
    elif isinstance(feature, Sequence):
        yield from _find_keys(feature.feature, path, f"{label}/item", depth + 1)
        yield row_lengths_key(label), Key("int64", (None,) if depth else ())
    else:
        for key, wire in feature.keys(path).items():
            fixed = tuple(size for size in wire.shape if size is not None)
            yield key, Key(wire.kind, (None,) if 0 in fixed else (None, *fixed)) if depth else wire
            if depth and None in wire.shape:
                yield value_counts_key(key), Key("int64", (None,))


# Storing


@contextmanager
def _naming(name: str, path: str) -> Iterator[None]:
    """Begin the message about a bad value with the field that holds it."""
    try:
        yield
    except UsageError:
        raise
    except (ValueError, TypeError, OSError) as error:
        if path == name:
            raise
        raise DataError(f"in {path.removeprefix(f'{name}/')!r}, {error}") from None


def _take_apart(root: Feature, name: str, values: Values) -> tuple[dict[str, list[Any]], dict[str, Array]]:
    """Return each leaf's values for all steps of a batch, and the lengths of each Sequence."""
    parts: dict[str, list[Any]] = {}
    lengths: dict[str, Array] = {}

    def visit(feature: Feature, path: str, label: str, items: list[Any]) -> None:
        with _naming(name, path):
            if any(item is None for item in items):
                if feature.default is None:
                    raise DataError("a value is missing or None; yield one, or give the feature a default")
                items = [feature.default if item is None else item for item in items]
            if isinstance(feature, Dict):
                for item in items:
                    _check_fields(feature, item)
            elif isinstance(feature, Sequence):
                items = [_list_steps(feature.feature, item) for item in items]
        if isinstance(feature, Dict):
            for field, part in feature.features.items():
                visit(part, f"{path}/{field}", f"{path}/{field}", [item.get(field) for item in items])
        elif isinstance(feature, Sequence):
            lengths[label] = np.array(list(map(len, items)), np.int64)
            visit(feature.feature, path, f"{label}/item", list(chain.from_iterable(items)))
        else:
            parts[path] = items

    visit(root, name, name, as_list(values))
    return parts, lengths


def _check_fields(feature: Dict, value: Any) -> None:
    if not isinstance(value, Mapping):
        raise DataError(f"expected a dict of {', '.join(feature.features)}, got {short_repr(value)}")
    for field in value.keys() - feature.features.keys():
        if value[field] is not None:
            hint = did_you_mean(str(field), feature.features)
            raise DataError(f"{field!r} is not among the fields ({', '.join(feature.features)}).{hint}")


def _list_steps(step: Feature, value: Any) -> list[Any]:
    """Return the steps of one sequence. A dict of lists becomes a list of dicts."""
    if isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim):
        return list(value)
    if hasattr(value, "__array__") and np.ndim(value):
        return list(np.asarray(value))
    while isinstance(step, Sequence):
        step = step.feature
    if not isinstance(step, Dict) or not isinstance(value, Mapping):
        raise DataError(f"expected a list of steps, got {short_repr(value)}")
    _check_fields(step, value)
    fields = {name: _list_steps(step.features[name], steps) for name, steps in value.items() if steps is not None}
    if len(set(map(len, fields.values()))) > 1:
        counts = ", ".join(f"{name!r} has {len(steps)}" for name, steps in fields.items())
        raise DataError(f"the fields differ in their number of steps: {counts}")
    return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]


# Reading


def _read_levels(leaf: Leaf, stored: Stored) -> list[Array]:
    """Return the lengths of the Sequences around a leaf, outermost first."""
    levels, count = [stored[row_lengths_key(sequence)] for sequence in leaf.sequences], 1
    for sequence, lengths in zip(leaf.sequences, levels, strict=True):
        if len(lengths) != count or lengths.min(initial=0) < 0:
            raise DataError(f"{row_lengths_key(sequence)!r} does not have one length for each sequence")
        count = lengths.sum()
    return levels


def _split_steps(path: str, leaf: Leaf, stored: Stored, levels: list[Array]) -> list[Stored]:
    """Return the stored values of each step, as if it were an example."""
    count, slices = int(levels[-1].sum()), {}
    for key, wire in leaf.feature.keys(path).items():
        if None in wire.shape:
            counts = stored[value_counts_key(key)]
            fits = len(counts) == count and counts.min(initial=0) >= 0 and counts.sum() == len(stored[key])
        else:
            counts = np.broadcast_to(_count_values(wire), count)
            fits = _count_values(wire) * count == len(stored[key])
        if not fits:
            raise DataError(f"the values of {key!r} do not match the number of steps")
        slices[key] = [stored[key][start:end] for start, end in pairwise(offsets_of(counts).tolist())]
    return [dict(zip(slices, step, strict=True)) for step in zip(*slices.values(), strict=True)]


def _count_values(wire: Key) -> int:
    return math.prod(size for size in wire.shape if size is not None)


def read_leaf(stored: Stored, size: tuple[int, int] | None, path: str, leaf: Leaf) -> Any:
    """Return one leaf's value, stacked once for each Sequence around it. `size` resizes images."""
    feature, shape = leaf.feature, leaf.feature.shape_when_read
    read: Callable[[Stored], Any] = partial(feature.read, path)
    if size and feature.supports_image_size:
        read, shape = partial(feature.read_at_image_size, path, size=size), resized_shape(shape, size)
    if not leaf.sequences:
        return read(stored)
    levels, tensor = _read_levels(leaf, stored), plain_tensor(feature)
    steps: Any
    if tensor and None not in tensor.shape and not (size and feature.supports_image_size):
        steps = tensor.typed(stored[path]).reshape(levels[-1].sum(), *tensor.shape)
    else:
        steps = list(map(read, _split_steps(path, leaf, stored, levels)))
    shape = shape or ()
    for lengths in reversed(levels):
        bounds = pairwise(offsets_of(lengths).tolist())
        steps = [_stack_steps(steps[start:end], shape, feature.dtype_when_read) for start, end in bounds]
        shape = (None, *shape)
    return steps[0]


def _stack_steps(steps: Array | list[Any], shape: Shape, dtype: str) -> Array:
    """Stack steps of this declared shape and type, or make an array of arrays if they differ in shape."""
    if isinstance(steps, np.ndarray):
        return steps
    if not steps:
        return np.zeros((0, *(size or 0 for size in shape)), dtype)
    if all(isinstance(step, np.generic | int | float) for step in steps):
        return np.array(steps)
    if all(isinstance(step, np.ndarray) and not is_ragged(step) and step.shape == steps[0].shape for step in steps):
        return np.stack(steps)
    return np.fromiter(steps, object, len(steps))


def map_stored_steps(function: Callable[[Stored], Any], stored: Stored, path: str, leaf: Leaf) -> Any:
    """Call `function` with the stored values of each step of a leaf. Each Sequence around it gives a list."""
    if not leaf.sequences:
        return function(stored)
    levels = _read_levels(leaf, stored)
    steps = list(map(function, _split_steps(path, leaf, stored, levels)))
    for lengths in reversed(levels):
        steps = [steps[start:end] for start, end in pairwise(offsets_of(lengths).tolist())]
    return steps[0]


def _map_steps(function: Callable[[Any], Any], value: Any, depth: int) -> Any:
    return [_map_steps(function, step, depth - 1) for step in value] if depth else function(value)


# Checking


def _check_steps(
    path: str, leaf: Leaf, columns: Mapping[str, StoredColumn], vocab_sizes: Mapping[Vocab, int]
) -> Iterator[Violation]:
    """Check that one leaf's keys agree on its steps. Then have the leaf check each step as if it were an example."""
    keys = leaf.feature.keys(path)
    steps = np.ones(len(columns[next(iter(keys))].lengths), np.int64)
    is_bad = np.zeros(len(steps), bool)

    def expect(key: str, counts: Array, are_lengths: bool) -> Iterator[Violation]:
        stored = columns[key]
        wrong = stored.lengths != counts
        if are_lengths:
            wrong |= _sum_rows(stored, stored.items.to_numpy() < 0) > 0
        is_bad[wrong] = True
        return stored.flag_rows(wrong, "does not match the number of steps")

    for key in map(row_lengths_key, leaf.sequences):
        yield from expect(key, steps, are_lengths=True)
        steps = _sum_rows(columns[key], columns[key].items.to_numpy())
    for key, wire in keys.items():
        if None in wire.shape:
            counts = columns[value_counts_key(key)]
            yield from expect(counts.key, steps, are_lengths=True)
            yield from expect(key, _sum_rows(counts, counts.items.to_numpy()), are_lengths=False)
        else:
            yield from expect(key, steps * _count_values(wire), are_lengths=False)

    def good_items(key: str) -> pa.Array:
        return columns[key].items.filter(np.repeat(~is_bad, columns[key].lengths))

    rows = np.repeat(np.arange(len(steps)), np.where(is_bad, 0, steps))  # The row of each step.
    by_step = {}
    for key, wire in keys.items():
        varies = None in wire.shape
        sizes = good_items(value_counts_key(key)).to_numpy() if varies else np.full(len(rows), _count_values(wire))
        by_step[key] = StoredColumn(key, good_items(key), offsets_of(sizes))
    if len(rows):
        for step, reason in leaf.feature.find_violations(path, by_step, vocab_sizes):
            yield int(rows[step]), reason


def _sum_rows(stored: StoredColumn, numbers: Array) -> Array:
    return np.diff(offsets_of(numbers)[stored.offsets])
