"""Features in a few words, from their description in a manifest."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from shardwright.registry.errors import join_truncated


def feature_in_words(entry: Mapping[str, Any], vocabularies: Mapping[str, Mapping[str, Any]]) -> str:
    kind, settings = entry["type"], entry["settings"]
    if kind in ("Text", "Ids"):
        if not (vocab := settings["vocab"]):
            return "text"
        if built := vocabularies.get(entry.get("vocabulary", "")):
            return f"text as ids of a vocabulary of {built['entries']:,} ({vocab['kind']})"
        size = f" of about {vocab['size']:,}" if vocab.get("size") else ""
        return f"text as ids of a vocabulary{size} ({vocab['kind']})"
    if kind == "Label":
        names = settings["names"]
        listed = join_truncated(names, 12 if len(names) <= 12 else 6)
        return f"{'labels' if settings['many'] else 'label'} of {len(names):,} classes: {listed}"
    if kind == "Image":
        return f"image, {_shape(settings['shape'])}" if any(settings["shape"]) else "image"
    if kind == "Audio":
        channels = f", {settings['channels']} channels" if settings["channels"] > 1 else ""
        return f"audio at {settings['sample_rate']:,} Hz{channels}"
    if kind == "Sparse":
        return f"sparse {settings['dtype']} [{settings['size']}]"
    if kind == "Tensor":
        return f"{settings['dtype']} [{_shape(settings['shape'])}]" if settings["shape"] else str(settings["dtype"])
    return f"{kind}({', '.join(f'{key}={value!r}' for key, value in settings.items())})"


def _shape(shape: list[int | None]) -> str:
    return " × ".join("?" if size is None else str(size) for size in shape)
