"""The figures of one field in one split, gathered a batch at a time in memory that does not grow with the data."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from shardwright.plugins.report.fields import Field
from shardwright.registry import Image, Label, Text
from shardwright.registry.inspect.display import as_json
from shardwright.registry.inspect.media import audio_facts, image_facts
from shardwright.registry.records.columns import Array, Column, contents, sizes, to_bytes, unpack

MOST_CLASSES = 100  # Past this many distinct values, numbers and text are not taken for labels.
_LONGEST_CLASS = 80
PERCENTILES = (50, 90, 95, 99)


class Tally:
    def __init__(self, field: Field) -> None:
        self.field = field
        self.lengths: dict[str, Counter[int]] = defaultdict(Counter)  # By unit.
        self.classes: Counter[Any] | None = Counter() if field.role in ("label", "int64", "text") else None
        vocab_size = field.feature.loaded.vocab_size if isinstance(field.feature, Text) and field.feature.vocab else 0
        self.ids = np.zeros(vocab_size, np.int64)
        self.numbers = _Numbers()

    def add(self, columns: Mapping[str, Column]) -> None:
        role = self.field.role
        items, offsets = unpack(columns[self.field.keys[0]])
        self._count("tokens" if role == "ids" else "values", np.diff(offsets))
        if not len(items):
            return
        if role == "ids":
            self.ids += np.bincount(items.to_numpy(), minlength=len(self.ids))
        elif role in ("int64", "float"):
            self.numbers.add(items.to_numpy())
        elif role == "text":
            data, ends = contents(items)
            continuations = np.flatnonzero(data & 0xC0 == 0x80)
            self._count("characters", np.diff(ends - np.searchsorted(continuations, ends)))
        elif role == "bytes":
            self._count("bytes", sizes(items))
        elif isinstance(self.field.feature, Image):
            for unit in ("width", "height"):
                self._count(unit, unpack(columns[f"{self.field.name}/{unit}"])[0].to_numpy())
        elif role == "image":
            images = list(filter(None, map(image_facts, to_bytes(items))))
            for unit in ("width", "height"):
                self._count(unit, [facts[unit] for facts in images])
        elif role == "audio":
            sounds = filter(None, map(audio_facts, to_bytes(items)))
            self._count("milliseconds", [round(facts["seconds"] * 1000) for facts in sounds])
        self._add_classes(items)

    def _count(self, unit: str, lengths: Array | list[int]) -> None:
        distinct, counts = np.unique(lengths, return_counts=True)
        self.lengths[unit].update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))

    def _add_classes(self, items: pa.Array) -> None:
        if self.classes is None:
            return
        is_open = self.field.role != "label"
        counts = items.value_counts()
        too_long = self.field.role == "text" and sizes(items).max() > _LONGEST_CLASS
        if not (is_open and (too_long or len(counts) > MOST_CLASSES)):
            self.classes.update(dict(zip(*(half.to_pylist() for half in counts.flatten()), strict=True)))
            if not is_open or len(self.classes) <= MOST_CLASSES:
                return
        self.classes = None

    def balance(self) -> dict[str, int] | None:
        """The count of each class. A label's classes are all there, in order, even those that no example has."""
        if self.classes is None:
            return None
        if isinstance(self.field.feature, Label):
            named = {name: self.classes[number] for number, name in enumerate(self.field.feature.names)}
            return named | ({"(no label)": self.classes[-1]} if self.classes[-1] else {})
        pairs = sorted(self.classes.items())
        return {v.decode(errors="backslashreplace") if isinstance(v, bytes) else str(v): n for v, n in pairs}


class _Numbers:
    def __init__(self) -> None:
        self.count = self.not_finite = 0
        self.total = 0.0
        self.ends: list[Any] = []

    def add(self, numbers: Array) -> None:
        finite = numbers[np.isfinite(numbers)]
        self.not_finite += len(numbers) - len(finite)
        if len(finite):
            self.count += len(finite)
            self.total += float(finite.sum(dtype=np.float64))
            self.ends = [min([finite.min(), *self.ends]), max([finite.max(), *self.ends])]

    def to_json(self) -> dict[str, Any]:
        least, most = map(as_json, self.ends or (None, None))
        mean = self.total / self.count if self.count else None
        return {"min": least, "mean": mean, "max": most, "not_finite": self.not_finite}


def spread(counts: Mapping[int, int]) -> dict[str, Any]:
    """Exact figures. A percentile is the least length that so many in a hundred do not exceed."""
    lengths = sorted(counts)
    reached = np.cumsum([counts[length] for length in lengths]) * 100
    total = sum(counts.values())
    percentiles = {f"p{p}": lengths[np.searchsorted(reached, p * total)] for p in PERCENTILES}
    mean = sum(length * count for length, count in counts.items()) / total
    return {"min": lengths[0], **percentiles, "max": lengths[-1], "mean": mean}
