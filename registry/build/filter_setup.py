"""A build's filters: how they are declared, recorded, checked and prepared. `pipeline/filter.py` runs them."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from shardwright.registry._util.lazy import np
from shardwright.registry.build.settings import Settings
from shardwright.registry.dataset.manifest import FILTER_SOURCE
from shardwright.registry.dataset.parents import Parent
from shardwright.registry.errors import UsageError, did_you_mean, join_truncated, short_repr, wrap_user_errors
from shardwright.registry.features import Batch, Feature
from shardwright.registry.features.batch import BadValue
from shardwright.registry.filters import Decontaminate, Dedupe, Filter, NearDedupe
from shardwright.registry.filters.words import column_values, holds_text
from shardwright.registry.sources import Files, Source

FILTERED_AT_ONCE = 2**15  # The most examples in a chunk, since a task holds the signatures of whole chunks.


def collect_filters(declared: Sequence[Filter], settings: Settings) -> list[Filter]:
    """Return a problem's own filters, followed by those that the settings ask for."""
    if not isinstance(declared, list | tuple) or not all(isinstance(one, Filter) for one in declared):
        raise UsageError(f'`example_filters` is a list of Filters, as in [Dedupe("url")]; got {short_repr(declared)}.')
    filters = [*declared, *map(Dedupe, settings.dedupe_key)]
    similarity = {} if settings.similarity is None else {"similarity": settings.similarity}
    filters += [NearDedupe(feature, **similarity) for feature in settings.near_dedupe]
    if settings.decontaminate:
        filters.append(
            Decontaminate(None, settings.decontaminate, **({"ngram": settings.ngram} if settings.ngram else {}))
        )
    for one in filters:
        if signs(one) == (type(one).keep is not Filter.keep):
            raise UsageError(f"The filter {type(one).__name__} needs either a method `keep` or a method `sign`.")
        if not isinstance(one.feature, str | None):
            raise UsageError(f"{type(one).__name__} needs the name of a feature, not {short_repr(one.feature)}.")
    return filters


def signs(one: Filter) -> bool:
    """Whether a filter compares examples with one another."""
    return type(one).sign is not Filter.sign


def describe_filter(one: Filter) -> dict[str, Any]:
    """Return a filter's class and plain attributes, for the manifest. Hashes track its code and files."""
    plain = {name: value for name, value in vars(one).items() if type(value) in (str, int, float, bool)}
    return {"type": type(one).__name__} | {name: value for name, value in plain.items() if not name.startswith("_")}


def filter_sources(filters: Sequence[Filter]) -> dict[str, Source]:
    """Return the sources of all filters, under names that tell whose each is."""
    return {
        _prefix(step) + name: dataclasses.replace(source, splits=None)
        for step, one in enumerate(filters)
        for name, source in one.sources.items()
    }


def prepare_filters(
    filters: Sequence[Filter], fetched: Mapping[str, Files], parents: Mapping[str, Parent]
) -> list[Filter]:
    """Give each filter its files and datasets."""
    prepared = []
    for step, one in enumerate(filters):
        keys = {name: _prefix(step) + name for name in one.sources}
        own = {name: parents[key].require() if key in parents else fetched[key] for name, key in keys.items()}
        with wrap_user_errors(f"The filter {type(one).__name__}"):
            prepared.append(one.prepare(own))
        if not isinstance(prepared[-1], Filter):
            raise UsageError(f"{type(one).__name__}.prepare must return a Filter, such as self.")
    return prepared


def check_key_features(filters: Sequence[Filter], features: Mapping[str, Feature]) -> None:
    """Refuse a filter that needs text, if its feature is declared as something else."""
    for one in filters:
        if one.needs_text and (key := one.feature or "") in features and not holds_text(key, features[key]):
            others = [name for name, feature in features.items() if holds_text(name, feature)]
            raise UsageError(
                f"{type(one).__name__} compares text, but {key!r} is a {type(features[key]).__name__}. "
                + (f"Name one of: {join_truncated(others)}." if others else "No feature holds text.")
            )


def check_key_values(one: Filter, batch: Batch, features: Mapping[str, Feature]) -> None:
    """Refuse a batch that lacks a filter's key, unless a feature stands for that, or in which the key is not text."""
    if one.feature and one.feature not in batch.columns and one.feature not in features:
        hint = did_you_mean(one.feature, batch.columns) or " Where an example has none, yield None."
        found = join_truncated(batch.columns)
        raise BadValue(one.feature, 0, f"{type(one).__name__} needs it, but the example has only {found}.{hint}")
    # A filter of all text would otherwise pass over ids and bytes in silence.
    names = [one.feature] if one.feature else [name for name, feature in features.items() if holds_text(name, feature)]
    for name in names if one.needs_text else ():
        if str(getattr(batch.columns.get(name), "type", "")) not in ("string", "large_string"):
            for row, value in enumerate(column_values(batch, name)):
                if type(value) is not str and not _is_text(value):
                    raise BadValue(name, row, f"{type(one).__name__} compares text, not {short_repr(value)}")


def _is_text(value: Any) -> bool:
    """Whether a value holds a string, or has a place for one that is empty."""
    if isinstance(value, dict):
        value = list(value.values())
    elif isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return not value or any(map(_is_text, value))
    return isinstance(value, str | None)


def _prefix(step: int) -> str:
    return f"{FILTER_SOURCE}{step + 1}: "
