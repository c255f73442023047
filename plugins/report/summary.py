"""The report's statistics as JSON values."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from shardwright.plugins.report.duplicates import Duplicates
from shardwright.plugins.report.stats import MAX_CLASSES, FieldStats, distribution
from shardwright.registry.vocab import Encoder

StatsByField = dict[str, dict[str, FieldStats]]  # By field, then by split.
_TOP_TOKENS = 20


def summarize(
    name: str, totals: Mapping[str, Any], stats: StatsByField, key: list[str], exact: Duplicates, same_key: Duplicates
) -> dict[str, Any]:
    """Return what `report --json` prints."""
    splits = list(totals)
    return {
        "name": name,
        "splits": totals,
        "key": key,
        "duplicates": {
            split: {"exact": exact.duplicates[number], "same_key": same_key.duplicates[number]}
            for number, split in enumerate(splits)
        },
        "leaks": [
            {"split": splits[b], "also_in": splits[a], "exact": exact.leaks[a, b], "same_key": same_key.leaks[a, b]}
            for a, b in combinations(range(len(splits)), 2)
        ],
        "features": {feature: _summarize_field(by_split) for feature, by_split in stats.items()},
    }


def _summarize_field(stats: Mapping[str, FieldStats]) -> dict[str, Any]:
    field = next(iter(stats.values())).field
    lengths: dict[str, dict[str, Any]] = {}
    for split, split_stats in stats.items():
        for unit, counts in split_stats.lengths.items():
            if counts:
                lengths.setdefault(unit, {})[split] = distribution(counts)
    summary: dict[str, Any] = {"kind": field.role, "lengths": lengths}
    if labels := _count_labels(stats, is_declared=field.role == "label"):
        summary["labels"] = labels
    if field.role in ("int64", "float"):
        summary["numbers"] = {split: split_stats.numbers.to_json() for split, split_stats in stats.items()}
    if field.encoder:
        summary["vocabulary"] = _summarize_vocabulary(field.encoder, stats)
    return summary


def _count_labels(stats: Mapping[str, FieldStats], is_declared: bool) -> dict[str, dict[str, int]] | None:
    """Count classes by split. A field that is not a Label counts as one if it has a few recurring values."""
    balances = {
        split: balance for split, split_stats in stats.items() if (balance := split_stats.class_counts()) is not None
    }
    names = list({name: None for balance in balances.values() for name in balance})
    total = sum(sum(balance.values()) for balance in balances.values())
    if len(balances) < len(stats) or not (is_declared or 2 <= len(names) <= min(MAX_CLASSES, total / 2)):
        return None
    return {split: {name: balance.get(name, 0) for name in names} for split, balance in balances.items()}


def _summarize_vocabulary(encoder: Encoder, stats: Mapping[str, FieldStats]) -> dict[str, Any]:
    first = next(iter(stats.values())).ids
    splits = {}
    for split, split_stats in stats.items():
        tokens = int(split_stats.ids.sum())
        unknown = 0 if encoder.unknown_id is None else int(split_stats.ids[encoder.unknown_id])
        splits[split] = {
            "tokens": tokens,
            "entries_used": int(np.count_nonzero(split_stats.ids)),
            "unknown": unknown,
            "unknown_rate": unknown / max(tokens, 1),
            "not_in_first_split": int(split_stats.ids[first == 0].sum()),
        }
    commonest = [id_ for id_ in np.argsort(-first, kind="stable")[:_TOP_TOKENS].tolist() if first[id_]]
    return {
        "entries": encoder.vocab_size,
        "has_unknown_token": encoder.unknown_id is not None,
        "splits": splits,
        "commonest": [
            [entry, int(first[id_])] for id_, entry in zip(commonest, encoder.decode_list(commonest), strict=True)
        ],
    }
