"""Displaying one record: as JSON values for scripts, and as short lines for people."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Container, Iterator, Mapping
from typing import Any

from shardwright.registry._util.lazy import np
from shardwright.registry._util.units import format_size
from shardwright.registry.errors import DataError
from shardwright.registry.features import Feature
from shardwright.registry.features.tokens.marked_text import MarkedText
from shardwright.registry.inspect.media import audio_facts, image_facts, medium_of
from shardwright.registry.records.columns import Array
from shardwright.registry.records.example import parse_sequence_example


class Media(dict[str, Any]):
    """The format and size of an image or a sound, shown in place of its bytes."""

    def __str__(self) -> str:
        if "width" in self:
            extent = f"{self['width']} × {self['height']}"
        else:
            extent = f"{self['seconds']:g} s at {self['sample_rate']:,} Hz"
        return f"{self['format'].upper()}, {extent}, {format_size(self['size'])}"


class Binary(dict[str, str]):
    """Bytes that are not text, as base64."""

    def __str__(self) -> str:
        data = base64.b64decode(self["base64"])
        return f"{format_size(len(data))}: {data[:12].hex(' ')}" + (" …" if len(data) > 12 else "")


class Fields(dict[str, Any]):
    """The fields of a Dict, or of a Sequence of one."""


def decode_record(record: bytes, features: Mapping[str, Feature]) -> dict[str, Any]:
    """Return each feature's value as JSON, with text for ids and names for labels."""
    stored = parse_sequence_example(record)[0]
    values = {}
    for name, feature in features.items():
        keys = feature.keys(name)
        try:
            if feature.default is not None and not keys.keys() & stored.keys():
                value = feature.default
            else:
                value = feature.read_for_display(name, stored)
        except (ValueError, LookupError) as error:
            reason = f"it lacks the key {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise DataError(f"the record does not fit the feature {name!r}: {reason}") from None
        values[name] = _mark_fields(as_json(value), [leaf.fields for leaf in feature.nested_leaves(name).values()])
    return values


def _mark_fields(value: Any, paths: list[tuple[str, ...]]) -> Any:
    if not isinstance(value, dict) or not paths or not all(paths):
        return value
    return Fields({name: _mark_fields(part, [p[1:] for p in paths if p[0] == name]) for name, part in value.items()})


def stored_values(record: bytes, raw: bool = False, scalars: Container[str] = ()) -> dict[str, Any]:
    """Return each key's values as JSON, with a list per step for a feature list. `scalars` are unwrapped if single."""
    try:
        stored, lists = parse_sequence_example(record)
    except DataError:
        return {"record": as_json(record, raw)}  # A TFRecord file may hold any bytes.
    flat: dict[str, Array] = {k: v[0] if k in scalars and len(v) == 1 else v for k, v in stored.items()}
    steps = {f"{key} (steps)" if key in flat else key: value for key, value in lists.items()}
    return {key: as_json(value, raw) for key, value in (flat | steps).items()}


def as_json(value: Any, raw: bool = False) -> Any:
    """Convert a value to JSON values. With `raw`, an image or a sound keeps its bytes."""
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "biu":
            return value.tolist()
        return [as_json(item, raw) for item in value] if value.ndim else as_json(value[()], raw)
    if isinstance(value, bytes):
        return _from_bytes(value, raw)
    if isinstance(value, float | np.floating):
        number = float(str(value))  # 0.1 as float32 stays 0.1.
        return number if math.isfinite(number) else json.dumps(number)  # JSON has no NaN or Infinity.
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    if isinstance(value, Mapping):
        return {str(key): as_json(item, raw) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item, raw) for item in value]
    return value if value is None or isinstance(value, str | int) else str(value)


def _from_bytes(data: bytes, raw: bool) -> Any:
    medium = medium_of(data)
    if medium == "text":
        return data.decode()
    if medium != "bytes" and not raw and (facts := image_facts(data) if medium == "image" else audio_facts(data)):
        return Media(facts, size=len(data))
    return Binary(base64=base64.b64encode(data).decode())


def flatten_fields(example: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each line that shows an example. Each field of a nested feature gets its own."""
    for name, value in example.items():
        if isinstance(value, Fields):
            yield from flatten_fields(value, f"{prefix}{name}/")
        else:
            yield f"{prefix}{name}", value


def format_value(value: Any, limit: int) -> str:
    """Format a result of `as_json` in about `limit` characters, adding its full size if it is truncated."""
    if isinstance(value, MarkedText):
        return value.abridge(limit)
    text = value if isinstance(value, str) and value else _format_json(value, limit)
    if len(text) <= limit:
        return text
    if isinstance(value, str):
        space = text.rfind(" ", limit - 20, limit + 1)
        return f"{text[: space if space > 0 else limit]} … ({len(value):,} characters)"
    sizes = [len(value)]
    while isinstance(value, list) and isinstance(value := value[0], list) and value:
        sizes.append(len(value))
    return f"{text[:limit].rpartition(', ')[0] or text[:limit]}, … ({' × '.join(f'{n:,}' for n in sizes)} values)"


def _format_json(value: Any, limit: int) -> str:
    if isinstance(value, Media | Binary):
        return f"<{value}>"
    if not isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    words, length = [], 0
    for item in value:
        words.append(
            f"{item}: {_format_json(value[item], limit)}" if isinstance(value, dict) else _format_json(item, limit)
        )
        if (length := length + len(words[-1]) + 2) > limit + 2:
            break
    return ("{%s}" if isinstance(value, dict) else "[%s]") % ", ".join(words)
