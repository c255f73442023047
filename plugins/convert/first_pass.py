"""The first pass: find the bad rows, decide on the features, and divide the input into parts."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

from shardwright.plugins.convert.columns.images import ImageShape, Resize, check_images, infer_image_feature
from shardwright.plugins.convert.columns.infer import ColumnProfile, infer_dtype, sort_label_names
from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.inputs.files import InputFile
from shardwright.plugins.convert.rows.block import RowBlock
from shardwright.plugins.convert.rows.rejects import RejectLog, drop_bad_rows
from shardwright.registry import DataError, Feature, Label, Tensor, Text, UsageError
from shardwright.registry.plugin_api import join_truncated

log = logging.getLogger("shardwright")
PART_SIZE = 16 * 2**20  # The approximate number of input bytes in a part.
_MAX_COLUMNS = 20_000


class ColumnType(NamedTuple):
    """The dtype and shape that a column is cast to."""

    dtype: str  # A Tensor's dtype, or "image".
    shape: Sequence[int | None]


class Findings(NamedTuple):
    """The result of the first pass."""

    features: dict[str, Feature]
    parts: dict[str, list[dict[str, Any]]]
    counts: dict[str, int]  # The number of good rows in each split.


class FirstPass:
    """Checks every row, profiles each column, and divides the input into parts for the workers."""

    def __init__(self, rules: ColumnRules, resize: Resize | None, rejects: RejectLog, pool: Executor) -> None:
        self._pool = pool  # Threads help because Arrow and Pillow release the GIL.
        self._rules, self._resize, self._rejects = rules, resize, rejects
        self._profiles: dict[str, ColumnProfile] = {}
        self._known: dict[str, None] = {}  # Every column's name, selected or not.
        self._images: dict[str, set[ImageShape]] = defaultdict(set)
        self._counts: Counter[str] = Counter()
        self._parts: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._files: list[str] = []

    def add(self, unit: Sequence[InputFile], blocks: Iterable[RowBlock], growth: float) -> None:
        """Add the rows of one unit of files.

        A file that cannot seek must be decoded from its start for every part, so each of its parts is at least `growth`
        times as large as what has been read so far.
        """
        split, start, bytes_read = unit[0].split, None, 0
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
            bytes_read += rows.size
            if rows.end is not None and parts[-1]["size"] >= max(PART_SIZE, growth * bytes_read):
                span["stop"] = start = rows.end
                span = None
        if self._counts[split] + self._rejects.count == before:
            log.warning("%s has no rows.", unit[0].origin)

    def _add_rows(self, rows: RowBlock, split: str) -> RowBlock:
        for note in rows.notes:
            log.info("%s", note)
        for warning in rows.warnings:
            log.warning("%s", warning)
        self._known |= dict.fromkeys(rows.columns)
        rows, shapes = self._rules.apply(rows), {}
        for name, cells in rows.columns.items():
            if self._rules.dtype(name) == "image":
                rows.columns[name], shapes[name] = check_images(cells, rows.load, self._resize, self._pool.map)
        bad = {row for cells in rows.columns.values() for row in cells.errors}
        for name, row_shapes in shapes.items():
            self._images[name].update(shape for row, shape in enumerate(row_shapes) if shape and row not in bad)
        rows = drop_bad_rows(rows)
        self._rejects.add(rows.rejects)
        self._counts[split] += rows.count
        names = list(rows.columns) if rows.count else []
        self._profiles |= {name: ColumnProfile(name) for name in names if name not in self._profiles}
        if len(self._profiles) > _MAX_COLUMNS:
            raise DataError(
                f"{self._files[-1]} has more than {_MAX_COLUMNS:,} columns. Select some with --columns; "
                "if an object's keys are data, store it as JSON with --type COLUMN=json."
            )
        map_columns = self._pool.map if rows.count > 1000 else map
        list(map_columns(lambda name: self._update_profile(name, rows), [name for name in names if name not in shapes]))
        return rows

    def _update_profile(self, name: str, rows: RowBlock) -> None:
        self._profiles[name].add(rows.columns[name], rows.locate, is_inferred=self._rules.dtype(name) is None)
        if name in self._rules.labels:
            self._profiles[name].add_labels(rows.columns[name])

    def finish(self) -> Findings:
        """Infer the features. All ambiguous columns are reported in one error."""
        rules, total = self._rules, self._counts.total()
        if self._known:
            rules.check_names(self._known, self._files)
        if not total or not self._profiles:
            message = f"There are no rows with values in {join_truncated(self._files, 3)}"
            if self._rejects.count:
                message += f", only {self._rejects.count:,} bad ones; omit --on-error skip to see the first"
            raise DataError(f"{message}.")
        if self._resize and not self._images:
            raise UsageError("--resize needs images. Mark their column with --type COLUMN=image.")
        features, columns, errors = {}, {}, []
        for name, profile in self._profiles.items():
            is_empty = not profile.filled and name not in self._images
            if is_empty and any(other.startswith(name + "/") for other in self._profiles):
                continue  # An object that is null in some rows.
            try:
                columns[name] = self._infer_type(profile, total)
            except DataError as error:
                errors.append(str(error))
            else:
                features[name] = self._make_feature(profile, columns[name])
        if len(errors) > 10:
            errors[10:] = [f"And {len(errors) - 10} more columns."]
        if errors:
            raise DataError("\n".join(errors))
        parts = {
            split: [part | {"columns": columns} for part in split_parts] for split, split_parts in self._parts.items()
        }
        return Findings(
            {name: feature for name, feature in features.items() if rules.is_stored(name)}, parts, dict(self._counts)
        )

    def _infer_type(self, profile: ColumnProfile, total: int) -> ColumnType:
        dtype = self._rules.dtype(profile.name) or infer_dtype(profile)
        if profile.name in self._rules.labels:
            return ColumnType(dtype, (None,) if profile.is_list else ())
        return ColumnType(dtype, () if dtype == "image" else profile.infer_shape(total, dtype != "string"))

    def _make_feature(self, profile: ColumnProfile, column_type: ColumnType) -> Feature:
        if column_type.dtype == "image":
            return infer_image_feature(self._images[profile.name])
        if profile.name in self._rules.labels:
            return Label(sort_label_names(profile), many=bool(column_type.shape))
        if column_type.dtype == "string" and not column_type.shape:
            return Text()
        return Tensor(column_type.dtype, tuple(column_type.shape), raw=column_type.dtype == "float64")
