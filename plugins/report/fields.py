"""The role of each part of a record, taken from its feature or else inferred from its content."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa

from shardwright.registry import Feature, UsageError
from shardwright.registry.plugin_api import KeyContent, did_you_mean, media_info
from shardwright.registry.vocab import Encoder

Role = Literal["ids", "label", "image", "mask", "audio", "video", "text", "bytes", "int64", "float"]
_SAMPLE_SIZE = 50  # How many values of a key are inspected to find its role.


@dataclass(frozen=True)
class ReportField:
    """A feature, a leaf of a nested feature, or a key of files that have no manifest."""

    name: str
    column: str  # The Example key that holds its values.
    role: Role
    content: KeyContent | None = None  # What the feature says about that key.
    is_prose: bool = False  # Text in sentences, rather than names or ids.
    sequence: str | None = None  # The path of the outermost Sequence around it.

    @property
    def encoder(self) -> Encoder | None:
        """The encoder of a field of token ids."""
        return self.content.encoder if self.content and self.role == "ids" else None


def find_leaves(features: Mapping[str, Feature]) -> dict[str, Any]:
    """Return what is inside each Dict and Sequence, and each other feature, by path."""
    return {path: leaf for name, feature in features.items() for path, leaf in feature.nested_leaves(name).items()}


def find_fields(features: Mapping[str, Feature], columns: Mapping[str, pa.Array]) -> dict[str, ReportField]:
    """Return a field for each leaf, or else for each key. One with no values in this batch may be omitted."""
    fields = {}
    for name, leaf in (find_leaves(features) or dict.fromkeys(columns)).items():
        feature, sequence = (leaf.feature, next(iter(leaf.sequences), None)) if leaf else (None, None)
        key = next(iter(feature.keys(name))) if feature else name
        content = feature.key_contents(name).get(key) if feature else None
        if role := _declared_role(content):
            fields[name] = ReportField(name, key, role, content, sequence=sequence)
        elif key in columns and len(items := columns[key].flatten()):
            role = "int64" if pa.types.is_integer(items.type) else "float" if pa.types.is_floating(items.type) else None
            values = [] if role else items[:_SAMPLE_SIZE].to_pylist()
            role = role or _role_of_bytes(values, content)
            fields[name] = ReportField(name, key, role, content, role == "text" and _is_prose(values), sequence)
    return fields


def _declared_role(content: KeyContent | None) -> Role | None:
    """Return the role if it can be known without seeing any values."""
    if content is None or content.kind == "text" or content.kind == "tensor":
        return None
    return None if content.kind == "ids" and content.encoder is None else content.kind


def _role_of_bytes(values: list[bytes], content: KeyContent | None) -> Role:
    if content and (content.kind == "text" or content.dtype == "string"):
        return "text"
    kinds = {media_info(value)["kind"] for value in values if value} or {"text"}
    return kinds.pop() if len(kinds) == 1 and not (content and content.raw) else "bytes"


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
        [name for name, field in fields.items() if field.role in ("image", "audio", "video")],
        [name for name, field in fields.items() if field.role == "ids" or field.is_prose],
        [name for name in names if name not in fields or fields[name].role != "label"],
    )
    return next(filter(None, choices), list(names))
