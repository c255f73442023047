"""A dataset's features as JSON, as the manifest holds them."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from typing import Any

from shardwright.registry.errors import DataError, UsageError, short_repr
from shardwright.registry.features.audio import Audio
from shardwright.registry.features.base import Feature, format_call, leaves_of
from shardwright.registry.features.chat import Chat
from shardwright.registry.features.image import Image
from shardwright.registry.features.label import Label
from shardwright.registry.features.mask import Mask
from shardwright.registry.features.nested import Dict, Sequence
from shardwright.registry.features.sparse import Sparse
from shardwright.registry.features.tensor import Tensor
from shardwright.registry.features.text import Ids, Text
from shardwright.registry.features.vocabs import vocabs_of
from shardwright.registry.vocab import Vocab

log = logging.getLogger("shardwright")
_types: dict[str, type[Feature]] = {
    cls.__name__: cls for cls in (Audio, Chat, Dict, Ids, Image, Label, Mask, Sequence, Sparse, Tensor, Text)
}


def type_name(cls: type[Feature]) -> str:
    """Return a feature class's name in manifests. A third party's starts with its package, to avoid clashes."""
    return cls.__name__ if _types.get(cls.__name__) is cls else f"{cls.__module__.partition('.')[0]}.{cls.__name__}"


def register_feature(cls: type[Feature]) -> None:
    """Make a feature class known, so that builds are read through it."""
    _types[type_name(cls)] = cls


def register_features_in(features: Mapping[str, Feature]) -> None:
    """Make the classes of these features known, including those inside a Dict or a Sequence."""
    for leaf in leaves_of(features).values():
        register_feature(type(leaf.feature))


def check_features(features: Mapping[str, Feature]) -> None:
    """Raise UsageError unless each value is a feature and no two store the same key."""
    owners: dict[str, str] = {}
    for name, feature in features.items():
        if not isinstance(name, str) or not isinstance(feature, Feature):
            raise UsageError(
                f"Features map names to values such as Text() or Tensor(); not {name!r}: {short_repr(feature)}."
            )
        for key in feature.keys(name):
            if owners.setdefault(key, name) != name:
                raise UsageError(f"The features {owners[key]!r} and {name!r} both store the key {key!r}. Rename one.")


def feature_to_json(name: str, feature: Feature) -> dict[str, Any]:
    """Return a feature's entry in the manifest: its type, settings and keys."""
    keys = {key: wire._asdict() for key, wire in feature.keys(name).items()}
    try:
        return dict(
            json.loads(json.dumps({"type": type_name(type(feature)), "settings": feature.settings(), "keys": keys}))
        )
    except TypeError as error:
        raise UsageError(f"The settings of the feature {name!r} must be plain JSON values: {error}.") from None


def features_from_json(described: Mapping[str, Any]) -> dict[str, Feature]:
    """Recreate a manifest's features. One that needs a missing plugin becomes a plain Tensor for each key."""
    features: dict[str, Feature] = {}
    for name, entry in described.items():
        try:
            features[name] = feature_from_json(entry)
        except DataError as error:
            log.warning("The feature %r reads back as it is stored. %s", name, error)
            features |= {key: Tensor(wire["kind"], wire["shape"]) for key, wire in entry["keys"].items()}
    return features


def describe_features(
    described: Mapping[str, Any], vocabularies: Mapping[str, Mapping[str, Any]], stem: str
) -> dict[str, str]:
    """Describe each feature of a manifest in a few words, given its vocabularies and name. No plugin is required."""
    descriptions = {}
    for name, entry in described.items():
        try:
            feature = feature_from_json(entry)
        except Exception:  # Whatever stops a third party's feature from loading, its settings can still be shown.
            descriptions[name] = format_call(entry["type"], entry["settings"])
        else:
            descriptions[name] = feature.describe_type(recorded_vocab_sizes({name: feature}, vocabularies, stem))
    return descriptions


def recorded_vocab_sizes(
    features: Mapping[str, Feature], vocabularies: Mapping[str, Mapping[str, Any]], stem: str
) -> dict[Vocab, int]:
    """Return the size of each of the features' vocabularies that has a file in a manifest's `vocabularies`."""
    files = {vocab: vocab.file_name(stem) for vocab in vocabs_of(features)} if vocabularies else {}
    return {vocab: vocabularies[file]["entries"] for vocab, file in files.items() if file and file in vocabularies}


def feature_from_json(entry: Mapping[str, Any]) -> Feature:
    """Recreate a feature from its type and settings, or raise DataError if the type is unknown."""
    if entry["type"] not in _types:
        raise DataError(f"No plugin offers the type {entry['type']}.")
    return _types[entry["type"]].from_settings(entry["settings"])
