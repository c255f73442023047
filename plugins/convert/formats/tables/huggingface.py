"""Parquet files whose metadata describes their features, as Hugging Face datasets and `export` write them."""

from __future__ import annotations

import dataclasses
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from shardwright.plugins.convert.columns.cast import flag_errors
from shardwright.plugins.convert.columns.media import MEDIA_TYPES, MediaColumns
from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.first_pass import Findings
from shardwright.plugins.convert.formats.tables.arrow import walk_fields
from shardwright.plugins.convert.formats.tables.parquet import Parquet, wrap_errors
from shardwright.plugins.convert.inputs.files import Fetched, InputFile, as_list, select_format
from shardwright.plugins.convert.inputs.splits_and_labels import assign_splits
from shardwright.plugins.convert.rows.block import RowBlock
from shardwright.registry import Audio, DataError, Feature, Image, Label, Mask, UsageError
from shardwright.registry.plugin_api import np, pa

log = logging.getLogger("shardwright")
_SHARD = re.compile(r"(?a)(\w+)-\d+-of-(\d+)\b.*")
_DESCRIPTIONS = ("croissant.json", "export.json", "dataset_infos.json")


@dataclasses.dataclass(frozen=True)
class _Schema:
    """What a file says of its columns, by their names, such as steps/action."""

    dtypes: dict[str, str] = dataclasses.field(default_factory=dict)  # Of numbers, or one of MEDIA_TYPES.
    labels: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    media: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)  # The settings of exported features.


@dataclasses.dataclass(frozen=True)
class _SchemaRules(ColumnRules):
    """Column rules under which the schema types the columns that no option does."""

    declared: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def dtype(self, name: str) -> str | None:
        """Return the dtype that the options give a column, or else the declared one."""
        return super().dtype(name) or self.declared.get(name)


class HuggingFaceParquet(Parquet):
    """Rows of Parquet files, with the splits, label names, media and nesting that Hugging Face datasets would load."""

    format = "huggingface"
    _schema = _Schema()

    nested: bool = True

    def arrange(self, inputs: list[InputFile], fetched: Fetched) -> tuple[list[InputFile], list[InputFile]]:
        """Take each file's split from its name, and read the schema, which all files must share."""
        inputs = [file for file in inputs if not _is_description(file)] or inputs
        files, ignored = select_format(inputs, "parquet")
        self._schema = _read_schema(files[0], fetched)
        for file in files[1:]:
            if _read_schema(file, fetched) != self._schema:
                raise DataError(f"{file.origin} has other features than {files[0].origin}. Convert them separately.")
        _check_shards(files)
        named = ((file, _SHARD.fullmatch(file.basename)) for file in files)
        return assign_splits([f._replace(split=f.split or (name[1] if name else "")) for f, name in named]), ignored

    def rules(self, inputs: list[InputFile]) -> ColumnRules:
        """Type the columns as the schema does."""
        rules = super().rules(inputs)
        given = {field.name: getattr(rules, field.name) for field in dataclasses.fields(rules)}
        labels = [name for name in rules.labels if name not in self._labels]
        selected = [*rules.selected, *rules.labels] if rules.selected else []
        given |= {"labels": labels, "selected": selected, "nested": self.nested}
        return _SchemaRules(**given, declared=self._schema.dtypes)

    def read(self, unit: list[InputFile], start: Any, fetched: Fetched, rules: ColumnRules) -> Iterator[RowBlock]:
        """Yield the blocks. A row whose class id has no name is bad."""
        for rows in super().read(unit, start, fetched, rules):
            for name, names in self._labels.items():
                if (cells := rows.columns.get(name)) and len(cells.items):
                    ids = cells.items.to_numpy()
                    reason = f"not the id of one of its {len(names):,} classes"
                    rows.columns[name] = flag_errors(cells, (ids < -1) | (ids >= len(names)), reason)
            yield rows

    @property
    def _labels(self) -> dict[str, list[str]]:
        """The schema's labels, but for those that an option stores in another way."""
        others = {*self.label_names, *self.types, *as_list(self.tokenize)}
        return {name: names for name, names in self._schema.labels.items() if name not in others}

    def _prepare(self, name: str, values: pa.Array, file: InputFile) -> pa.Array:
        """Replace each struct of `bytes` and `path` by its bytes, and each missing label by -1."""
        kind, is_null = values.type, values.is_null()
        if self.types.get(name) == "json":
            return values
        if pa.types.is_struct(kind) and self._schema.dtypes.get(name) in MEDIA_TYPES:
            parts = dict(zip((field.name for field in kind), values.flatten(), strict=True))
            if len(parts["path"].filter(parts["bytes"].is_null()).drop_null()):
                raise DataError(
                    f"{file.origin} has only the paths of the files in {name!r}. To read those, pass "
                    f"--format parquet --type {name}/path={self._schema.dtypes[name]}."
                )
            return parts["bytes"]
        if pa.types.is_struct(kind):
            fields = zip(kind, values.flatten(), strict=True)
            parts = {field.name: self._prepare(f"{name}/{field.name}", part, file) for field, part in fields}
            return pa.StructArray.from_arrays(list(parts.values()), list(parts), mask=is_null)
        if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
            offsets = np.append(0, np.cumsum(values.value_lengths().fill_null(0).to_numpy(), dtype=np.int64))
            return pa.LargeListArray.from_arrays(offsets, self._prepare(name, values.flatten(), file), mask=is_null)
        return values.fill_null(-1) if name in self._labels else values

    def _media(self, rules: ColumnRules) -> MediaColumns:
        """Keep an export's own features, unless an option changes the media."""
        changed = {"image": self.resize, "mask": self.resize or self.classes, "audio": self.sample_rate}
        declared = {
            name: _make_media_feature(name, entry)
            for name, entry in self._schema.media.items()
            if name not in self.types and not changed.get(entry["kind"])
        }
        return dataclasses.replace(super()._media(rules), declared=declared)

    def _run_first_pass(self, *arguments: Any, **options: Any) -> Findings:
        """Labels are read as the ids that they are, and get their names here."""
        found = super()._run_first_pass(*arguments, **options)
        for name in self._labels.keys() & found.features.keys():
            many = bool(found.features[name].shape_when_read)
            found.features[name] = Label(self._labels[name], many=many, default=-1)
        return found


