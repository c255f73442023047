"""A dataset's features as JSON, and back."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from typing import Any

from shardwright.registry.errors import UsageError, short_repr
from shardwright.registry.features.audio import Audio
from shardwright.registry.features.base import Feature, Key
from shardwright.registry.features.image import Image
from shardwright.registry.features.label import Label
from shardwright.registry.features.sparse import Sparse
from shardwright.registry.features.tensor import Tensor
from shardwright.registry.features.text import Ids, Text

log = logging.getLogger("shardwright")
_types: dict[str, type[Feature]] = {cls.__name__: cls for cls in (Audio, Ids, Image, Label, Sparse, Tensor, Text)}


def type_name(cls: type[Feature]) -> str:
    """A feature's name in manifests. Others' carry their package's name, so that they cannot take ours."""
    return cls.__name__ if _types.get(cls.__name__) is cls else f"{cls.__module__.partition('.')[0]}.{cls.__name__}"


def register_feature(cls: type[Feature]) -> None:
    _types[type_name(cls)] = cls


def check_features(features: Mapping[str, Feature]) -> None:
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
    keys = {key: wire._asdict() for key, wire in feature.keys(name).items()}
    try:
        return dict(
            json.loads(json.dumps({"type": type_name(type(feature)), "settings": feature.settings(), "keys": keys}))
        )
    except TypeError as error:
        raise UsageError(f"The settings of the feature {name!r} must be plain JSON values: {error}.") from None


def features_from_json(described: Mapping[str, Any]) -> dict[str, Feature]:
    """A feature whose plugin is missing comes back as one plain Tensor for each of its keys."""
    features: dict[str, Feature] = {}
    for name, entry in described.items():
        if entry["type"] in _types:
            features[name] = _types[entry["type"]].from_settings(entry["settings"])
        else:
            log.warning(
                "No plugin offers the type %s, so the feature %r reads back as it is stored.", entry["type"], name
            )
            features |= {key: plain_feature(Key(**wire)) for key, wire in entry["keys"].items()}
    return features


def plain_feature(key: Key) -> Tensor:
    return Tensor(key.kind, key.shape)
