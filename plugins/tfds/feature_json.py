"""Describing our features in TFDS's JSON. Each key becomes a separate feature, of a class that TFDS provides."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from shardwright.registry import Feature
from shardwright.registry.plugin_api import KeyContent

_MODULE = "tensorflow_datasets.core.features."
_DTYPES = {"int64": "int64", "float": "float32", "bytes": "string"}
_DECODES_RAW = {"bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint64", "float16", "float32", "float64"}


def features_json(
    features: Mapping[str, Feature], can_decode: Callable[[KeyContent], bool] = lambda _: True
) -> dict[str, Any]:
    """Return the content of features.json. A key that `can_decode` rejects is read as it is stored."""
    described: dict[str, Any] = {}
    for name, feature in features.items():
        contents = feature.key_contents(name)
        for key, stored in feature.keys(name).items():
            decoder = _describe_key(contents[key]) if key in contents and can_decode(contents[key]) else None
            described[key] = decoder or _tensor(_DTYPES[stored.kind], stored.shape)
    return _connector("features_dict.FeaturesDict", featuresDict={"features": described})


def supervised_keys(features: Mapping[str, Feature]) -> dict[str, Any]:
    """Return the entry of dataset_info.json that `as_supervised=True` needs, if the input and target are obvious."""
    labels = [name for name, feature in features.items() if _find_key(name, feature, "label")]
    others = [name for name in features if name not in labels]
    if "inputs" in features and "targets" in features:
        pair = ["inputs", "targets"]
    elif len(others) == len(labels) == 1:
        pair = others + labels
    else:
        return {}
    keys = [_find_key(name, features[name], "image") or name for name in pair]
    if not all(key in features[name].keys(name) for name, key in zip(pair, keys, strict=True)):
        return {}
    return {"supervisedKeys": {"tuple": {"items": [{"featureKey": key} for key in keys]}}}


def _find_key(name: str, feature: Feature, kind: str) -> str | None:
    return next((key for key, content in feature.key_contents(name).items() if content.kind == kind), None)


def _describe_key(content: KeyContent) -> dict[str, Any] | None:
    """Return the TFDS feature for a key. The steps of nested sequences come end to end, beside their row lengths."""
    if not content.sequence_depth:
        return _describe_content(content)
    if content.kind == "label":
        return _describe_content(dataclasses.replace(content, shape=(None,)))
    if content.kind == "tensor" and not content.raw:
        fixed = [size for size in content.shape if size is not None]
        return None if 0 in fixed else _describe_content(dataclasses.replace(content, shape=(None, *fixed)))
    step = None if None in content.shape[:2] else _describe_content(content)  # TFDS stacks only steps of one shape.
    return step and _sequence(step)


def _describe_content(content: KeyContent) -> dict[str, Any] | None:
    """Return the TFDS feature that decodes a key, or None if TFDS can only give its stored values."""
    match content.kind:
        case "label":
            # Inline names need no separate file, which would lose their spaces and line breaks.
            names = json.dumps({"names": content.names})
            label = _connector("class_label_feature.ClassLabel", jsonFeature={"json": names})
            return _sequence(label) if content.shape else label
        case "text":
            return _connector("text_feature.Text", text={})
        case "image" if content.shape[2] != 2:
            image = {"shape": _shape(content.shape), "dtype": content.dtype or "uint8"}
            return _connector("image_feature.Image", image=image)
        case "mask":
            mask = {"shape": _shape((*content.shape[:2], 1)), "dtype": content.dtype, "encodingFormat": "png"}
            return _connector("image_feature.Image", image=mask | {"useColormap": True})
        case "ids" if content.raw and content.dtype:  # TensorFlow decodes no raw uint32, and no id needs the last bit.
            return _tensor("uint16" if content.dtype == "uint16" else "int32", content.shape, raw=True)
        case "tensor" if content.dtype not in (None, "bytes") and (not content.raw or content.dtype in _DECODES_RAW):
            return _tensor(str(content.dtype), content.shape, content.raw)
    return None


def _sequence(step: dict[str, Any]) -> dict[str, Any]:
    return _connector("sequence_feature.Sequence", sequence={"feature": step, "length": "-1"})


def _tensor(dtype: str, shape: Sequence[int | None], raw: bool = False) -> dict[str, Any]:
    tensor = {"shape": _shape(shape), "dtype": dtype, "encoding": "bytes" if raw else "none"}
    return _connector("tensor_feature.Tensor", tensor=tensor)


def _shape(shape: Sequence[int | None]) -> dict[str, Any]:
    return {"dimensions": [str(-1 if size is None else size) for size in shape]}


def _connector(cls: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": _MODULE + cls, **content}
