"""What each part of a record is, by its feature or, where there is none, by its content."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from shardwright.registry import Audio, Feature, Image, Label, Tensor, Text
from shardwright.registry.errors import no_such
from shardwright.registry.inspect.media import medium_of
from shardwright.registry.records.columns import Column, kind_of, to_bytes, unpack

Role = Literal["ids", "label", "image", "audio", "text", "bytes", "int64", "float"]
_SNIFFED = 50  # Values of a key.


@dataclass(frozen=True)
class Field:
    name: str
    keys: tuple[str, ...]  # The first holds the values.
    role: Role
    feature: Feature | None = None
    is_prose: bool = False  # Text in sentences, as opposed to names and ids.


def fields_of(features: Mapping[str, Feature], columns: Mapping[str, Column]) -> dict[str, Field]:
    """One for each feature; with no features, one for each key. What has no value in this batch may be left out."""
    fields = {}
    for name, feature in (features or dict.fromkeys(columns)).items():
        keys = tuple(feature.keys(name)) if feature else (name,)
        if role := _declared_role(feature):
            fields[name] = Field(name, keys, role, feature)
        elif keys[0] in columns and len(items := unpack(columns[keys[0]])[0]):
            kind = kind_of(columns[keys[0]])
            values = to_bytes(items[:_SNIFFED]) if kind == "bytes" else []
            role = _role_of_bytes(values, feature) if kind == "bytes" else kind
            fields[name] = Field(name, keys, role, feature, role == "text" and _is_prose(values))
    return fields


def _declared_role(feature: Feature | None) -> Role | None:
    if isinstance(feature, Text) and feature.vocab:
        return "ids"
    roles: dict[type[Feature], Role] = {Label: "label", Image: "image", Audio: "audio"}
    return next((role for cls, role in roles.items() if isinstance(feature, cls)), None)


def _role_of_bytes(values: list[bytes], feature: Feature | None) -> Role:
    if isinstance(feature, Text) or (isinstance(feature, Tensor) and feature.dtype == "string"):
        return "text"
    media = {medium_of(value) for value in values if value} or {"text"}
    return media.pop() if len(media) == 1 and not getattr(feature, "raw", False) else "bytes"


def _is_prose(values: list[bytes]) -> bool:
    return sum(value.count(b" ") for value in values) >= 4 * len(values)


def key_fields(fields: Mapping[str, Field], names: Sequence[str], asked: Sequence[str]) -> list[str]:
    """What makes an example the same one, whatever its label, id or file name. `names` are all there are."""
    for name in asked:
        if name not in names:
            raise no_such("The dataset", "feature", name, names)
    choices = (
        list(dict.fromkeys(asked)),
        [name for name, field in fields.items() if field.role in ("image", "audio")],
        [name for name, field in fields.items() if field.role == "ids" or field.is_prose],
        [name for name in names if name not in fields or fields[name].role != "label"],
    )
    return next(filter(None, choices), list(names))
