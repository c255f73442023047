"""The default (inputs, targets) pair for supervised learning."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from shardwright.registry.features.base import Feature


def default_pair(names: Collection[str], features: Mapping[str, Feature]) -> tuple[str, str] | None:
    """Pick "inputs" and "targets" from `names`, or else the only other feature and the only label."""
    if "inputs" in names and "targets" in names:
        return "inputs", "targets"
    labels = [name for name in names if name in features and _is_label(name, features[name])]
    others = [name for name in names if name not in labels]
    return (others[0], labels[0]) if len(others) == len(labels) == 1 else None


def _is_label(name: str, feature: Feature) -> bool:
    return [content.kind for content in feature.key_contents(name).values()] == ["label"]