def _is_description(file: InputFile) -> bool:
    return not file.is_explicit and (file.name in _DESCRIPTIONS or file.name.startswith("vocab/"))


def _check_shards(files: list[InputFile]) -> None:
    """Refuse to mix the subsets of a repository, and warn if a split lacks some of its shards."""
    found = [(file, name) for file in files if (name := _SHARD.fullmatch(file.basename)) and not file.is_explicit]
    sets = Counter((file.source, name[1], "/".join(file.folders), int(name[2])) for file, name in found)
    first: dict[tuple[str, str], str] = {}
    for (source, split, folder, total), count in sets.items():
        shards = f"{folder}/{split}-*-of-{total:05d}"
        if (other := first.setdefault((source, split), shards)) != shards:
            raise UsageError(f"{other} and {shards} are two sets of shards for {split}. Pass one, or each as a path.")
        if count < total:
            log.warning("Only %s of the %s files %s are there.", count, total, shards)


def _read_schema(file: InputFile, fetched: Fetched) -> _Schema:
    from pyarrow import parquet

    with file.open(fetched) as stream, wrap_errors(file.origin):
        arrow = parquet.ParquetFile(stream).schema_arrow
    metadata, schema = arrow.metadata or {}, _Schema()
    for name, field, _ in (inner for top in arrow for inner in walk_fields(top, top.name)):
        if pa.types.is_integer(field.type) or pa.types.is_floating(field.type):
            schema.dtypes[name] = pa.array([], field.type).to_numpy().dtype.name
    try:
        for name, feature in _walk_features(json.loads(metadata[b"huggingface"])["info"]["features"]):
            if feature["_type"] == "ClassLabel":
                schema.labels[name] = list(feature["names"])
            elif feature["_type"].lower() in MEDIA_TYPES:
                schema.dtypes[name] = feature["_type"].lower()
        for name, entry in json.loads(metadata.get(b"shardwright", "{}")).get("media", {}).items():
            if schema.dtypes.get(name) in MEDIA_TYPES and entry["kind"] in MEDIA_TYPES:
                schema.dtypes[name], schema.media[name] = entry["kind"], entry
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise DataError(
            f"{file.origin} does not describe its features as Hugging Face datasets does. Pass --format parquet."
        ) from None
    return schema


def _walk_features(feature: Any, name: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the innermost features, with the names of their columns."""
    if isinstance(feature, list):
        yield from _walk_features(feature[0], name)
    elif not isinstance(feature.get("_type"), str):
        for key, inner in feature.items():
            yield from _walk_features(inner, f"{name}/{key}" if name else key)
    elif "feature" in feature:
        yield from _walk_features(feature["feature"], name)
    else:
        yield name, feature


def _make_media_feature(name: str, entry: dict[str, Any]) -> Feature:
    from shardwright.plugins.video import Video

    classes: dict[str, type[Feature]] = {"image": Image, "mask": Mask, "audio": Audio, "video": Video}
    try:
        return classes[entry["kind"]].from_settings(entry["settings"])
    except (TypeError, KeyError, UsageError) as error:
        raise DataError(
            f"The settings of {name!r} cannot be used ({error}). --type {name}={entry['kind']} infers them."
        ) from None
