"""Samples from a build's list of the examples that its filters dropped."""

from __future__ import annotations

import json
from typing import Any

from shardwright.registry import DataError, Dataset
from shardwright.registry.plugin_api import storage

_SHOWN = 4


def sample_filtered(dataset: Dataset) -> dict[tuple[str, str], list[dict[str, Any]]]:
    """Return the first few lines for each split and reason. Copies of one value count once."""
    file, splits = f"{dataset.name}.filtered.jsonl", dataset.manifest.splits
    if file not in dataset.manifest.files or not dataset.manifest.settings.get("filters"):
        return {}
    samples: dict[tuple[str, str], list[dict[str, Any]]] = {}
    try:
        with storage.open_read(dataset.locate(file)) as lines:
            for row in map(json.loads, lines):
                if row["split"] in splits:
                    shown = samples.setdefault((row["split"], row["reason"]), [])
                    if len(shown) < _SHOWN and all(row["value"] != other["value"] for other in shown):
                        shown.append(row)
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        raise DataError(f"{dataset.locate(file)} is missing or damaged. Copy or build {dataset.name} again.") from None
    return samples
