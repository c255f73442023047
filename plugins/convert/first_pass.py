"""The first pass: find the bad rows, decide on the features, and divide the input into parts."""

from __future__ import annotations

import logging
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

from shardwright.plugins.convert.columns.infer import (
    ColumnProfile,
    infer_dtype,
    sort_label_names,
    warn_about_similar_labels,
)
from shardwright.plugins.convert.columns.media import MEDIA_TYPES, MediaColumns, MediaInfo
from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.inputs.files import InputFile
from shardwright.plugins.convert.rows.block import RowBlock, RowLocation, check_column_count
from shardwright.plugins.convert.rows.nesting import FieldPath, enclosing_sequence, structure_error
from shardwright.plugins.convert.rows.rejects import RejectLog, drop_bad_rows
from shardwright.registry import DataError, Feature, Label, Tensor, Text, UsageError
from shardwright.registry.plugin_api import join_truncated

log = logging.getLogger("shardwright")
PART_SIZE = 16 * 2**20  # The approximate number of input bytes in a part.


class ColumnType(NamedTuple):
    """The dtype and shape that a column is cast to."""

    dtype: str  # A Tensor's dtype, or one of MEDIA_TYPES.
    shape: Sequence[int | None]
    path: Sequence[str | None] = ()  # With the option `nested`, where the column lies in its row.


class Findings(NamedTuple):
    """The result of the first pass."""

    features: dict[str, Feature]
    parts: dict[str, list[dict[str, Any]]]
    counts: dict[str, int]  # The number of good rows in each split.
    paths: Mapping[str, FieldPath] = {}  # With the option `nested`, where each feature lies.
    columns: Mapping[str, ColumnType] = {}


