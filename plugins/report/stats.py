"""Statistics of one field in one split, accumulated batch by batch in bounded memory."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.plugins.report.fields import ReportField
from shardwright.registry.plugin_api import Array, media_info

MAX_CLASSES = 100  # Numbers and text with more distinct values than this are not treated as labels.
_MAX_CLASS_LENGTH = 80
PERCENTILES = (50, 90, 95, 99)


class FieldStats:
    """The lengths, classes, token counts and numeric range of a field."""

    def __init__(self, field: ReportField) -> None:
        self.field = field
        self.lengths: dict[str, Counter[int]] = defaultdict(Counter)  # By unit.
        self.classes: Counter[Any] | None = Counter() if field.role in ("label", "int64", "text") else None
        self.ids = np.zeros(field.encoder.vocab_size if field.encoder else 0, np.int64)
        self.numbers = _NumberStats()

    def add(self, columns: Mapping[str, pa.Array]) -> None:
        """Add a batch."""
        role = self.field.role
        column = columns[self.field.column]
        items = column.flatten()
        if self.field.sequence and (steps := columns.get(f"{self.field.sequence}/row_lengths")) is not None:
            self._count("steps", steps.flatten().to_numpy())
        if role == "ids" or not self.field.sequence:
            self._count("tokens" if role == "ids" else "values", np.diff(column.offsets.to_numpy()))
        if not len(items):
            return
        if role == "ids":
            self.ids += np.bincount(items.to_numpy(), minlength=len(self.ids))
        elif role in ("int64", "float"):
            self.numbers.add(items.to_numpy())
        elif role == "text":
            self._count("characters", pc.utf8_length(items.view(pa.large_string())).to_numpy())
        elif role == "bytes":
            self._count("bytes", pc.binary_length(items).to_numpy())
        elif self.field.content and self.field.content.size_keys:
            height, width = self.field.content.size_keys
            for unit, key in (("width", width), ("height", height)):
                self._count(unit, columns[key].flatten().to_numpy())
            if role == "video" and (frames := columns.get(f"{self.field.name}/frames")) is not None:
                self._count("frames", frames.flatten().to_numpy())
        elif role == "image":
            images = list(map(media_info, items.to_pylist()))
            for unit in ("width", "height"):
                self._count(unit, [info[unit] for info in images if unit in info])
        elif role == "audio":
            sounds = map(media_info, items.to_pylist())
            self._count("milliseconds", [round(info["seconds"] * 1000) for info in sounds if "seconds" in info])
        self._add_classes(items)

    def _count(self, unit: str, lengths: Array | list[int]) -> None:
        distinct, counts = np.unique(lengths, return_counts=True)
        self.lengths[unit].update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))

    def _add_classes(self, items: pa.Array) -> None:
        if self.classes is None:
            return
        is_inferred = self.field.role != "label"
        counts = items.value_counts()
        too_long = self.field.role == "text" and pc.binary_length(items).to_numpy().max() > _MAX_CLASS_LENGTH
        if not (is_inferred and (too_long or len(counts) > MAX_CLASSES)):
            self.classes.update(dict(zip(*(half.to_pylist() for half in counts.flatten()), strict=True)))
            if not is_inferred or len(self.classes) <= MAX_CLASSES:
                return
        self.classes = None

    def class_counts(self) -> dict[str, int] | None:
        """Return the count of each class, or None if there are too many. A label's unused classes are included."""
        if self.classes is None:
            return None
        if self.field.content and self.field.role == "label":
            named = {name: self.classes[number] for number, name in enumerate(self.field.content.names)}
            return named | ({"(no label)": self.classes[-1]} if self.classes[-1] else {})
        pairs = sorted(self.classes.items())
        return {v.decode(errors="backslashreplace") if isinstance(v, bytes) else str(v): n for v, n in pairs}


class _NumberStats:
    def __init__(self) -> None:
        self.count = self.not_finite = 0
        self.total = 0.0
        self.extremes: list[Any] = []

    def add(self, numbers: Array) -> None:
        finite = numbers[np.isfinite(numbers)]
        self.not_finite += len(numbers) - len(finite)
        if len(finite):
            self.count += len(finite)
            self.total += float(finite.sum(dtype=np.float64))
            self.extremes = [min([finite.min(), *self.extremes]), max([finite.max(), *self.extremes])]

    def to_json(self) -> dict[str, Any]:
        # Through str, so that the float32 0.1 is reported as 0.1.
        low, high = [type(end.item())(str(end)) for end in self.extremes] or (None, None)
        mean = self.total / self.count if self.count else None
        return {"min": low, "mean": mean, "max": high, "not_finite": self.not_finite}


def distribution(counts: Mapping[int, int]) -> dict[str, Any]:
    """Summarize a histogram of lengths exactly. Percentile p is the smallest length that p% do not exceed."""
    lengths = sorted(counts)
    cumulative = np.cumsum([counts[length] for length in lengths]) * 100
    total = sum(counts.values())
    percentiles = {f"p{p}": lengths[np.searchsorted(cumulative, p * total)] for p in PERCENTILES}
    mean = sum(length * count for length, count in counts.items()) / total
    return {"min": lengths[0], **percentiles, "max": lengths[-1], "mean": mean}
