"""The role of each part of a record, taken from its feature or else inferred from its content."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from shardwright.registry import Audio, Feature, Image, Label, Tensor, Text, UsageError
from shardwright.registry.plugin_api import did_you_mean, media_info

Role = Literal["ids", "label", "image", "audio", "text", "bytes", "int64", "float"]
_SAMPLE_SIZE = 50  # How many values of a key are inspected to find its role.


@dataclass(frozen=True)
class ReportField:
    """A feature, or a key of files that have no manifest."""

    name: str
    keys: tuple[str, ...]  # Its Example keys. The first holds the values.
    role: Role
    feature: Feature | None = None
    is_prose: bool = False  # Text in sentences, rather than names or ids.


def find_fields(features: Mapping[str, Feature], columns: Mapping[str, pa.Array]) -> dict[str, ReportField]:
    """Return a field for each feature, or else for each key. One with no values in this batch may be omitted."""
    fields = {}
    for name, feature in (features or dict.fromkeys(columns)).items():
        keys = tuple(feature.keys(name)) if feature else (name,)
        if role := _declared_role(feature):
            fields[name] = ReportField(name, keys, role, feature)
        elif keys[0] in columns and len(items := columns[keys[0]].flatten()):
            role = "int64" if pa.types.is_integer(items.type) else "float" if pa.types.is_floating(items.type) else None
            values = [] if role else items[:_SAMPLE_SIZE].to_pylist()
            role = role or _role_of_bytes(values, feature)
            fields[name] = ReportField(name, keys, role, feature, role == "text" and _is_prose(values))
    return fields


def _declared_role(feature: Feature | None) -> Role | None:
    if isinstance(feature, Text) and feature.vocab:
        return "ids"
    roles: dict[type[Feature], Role] = {Label: "label", Image: "image", Audio: "audio"}
    return next((role for cls, role in roles.items() if isinstance(feature, cls)), None)


def _role_of_bytes(values: list[bytes], feature: Feature | None) -> Role:
    if isinstance(feature, Text) or (isinstance(feature, Tensor) and feature.dtype == "string"):
        return "text"
    media = {media_info(value)["kind"] for value in values if value} or {"text"}
    return media.pop() if len(media) == 1 and not getattr(feature, "raw", False) else "bytes"


def _is_prose(values: list[bytes]) -> bool:
    return sum(value.count(b" ") for value in values) >= 4 * len(values)


def choose_key(fields: Mapping[str, ReportField], names: Sequence[str], requested: Sequence[str]) -> list[str]:
    """Choose, from `names`, the fields that identify an example regardless of its label, id or file name."""
    for name in requested:
        if name not in names:
            raise UsageError(
                f"The dataset has no feature {name!r}.{did_you_mean(name, names)} It has {', '.join(names) or 'none'}."
            )
    choices = (
        list(dict.fromkeys(requested)),
        [name for name, field in fields.items() if field.role in ("image", "audio")],
        [name for name, field in fields.items() if field.role == "ids" or field.is_prose],
        [name for name in names if name not in fields or fields[name].role != "label"],
    )
    return next(filter(None, choices), list(names))
