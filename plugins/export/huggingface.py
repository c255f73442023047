"""Describing fields and splits to Hugging Face datasets, which has one spelling for Parquet and one for the card."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from shardwright.plugins.export.fields import Field
from shardwright.registry import UsageError

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_DTYPES = {"halffloat": "float16", "float": "float32", "double": "float64"}


def check_splits(splits: Iterable[str]) -> None:
    """Raise UsageError for a split whose name datasets does not accept."""
    for split in splits:
        if split.lower() == "all" or not re.fullmatch(r"\w+", split):
            raise UsageError(f"Other tools do not allow a split named {split!r}. Choose the others with --split.")


def describe_item(field: Field) -> tuple[str, dict[str, Any]]:
    """Return the class and the arguments of the feature for one of a field's items."""
    settings = field.feature.settings()
    match field.kind:
        case "label":
            return "ClassLabel", {"names": list(field.names)}
        case "image" if settings.get("bits", 8) == 8 and (shape := field.feature.shape_when_read):
            # A grey file is stored as it is, even where it reads with three channels.
            return "Image", {"mode": _MODES[shape[-1]]} if shape[-1] in _MODES else {}
        case "image" | "mask":
            return "Image", {}
        case "audio":
            return "Audio", {"sampling_rate": settings.get("sample_rate")}
        case "video":
            return "Video", {}
    return "Value", {"dtype": _DTYPES.get(str(field.item_type), str(field.item_type))}


def schema_features(tree: Mapping[str, Any] | Field) -> dict[str, Any]:
    """Describe nested dicts of fields, for a Parquet file's metadata."""
    if not isinstance(tree, Field):
        return {key: schema_features(part) for key, part in tree.items()}
    cls, arguments = describe_item(tree)
    described = {**arguments, "_type": cls}
    for _ in tree.shape:
        described = {"feature": described, "_type": "Sequence"}  # Older releases do not know its new name, List.
    return described


def card_feature(name: str, field: Field) -> dict[str, Any]:
    """Describe a field as a column, for the card."""
    cls, arguments = describe_item(field)
    spelled = {"ClassLabel": "class_label"}.get(cls, cls.lower())
    described: dict[str, Any] = {"dtype": arguments["dtype"] if cls == "Value" else {spelled: arguments}}
    for _ in field.shape:
        described = {"sequence": described}
    return {"name": name, **described}


def card_configs(shards: Mapping[str, Iterable[str]]) -> dict[str, Any]:
    """Return the part of the card that tells `load_dataset` each split's files."""
    files = [{"split": split, "path": shard_pattern(names)} for split, names in shards.items()]
    return {"configs": [{"config_name": "default", "data_files": files}]}


def shard_pattern(names: Iterable[str]) -> str:
    """Return a glob for a split's shards."""
    return re.sub(r"-\d+-of-", "-*-of-", next(iter(names)))
