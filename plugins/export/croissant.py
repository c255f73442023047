"""The Croissant 1.0 description of a Parquet export, with a record set for each split."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from shardwright.plugins.export.card import describe_origin
from shardwright.plugins.export.fields import MEDIA, Field, plain_names
from shardwright.plugins.export.huggingface import shard_pattern
from shardwright.registry import Dataset
from shardwright.registry.plugin_api import pa

# The standard's terms. Validators warn unless the context has them all.
_TERMS = (
    "citeAs column equivalentProperty extract field fileObject fileProperty fileSet format includes isLiveDataset "
    "jsonPath key md5 parentField path recordSet references regex repeated replace samplingRate separator source "
    "subField transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}
_MEDIA_TYPES = {
    "image": "sc:ImageObject",
    "mask": "sc:ImageObject",
    "audio": "sc:AudioObject",
    "video": "sc:VideoObject",
}


def make_croissant(dataset: Dataset, fields: Sequence[Field], shards: Mapping[str, Iterable[str]]) -> bytes:
    """Return the content of croissant.json."""
    about, ids = dataset.manifest.problem, plain_names(field.name for field in fields)
    facts = {
        "description": about["description"],
        "url": about["homepage"],
        "license": about["license"],
        "citeAs": about["citation"],
        "version": about["version"],
        "identifier": dataset.id,
        "rai:dataCollection": " ".join(describe_origin(dataset, shards)),
    }
    content = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": dataset.name,
        **{key: text for key, text in facts.items() if text},
        "distribution": [
            {
                "@type": "cr:FileSet",
                "@id": f"{split}-files",
                "encodingFormat": "application/x-parquet",
                "includes": shard_pattern(names),
            }
            for split, names in shards.items()
        ],
        "recordSet": [
            {
                "@type": "cr:RecordSet",
                "@id": split,
                "name": split,
                "field": [_describe(split, id_, field) for id_, field in zip(ids, fields, strict=True)],
            }
            for split in shards
        ],
    }
    return (json.dumps(content, indent=1) + "\n").encode()


def _describe(split: str, id_: str, field: Field) -> dict[str, Any]:
    source: dict[str, Any] = {"fileSet": {"@id": f"{split}-files"}, "extract": {"column": field.path[0]}}
    # A transform reaches into one list at most, so files that lie deeper stay dicts of `bytes` and `path`.
    is_file = field.kind in MEDIA and len(field.shape) <= 1
    steps = [".".join(map(_quote, field.path[1:]))] * (len(field.path) > 1) + ["bytes"] * is_file
    if steps:
        source["transform"] = [{"jsonPath": step} for step in steps]
    described = {"@type": "cr:Field", "@id": f"{split}/{id_}", "name": field.name, "dataType": _data_type(field)}
    if field.kind == "label":
        described["description"] = f"An index into {json.dumps(field.names, ensure_ascii=False)}."
    return described | ({"repeated": True} if field.shape else {}) | {"source": source}


def _quote(key: str) -> str:
    is_word = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", key) and key != "where"
    return key if is_word else "'" + re.sub(r"['\\]", r"\\\g<0>", key) + "'"


def _data_type(field: Field) -> str:
    if field.kind in MEDIA:
        return _MEDIA_TYPES[field.kind]
    if pa.types.is_integer(field.item_type):
        return "sc:Integer"
    if pa.types.is_floating(field.item_type):
        return "sc:Float"
    return "sc:Boolean" if field.item_type == pa.bool_() else "sc:Text"
