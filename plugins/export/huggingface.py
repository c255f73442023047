"""Describing fields and splits to Hugging Face datasets, which has one spelling for Parquet and one for the card."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from shardwright.plugins.export.fields import MEDIA, Field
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


def find_changed_pixels(fields: Iterable[Field]) -> Iterator[str]:
    """Say where datasets decodes a stored file to other pixels than the build's own readers do."""
    for field in fields:
        settings = field.feature.settings() if field.kind == "image" else {}
        if not settings.get("upright", True):
            yield (
                f"Hugging Face datasets turns an image by its EXIF rotation, but {field.name!r} is meant to be read "
                "without it. Read that with Image(decode=False), and open the bytes yourself."
            )
        if settings.get("bits") == 16 and settings["shape"][-1] != 1:
            yield (
                f"Hugging Face datasets reads colour images as 8 bits, but {field.name!r} has 16. "
                "Unless it is grey, read that with Image(decode=False), and decode the bytes with OpenCV."
            )


def explain_nesting(fields: Sequence[Field]) -> Iterator[str]:
    """Say how datasets gives the steps of a sequence, and what it cannot do with them."""
    for column in dict.fromkeys(field.path[0] for field in fields):
        inside = [field for field in fields if field.path[0] == column]
        if step := next((field for field in inside if field.sequences and len(field.path) > 1), None):
            keys = "".join(f"[{key!r}]" for key in step.path)
            yield f"In {column!r}, a sequence of dicts is a dict of lists: example{keys} has an item for each step."
        if any(f.kind in MEDIA for f in inside) and any(len(f.shape) > 1 for f in inside):
            yield (
                f"{column!r} has both files and lists of lists, on which with_format in datasets 5.2 can fail. "
                "Call flatten() on the dataset first, or read it as plain Python values."
            )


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


def card_configs(build_id: str, columns: Sequence[str], shards: Mapping[str, Iterable[str]]) -> dict[str, Any]:
    """Return the part of the card that tells `load_dataset` each split's files.

    Its cache goes by this and the folder's last name, and not by the files. Without the description, it would give an
    earlier export's examples.
    """
    description = f"Build {build_id}, with the features {json.dumps(list(columns))}."
    files = [{"split": split, "path": shard_pattern(names)} for split, names in shards.items()]
    return {"configs": [{"config_name": "default", "description": description, "data_files": files}]}


def shard_pattern(names: Iterable[str]) -> str:
    """Return a glob for a split's shards."""
    return re.sub(r"-\d+-of-", "-*-of-", next(iter(names)))
