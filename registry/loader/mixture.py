"""Mixtures: several sources, interleaved by a fixed rule in proportion to their weights."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from shardwright.registry.dataset.view import SplitView
from shardwright.registry.errors import UsageError, no_such, short_repr
from shardwright.registry.features import Feature
from shardwright.registry.records.columns import Array
from shardwright.registry.vocab import Bytes, Vocab, vocab_to_json

log = logging.getLogger("shardwright")
_RESOLUTION = 2**32  # What weights are scaled to, so that interleaving needs only integers.


class Interleaving:
    """Assigns each position of a sequence to a source.

    A binary tree splits the positions between its halves as Bresenham's algorithm draws a line. Each level is within
    half an example of its share at every position, and any position can be computed directly.
    """

    def __init__(self, weights: Mapping[int, int]) -> None:
        """`weights` maps the number of each source to a positive integer."""
        items, middle = list(weights.items()), len(weights) // 2
        self._first, self._total = items[0][0], sum(weights.values())
        self._halves = (Interleaving(dict(items[:middle])), Interleaving(dict(items[middle:]))) if middle else None

    def count(self, stop: int) -> dict[int, int]:
        """Return how many of the first `stop` positions each source has."""
        if self._halves is None:
            return {self._first: stop}
        left, right = self._halves
        lefts = (stop * left._total + self._total // 2) // self._total
        return left.count(lefts) | right.count(stop - lefts)

    def assign(self, start: int, size: int) -> Array:
        """Return the source of each of `size` positions from `start`."""
        if self._halves is None or not size:
            return np.full(size, self._first, np.int64)
        left, right = self._halves
        lefts, error = divmod(start * left._total + self._total // 2, self._total)
        is_left = np.diff((error + np.arange(size + 1) * left._total) // self._total) > 0
        sources = np.empty(size, np.int64)
        sources[is_left] = left.assign(lefts, int(is_left.sum()))
        sources[~is_left] = right.assign(start - lefts, int((~is_left).sum()))
        return sources


@dataclass(frozen=True, repr=False)
class Mixture:
    """Named sources and their weights, for a `Loader`. Make one with `registry.mix`."""

    sources: dict[str, SplitView]
    _parts: dict[str, int]
    _fields: list[str] | None = None

    def __repr__(self) -> str:
        return f"<Mixture of {', '.join(f'{name} ({share:.1%})' for name, share in self.weights.items())}>"

    @property
    def names(self) -> list[str]:
        """The names of the sources. A batch's `source_id` is an index into this list."""
        return list(self.sources)

    @property
    def weights(self) -> dict[str, float]:
        """Each source's share of the examples. The shares sum to 1."""
        total = sum(self._parts.values())
        return {name: self._parts[name] / total for name in self.sources}

    def _interleave(self) -> Interleaving:
        # Sorted, so that the order in which the sources were listed does not matter.
        return Interleaving({self.names.index(name): part for name, part in sorted(self._parts.items()) if part})


def mix(
    sources: Mapping[str, SplitView],
    weights: Mapping[str, float] | None = None,
    *,
    temperature: float | None = None,
    fields: Sequence[str] | None = None,
) -> Mixture:
    """Mix named splits for a `Loader`. Each source is shuffled on its own, and repeats when it runs out.

    `weights` gives each source's share of the examples, on any scale. With `temperature=T`, shares are proportional
    to size ** (1 / T); with neither, to size. The sources must have the same features and vocabularies, or at least
    agree on those in `fields`, which are then the only ones read.
    """
    if not isinstance(sources, Mapping) or not sources or not all(isinstance(name, str) for name in sources):
        raise UsageError(f'mix takes splits by name, as in mix({{"web": data["train"]}}), not {short_repr(sources)}.')
    for name, view in sources.items():
        if not isinstance(view, SplitView):
            raise UsageError(f'The source {name!r} must be a split, such as data["train"], not {short_repr(view)}.')
    if weights is not None and temperature is not None:
        raise UsageError("Give weights or temperature, not both.")
    sizes = {name: len(view) for name, view in sources.items()}
    parts = _parts_by_size(sizes, temperature) if weights is None else _parts_by_weight(sizes, weights)
    if not any(parts.values()):
        raise UsageError("A mixture needs at least one source with examples and a weight above 0.")
    selected = None if fields is None else [fields] if isinstance(fields, str) else list(fields)
    _check_features(sources, selected)
    _warn_of_unequal_rows(sources)
    return Mixture(dict(sources), parts, selected)