class FirstPass:
    """Checks every row, profiles each column, and divides the input into parts for the workers."""

    def __init__(self, rules: ColumnRules, media: MediaColumns, rejects: RejectLog, pool: Executor) -> None:
        self._pool = pool  # Threads help because Arrow and Pillow release the GIL.
        self._rules, self._media, self._rejects = rules, media, rejects
        self._profiles: dict[str, ColumnProfile] = {}
        self._known: dict[str, None] = {}  # Every column's name, selected or not.
        self._media_infos: dict[str, set[MediaInfo]] = defaultdict(set)
        self._counts: Counter[str] = Counter()
        self._parts: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._files: list[str] = []
        self._paths: dict[str, FieldPath] = {}
        self._steps: Counter[FieldPath] = Counter()  # The number of steps of each sequence, in all rows.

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
        self._known |= dict.fromkeys(rows.columns)
        rows = self._rules.apply(rows)
        shapes = self._media.check(rows, self._pool.map)
        bad = {*rows.nesting.errors}
        bad.update(*(rows.rows_of(name)[list(cells.errors)] for name, cells in rows.columns.items() if cells.errors))
        for name, row_shapes in shapes.items():
            pairs = zip(rows.rows_of(name), row_shapes, strict=True)
            self._media_infos[name].update(shape for row, shape in pairs if shape and row not in bad)
        rows = drop_bad_rows(rows)
        self._rejects.add(rows.rejects)
        self._counts[split] += rows.count
        names = list(rows.columns) if rows.count else []
        self._add_columns(names)
        self._add_nesting(rows, names)
        map_columns = self._pool.map if rows.count > 1000 else map
        list(
            map_columns(
                lambda name: self._update_profile(name, rows, split), [name for name in names if name not in shapes]
            )
        )
        return rows

    def _add_columns(self, names: Iterable[str]) -> None:
        self._profiles |= {name: ColumnProfile(name) for name in names if name not in self._profiles}
        check_column_count(len(self._profiles), self._files[-1])

    def _add_nesting(self, rows: RowBlock, names: list[str]) -> None:
        self._steps.update({path: int(lengths.sum()) for path, lengths in rows.nesting.lengths.items()})
        for name in rows.nesting.paths.keys() & names:
            if not self._add_path(name, rows.nesting.paths[name], len(rows.columns[name].items)):
                raise DataError(f"{rows.locate(0)}, or soon after: {structure_error(name)}")

    def _add_path(self, name: str, new: FieldPath, items: int) -> bool:
        """Note where a column lies in some rows, and return whether that fits the earlier ones."""
        # Empty lists do not show how deep a column lies, so the deepest path is the true one.
        old = self._paths.get(name) or new
        self._paths[name] = deepest = max(old, new, key=len)
        filled = [(new, items), (old, self._profiles[name].filled)]
        return not any(count and enclosing_sequence(path) != enclosing_sequence(deepest) for path, count in filled)

    def merge(self, later: FirstPass, **fields: Any) -> None:
        """Add a separate pass over a later unit. Its parts stay its own, and get `fields`."""
        self._files += later._files
        self._known |= later._known
        self._counts.update(later._counts)
        self._steps.update(later._steps)
        self._rejects.merge(later._rejects)
        self._add_columns(later._profiles)
        for name, path in later._paths.items():
            if not self._add_path(name, path, later._profiles[name].filled):
                raise DataError(f"{later._files[0]}: {structure_error(name)}")
        for name, profile in later._profiles.items():
            self._profiles[name].merge(profile, RowLocation(later._files[0]))
        for name, infos in later._media_infos.items():
            self._media_infos[name] |= infos
        for split, parts in later._parts.items():
            self._parts[split] += [part | fields for part in parts]

    def __getstate__(self) -> dict[str, Any]:
        """Keep only what `merge` reads."""
        return {name: value for name, value in vars(self).items() if name not in ("_pool", "_rules", "_media")}

    def _update_profile(self, name: str, rows: RowBlock, split: str) -> None:
        locate = partial(rows.locate_entry, name)
        self._profiles[name].add(rows.columns[name], locate, is_inferred=self._rules.dtype(name) is None)
        if name in self._rules.labels:
            self._profiles[name].add_labels(rows.columns[name], split)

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
        self._media.check_options(self._media_infos)
        features, columns, errors = {}, {}, []
        for name, profile in self._profiles.items():
            is_empty = not profile.filled and name not in self._media_infos
            if is_empty and any(other.startswith(name + "/") for other in self._profiles):
                continue  # An object that is null in some rows.
            path = self._paths.get(name, ())
            if name in (rules.key, *rules.filter_keys) and None in path:
                role = "the holdout key" if name == rules.key else f"a filter's key. Name all of {path[0]!r}"
                raise UsageError(f"{name!r} is inside a list, so it cannot be {role}.")
            try:
                entries = self._steps[enclosing_sequence(path)] if None in path else total
                columns[name] = self._infer_type(profile, entries)._replace(path=path)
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
        features = {name: feature for name, feature in features.items() if rules.is_stored(name)}
        if gaps := [repr(name) for name, feature in features.items() if feature.default == []]:
            log.info(
                "Some numbers are missing in %s, so each value is a list of none or one. Batches pad those with 0: "
                "to tell them apart, read with lengths=True or padding={NAME: VALUE}.",
                join_truncated(gaps),
            )
        return Findings(features, parts, dict(self._counts), self._paths, columns)

    def _infer_type(self, profile: ColumnProfile, total: int) -> ColumnType:
        dtype = self._rules.dtype(profile.name) or infer_dtype(profile)
        if profile.name in self._rules.labels:
            return ColumnType(dtype, (None,) if profile.is_list else ())
        return ColumnType(dtype, () if dtype in MEDIA_TYPES else profile.infer_shape(total, dtype != "string"))

    def _make_feature(self, profile: ColumnProfile, column_type: ColumnType) -> Feature:
        if column_type.dtype in MEDIA_TYPES:
            return self._media.feature(profile.name, self._media_infos[profile.name])
        if profile.name in self._rules.labels:
            return self._make_label(profile, many=bool(column_type.shape))
        if column_type.dtype == "string" and not column_type.shape:
            return Text()
        dtype, shape = column_type.dtype, tuple(column_type.shape)
        has_missing_numbers = shape and not profile.is_list and dtype not in ("string", "bytes")
        return Tensor(dtype, shape, raw=dtype in ("float64", "uint64"), default=[] if has_missing_numbers else None)

    def _make_label(self, profile: ColumnProfile, many: bool) -> Label:
        names = self._rules.label_names.get(profile.name)
        if names is None:
            names = sort_label_names(profile.labels)
            warn_about_similar_labels(profile.name, names)
            in_train = profile.labels_by_split.get("train", profile.labels)
            if unseen := [name for name in names if name not in in_train]:
                log.warning(
                    "These labels of %r are not in train, but take class ids: %s. If one means that a row has no "
                    "label, pass it as in --unlabelled %s.",
                    profile.name,
                    join_truncated(map(repr, unseen)),
                    shlex.quote(unseen[0]),
                )
        return Label(names, many=many, default=-1 if self._rules.unlabelled else None)
