"""The first pass over all rows: it finds the bad ones, decides each column's type, and cuts the input into parts."""

from __future__ import annotations

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

from shardwright.plugins.convert import pictures
from shardwright.plugins.convert.guess import guess_dtype
from shardwright.plugins.convert.inputs import Input
from shardwright.plugins.convert.rejects import Rejects
from shardwright.plugins.convert.rows import Rows
from shardwright.plugins.convert.rules import Rules, without_faults
from shardwright.plugins.convert.tally import Tally
from shardwright.registry import DataError, Feature, Label, Tensor, Text, UsageError
from shardwright.registry._util.units import MB
from shardwright.registry.errors import join_truncated

log = logging.getLogger("shardwright")
PART_SIZE = 16 * MB
_MOST_COLUMNS = 20_000


class Stored(NamedTuple):
    """How a column's cells become values."""

    dtype: str  # A Tensor's, or "image".
    shape: Sequence[int | None]


class Findings(NamedTuple):
    features: dict[str, Feature]
    parts: dict[str, list[dict[str, Any]]]
    counts: dict[str, int]  # The good rows of each split.


class Survey:
    def __init__(self, rules: Rules, resize: pictures.Resize | None, rejects: Rejects, pool: Executor) -> None:
        self._pool = pool  # Arrow and Pillow work without the interpreter's lock.
        self._rules, self._resize, self._rejects = rules, resize, rejects
        self._tallies: dict[str, Tally] = {}
        self._known: dict[str, None] = {}  # Every column's name, picked or not.
        self._images: dict[str, set[pictures.Shape]] = defaultdict(set)
        self._counts: Counter[str] = Counter()
        self._parts: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._files: list[str] = []

    def add(self, unit: Sequence[Input], blocks: Iterable[Rows], growth: float) -> None:
        """Take in a unit's rows. A part is at least `growth` times what precedes it, where that must be read again."""
        split, start, done = unit[0].split, None, 0
        span: dict[str, Any] | None = None
        self._files.append(unit[0].origin)
        before = self._counts[split] + self._rejects.count
        for rows in blocks:
            parts = self._parts[split]
            if span is None:
                if not parts or parts[-1]["size"] >= PART_SIZE:
                    parts.append({"spans": [], "size": 0, "has_rejects": False})
                span = {"unit": unit, "start": start, "stop": None, "rows": 0}
                parts[-1]["spans"].append(span)
            rows = self._add_rows(rows, split)
            span["rows"] += rows.count
            parts[-1]["size"] += rows.size
            parts[-1]["has_rejects"] |= bool(rows.rejects)
            done += rows.size
            if rows.end is not None and parts[-1]["size"] >= max(PART_SIZE, growth * done):
                span["stop"] = start = rows.end
                span = None
        if self._counts[split] + self._rejects.count == before:
            log.warning("%s has no rows.", unit[0].origin)

    def _add_rows(self, rows: Rows, split: str) -> Rows:
        for note in rows.notes:
            log.info("%s", note)
        for warning in rows.warnings:
            log.warning("%s", warning)
        self._known |= dict.fromkeys(rows.columns)
        rows, shapes = self._rules.apply(rows), {}
        for name, cells in rows.columns.items():
            if self._rules.dtype(name) == "image":
                rows.columns[name], shapes[name] = pictures.inspect(cells, rows.load, self._resize, self._pool.map)
        bad = {row for cells in rows.columns.values() for row in cells.faults}
        for name, each in shapes.items():
            self._images[name].update(shape for row, shape in enumerate(each) if shape and row not in bad)
        rows = without_faults(rows)
        self._rejects.add(rows.rejects)
        self._counts[split] += rows.count
        names = list(rows.columns) if rows.count else []
        self._tallies |= {name: Tally(name) for name in names if name not in self._tallies}
        if len(self._tallies) > _MOST_COLUMNS:
            raise DataError(
                f"{self._files[-1]} has more than {_MOST_COLUMNS:,} columns. Pick some with --columns; "
                "if an object's keys are data, keep it whole with --type COLUMN=json."
            )
        for_each = self._pool.map if rows.count > 1000 else map
        list(for_each(lambda name: self._tally(name, rows), [name for name in names if name not in shapes]))
        return rows

    def _tally(self, name: str, rows: Rows) -> None:
        self._tallies[name].add(rows.columns[name], rows.place, is_guessed=self._rules.dtype(name) is None)
        if name in self._rules.labels:
            self._tallies[name].add_labels(rows.columns[name])

    def findings(self) -> Findings:
        rules, total = self._rules, self._counts.total()
        if self._known:
            rules.check_names(self._known, self._files)
        if not total or not self._tallies:
            message = f"There are no rows with values in {join_truncated(self._files, 3)}"
            if self._rejects.count:
                message += f" but {self._rejects.count:,} bad ones; without --on-error skip, the first is shown"
            raise DataError(f"{message}.")
        if self._resize and not self._images:
            raise UsageError("--resize needs images. Name their column with --type COLUMN=image.")
        features, columns, problems = {}, {}, []
        for name, tally in self._tallies.items():
            is_empty = not tally.filled and name not in self._images
            if is_empty and any(other.startswith(name + "/") for other in self._tallies):
                continue  # An object that is null in some rows.
            try:
                columns[name] = self._stored(tally, total)
            except DataError as error:
                problems.append(str(error))
            else:
                features[name] = self._feature(tally, columns[name])
        if len(problems) > 10:
            problems[10:] = [f"And {len(problems) - 10} more columns."]
        if problems:
            raise DataError("\n".join(problems))
        parts = {split: [part | {"columns": columns} for part in each] for split, each in self._parts.items()}
        return Findings({name: f for name, f in features.items() if rules.is_stored(name)}, parts, dict(self._counts))

    def _stored(self, tally: Tally, total: int) -> Stored:
        dtype = self._rules.dtype(tally.name) or guess_dtype(tally)
        if tally.name in self._rules.labels:
            return Stored(dtype, (None,) if tally.is_list else ())
        return Stored(dtype, () if dtype == "image" else tally.stored_shape(total, dtype != "string"))

    def _feature(self, tally: Tally, stored: Stored) -> Feature:
        if stored.dtype == "image":
            return pictures.image_feature(self._images[tally.name])
        if tally.name in self._rules.labels:
            return Label(_label_names(tally), many=bool(stored.shape))
        if stored.dtype == "string" and not stored.shape:
            return Text()
        return Tensor(stored.dtype, tuple(stored.shape), raw=stored.dtype == "float64")


def _label_names(tally: Tally) -> list[str]:
    """Sorted, as numbers where all are, so that the labels 0 to 10 keep their values."""
    names = sorted(tally.labels)
    if all(re.fullmatch(r"(?a)\s*[+-]?\d{1,18}(\.\d*)?\s*", name) for name in names):
        names.sort(key=float)
        spellings: list[object] = [float(name) if "." in name else int(name) for name in names]
    else:
        spellings = [name.strip().casefold() for name in names]
    uses = Counter(spellings)
    if alike := [repr(name) for name, spelling in zip(names, spellings, strict=True) if uses[spelling] > 1]:
        log.warning(
            "These labels of %r are spelt nearly alike, and are different classes: %s.",
            tally.name,
            join_truncated(alike),
        )
    return names
