"""One record as people and scripts want to see it: as JSON values, and those in a line of words."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Container, Mapping
from typing import Any

from shardwright.registry._util.lazy import np
from shardwright.registry._util.units import format_size
from shardwright.registry.errors import DataError
from shardwright.registry.features import Audio, Feature, Image
from shardwright.registry.inspect.media import audio_facts, image_facts, medium_of
from shardwright.registry.records.columns import Array
from shardwright.registry.records.example import parse_sequence_example


class Media(dict[str, Any]):
    """The facts of an image or a sound, which stand for its bytes."""

    def __str__(self) -> str:
        if "width" in self:
            extent = f"{self['width']} × {self['height']}"
        else:
            extent = f"{self['seconds']:g} s at {self['sample_rate']:,} Hz"
        return f"{self['format'].upper()}, {extent}, {format_size(self['size'])}"


class Binary(dict[str, str]):
    """Bytes that are not text, which JSON cannot hold as they are."""

    def __str__(self) -> str:
        data = base64.b64decode(self["base64"])
        return f"{format_size(len(data))}: {data[:12].hex(' ')}" + (" …" if len(data) > 12 else "")


def decoded(record: bytes, features: Mapping[str, Feature]) -> dict[str, Any]:
    """Each feature's value: text for ids, and names for labels."""
    stored = parse_sequence_example(record)[0]
    values = {}
    for name, feature in features.items():
        keys = feature.keys(name)
        try:
            if feature.default is not None and not keys.keys() & stored.keys():
                value = feature.default
            elif isinstance(feature, Image | Audio):
                value = stored[next(iter(keys))][0]
            else:
                value = feature.decode(feature.read(name, stored))
        except (ValueError, LookupError) as error:
            reason = f"it lacks the key {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise DataError(f"the record does not fit the feature {name!r}: {reason}") from None
        values[name] = as_json(value)
    return values


def as_stored(record: bytes, raw: bool = False, scalars: Container[str] = ()) -> dict[str, Any]:
    """Each key's list of values, or for a feature list one such list a step. Of `scalars`, a lone value is bare."""
    try:
        stored, lists = parse_sequence_example(record)
    except DataError:
        return {"record": as_json(record, raw)}  # A TFRecord file may hold any bytes.
    flat: dict[str, Array] = {k: v[0] if k in scalars and len(v) == 1 else v for k, v in stored.items()}
    steps = {f"{key} (steps)" if key in flat else key: value for key, value in lists.items()}
    return {key: as_json(value, raw) for key, value in (flat | steps).items()}


def as_json(value: Any, raw: bool = False) -> Any:
    """With `raw`, an image or a sound keeps its bytes."""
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


def format_value(value: Any, most: int) -> str:
    """A value from `as_json`, in about `most` characters, and with its true extent where it was cut."""
    text = value if isinstance(value, str) and value else _spelled(value, most)
    if len(text) <= most:
        return text
    if isinstance(value, str):
        space = text.rfind(" ", most - 20, most + 1)
        return f"{text[: space if space > 0 else most]} … ({len(value):,} characters)"
    sizes = [len(value)]
    while isinstance(value, list) and isinstance(value := value[0], list) and value:
        sizes.append(len(value))
    return f"{text[:most].rpartition(', ')[0] or text[:most]}, … ({' × '.join(f'{n:,}' for n in sizes)} values)"


def _spelled(value: Any, most: int) -> str:
    if isinstance(value, Media | Binary):
        return f"<{value}>"
    if not isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    words, length = [], 0
    for item in value:
        words.append(f"{item}: {_spelled(value[item], most)}" if isinstance(value, dict) else _spelled(item, most))
        if (length := length + len(words[-1]) + 2) > most + 2:
            break
    return ("{%s}" if isinstance(value, dict) else "[%s]") % ", ".join(words)