def _parts_by_size(sizes: dict[str, int], temperature: float | None) -> dict[str, int]:
    if temperature is None or temperature == 1:
        return sizes
    if not isinstance(temperature, Real) or not temperature > 0:
        raise UsageError(f"temperature must be a number above 0, not {short_repr(temperature)}.")
    # Decimal powers are the same on every machine; those of floats are not.
    context, largest = Context(prec=30), max(*sizes.values(), 1)
    power = Decimal(1 / float(temperature))
    return _scale({n: size and context.power(context.divide(size, largest), power) for n, size in sizes.items()})


def _parts_by_weight(sizes: dict[str, int], weights: Mapping[str, float]) -> dict[str, int]:
    if not isinstance(weights, Mapping):
        raise UsageError(f"weights must map each source's name to a number, not {short_repr(weights)}.")
    for name in weights.keys() - sizes.keys():
        raise no_such("The mixture", "source", str(name), sizes)
    for name, size in sizes.items():
        if name not in weights:
            raise UsageError(f"weights has no entry for the source {name!r}. Give it one; 0 leaves it out.")
        if not isinstance(weights[name], Real) or not 0 <= weights[name] < math.inf:
            raise UsageError(f"The weight of {name!r} must be a number of at least 0, not {short_repr(weights[name])}.")
        if weights[name] and not size:
            raise UsageError(f"The source {name!r} has no examples. Remove it, or give it a weight of 0.")
    return _scale({name: float(weight) for name, weight in weights.items()})


def _scale(weights: Mapping[str, Any]) -> dict[str, int]:
    total = sum(map(Fraction, weights.values()))
    return {name: max(1, round(Fraction(w) / total * _RESOLUTION)) if w else 0 for name, w in weights.items()}


def _check_features(sources: Mapping[str, SplitView], fields: Iterable[str] | None) -> None:
    (first, reference), *others = sources.items()
    hint = "or pass mix(..., fields=[...]) to read only the features that they share."
    for field in fields or dict.fromkeys(field for view in sources.values() for field in view.features):
        for name, view in sources.items():
            if field not in view.features:
                raise UsageError(
                    f"The source {name!r} has no feature {field!r}; it has {', '.join(view.features)}. "
                    f"Build the sources with the same features, {hint}"
                )
        for name, view in others:
            one, other = reference.features[field], view.features[field]
            if _identify_type(one) != _identify_type(other):
                raise UsageError(
                    f"The feature {field!r} differs between the sources: {_contrast(one, other)} in {first!r}, "
                    f"but {_contrast(other, one)} in {name!r}. Build them with the same features, {hint}"
                )
            if _identify_vocabs(reference, field) != _identify_vocabs(view, field):
                raise UsageError(
                    f"The sources {first!r} and {name!r} have different vocabularies for {field!r}, so the same id "
                    f"would mean different tokens. Build one with the other's vocabulary (see VocabOf), {hint}"
                )


def _warn_of_unequal_rows(sources: Mapping[str, SplitView]) -> None:
    """Rows of `--pack` are trained on whole, with no mask that would hide their padding."""
    lengths = {name: view.dataset.manifest.settings.get("pack") for name, view in sources.items()}
    if len(set(lengths.values()) - {None}) > 1:
        log.warning(
            "The sources are packed to different lengths (%s), so batches will pad the shorter rows. "
            "Build them with the same --pack.",
            ", ".join(f"{name} {length}" for name, length in lengths.items() if length),
        )


def _contrast(feature: Feature, other: Feature) -> str:
    """Name a feature's type, with those of its settings in which another of that type differs."""
    (kind, ours), (other_kind, theirs) = _identify_type(feature), _identify_type(other)
    keys = [key for key in ours | theirs if kind is other_kind and ours.get(key) != theirs.get(key)]
    return f"{kind.__name__}({', '.join(f'{key}={short_repr(ours.get(key), 200)}' for key in keys)})"


def _identify_type(feature: Feature) -> tuple[type[Feature], dict[str, Any]]:
    # Vocabularies are compared by content instead. A prefix or a mask is already in the records, and may differ.
    return type(feature), feature.replace_vocabs(lambda _: Bytes()).settings() | {"prefix": None, "train_on": None}


def _identify_vocabs(view: SplitView, field: str) -> list[object]:
    manifest, feature = view.dataset.manifest, view.features[field]

    def identify(vocab: Vocab) -> object:
        file = vocab.file_name(manifest.name)
        return manifest.vocabularies[file]["sha256"] if file else vocab_to_json(vocab)

    return [feature.padding, *map(identify, feature.used_vocabs())]
