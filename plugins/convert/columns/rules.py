"""The user's options for selecting and typing columns."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from shardwright.plugins.convert.columns.cast import flag_errors, mark_missing, to_numbers, to_text
from shardwright.plugins.convert.columns.chats import TOOLS, ChatChecks, add_tools, check_chats, has_messages
from shardwright.plugins.convert.columns.infer import NO_LABEL
from shardwright.plugins.convert.columns.media import MEDIA_TYPES
from shardwright.plugins.convert.rows.block import Cells, RowBlock, find_blanks, to_mask
from shardwright.registry import UsageError
from shardwright.registry.plugin_api import did_you_mean, join_truncated, np, pa, pc

DTYPES = {
    "int": "int64",
    "float": "float32",
    "float64": "float64",
    "text": "string",
    "json": "string",
    **{name: name for name in MEDIA_TYPES},
}


@dataclass(frozen=True)
class ColumnRules:
    """The user's column options. Both passes apply them to every block, so the passes agree on which rows are bad."""

    selected: list[str]  # Empty means all columns.
    labels: list[str]
    tokenized: list[str]
    types: dict[str, str]
    missing: list[str]
    key: str | None  # The holdout key, which is read even if it is not selected.
    nested: bool = False
    unlabelled: list[str] = dataclasses.field(default_factory=list)
    label_names: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    skips_bad_rows: bool = False
    filter_keys: Sequence[str] = ()  # Like `key`, these are read even if they are not selected.
    chats: Sequence[str] = ()  # The tokenized columns that hold conversations.
    chat_checks: ChatChecks = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, type_name in self.types.items():
            if type_name not in DTYPES:
                raise UsageError(f"The type of {name!r} must be one of {', '.join(DTYPES)}, not {type_name!r}.")
            is_invalid_label = name in self.labels and type_name not in ("text", "int")
            if is_invalid_label or (name in self.tokenized and DTYPES[type_name] != "string"):
                raise UsageError(f"{name!r} is a label or is tokenized, so it cannot have the type {type_name}.")
        for name, names in self.label_names.items():
            if not names or not all(map(str.strip, names)) or len(set(names)) < len(names):
                raise UsageError(f"The label names of {name!r} must be distinct and non-empty.")
        if both := [name for name in self.labels if name in self.tokenized]:
            raise UsageError(f"{both[0]!r} cannot be both a label and tokenized.")

    def with_label(self, name: str | None) -> ColumnRules:
        """Add a label column that the format provides, unless the user excluded it or gave it a type."""
        if name is None or name in self.labels or name in self.types or not self.is_stored(name):
            return self
        return dataclasses.replace(self, labels=[*self.labels, name])

    def with_json(self, names: Iterable[str]) -> ColumnRules:
        """Store these columns as JSON text."""
        return dataclasses.replace(self, types=self.types | dict.fromkeys(names, "json"))

    def with_filter_keys(self, names: Sequence[str]) -> ColumnRules:
        """Also read these columns, for the build's filters."""
        return dataclasses.replace(self, filter_keys=names)

    def with_chat_checks(self, checks: ChatChecks) -> ColumnRules:
        """Make a bad row of each conversation that its check refuses. That is slow, so it is not the default."""
        return dataclasses.replace(self, chat_checks=checks)

    def allows_json(self, name: str) -> bool:
        """Return whether an irregular column may become JSON: no option refers to it, and its rows are not skipped."""
        is_named = any(_is_within(other, name) for other in [*self.labels, *self.tokenized, *self.types])
        return not self.skips_bad_rows and not is_named and not any(o.startswith(name + "/") for o in self._mentioned)

    def is_within_json(self, name: str) -> bool:
        """Return whether a field is stored as JSON, or is part of one that is."""
        return any(type_name == "json" and _is_within(name, other) for other, type_name in self.types.items())

    def is_media(self, name: str) -> bool:
        """Return whether a column holds files, such as images."""
        return self.dtype(name) in MEDIA_TYPES

    def is_stored(self, name: str) -> bool:
        """Return whether a column becomes a feature."""
        if self._is_tools(name) and name not in self.selected + self.tokenized:
            return False
        return (
            not self.selected
            or name in self.labels + self.tokenized
            or any(_is_within(name, other) for other in self.selected)
        )

    def is_read(self, name: str) -> bool:
        """Return whether a column is stored, is part of a chat, or is the key of the holdout or of a filter."""
        return self.is_stored(name) or name == self.key or name in self.filter_keys or self._is_tools(name)

    def _is_tools(self, name: str) -> bool:
        """Return whether this is the column, which need not exist, that goes into each conversation."""
        return name == TOOLS and bool(self.chats)

    def needs(self, field: str) -> bool:
        """Return whether a field, or any field nested in it, is read."""
        return self.is_read(field) or any(_is_within(name, field) for name in self._mentioned)

    def dtype(self, name: str) -> str | None:
        """Return the dtype that the options give a column, or None if it must be inferred."""
        return "string" if name in self.labels + self.tokenized else DTYPES.get(self.types.get(name, ""))

    @property
    def _mentioned(self) -> list[str]:
        return [*self.selected, *self.labels, *self.tokenized, *filter(None, [self.key]), *self.filter_keys]

    def check_names(self, known: Iterable[str], files: Sequence[str]) -> None:
        """Raise a UsageError if an option names a column that is not among `known`."""
        known, where = list(known), files[0] if len(files) == 1 else "The input"
        for name in [*self._mentioned, *(name for name in self.types if not self._is_tools(name))]:
            is_whole_feature = self.nested and name in self.filter_keys and "/" not in name and self.is_stored(name)
            may_be_object = is_whole_feature if name in self.filter_keys else name in self.selected
            if name not in known and not (may_be_object and any(_is_within(other, name) for other in known)):
                raise UsageError(
                    f"{where} has no column {name!r}.{did_you_mean(name, known)} It has {join_truncated(known, 30)}."
                )

    def apply(self, rows: RowBlock) -> RowBlock:
        """Select the columns to read and cast them to the requested types. Values that do not fit become errors."""
        columns = {name: self._cast(name, cells) for name, cells in rows.columns.items() if self.is_read(name)}
        for name in self.labels + self.tokenized + [name for name in self.types if self.is_media(name)]:
            if name in columns:
                columns[name] = self._require_values(name, columns[name])
            elif self.is_read(name):
                columns[name] = self._explain_absence(name, rows)
        for name in self.chats if TOOLS in columns else ():
            columns[name] = add_tools(columns[name], columns[TOOLS])
        columns |= {name: check_chats(columns[name], check) for name, check in self.chat_checks.items()}
        return dataclasses.replace(rows, columns=columns)

    def _explain_absence(self, name: str, rows: RowBlock) -> Cells:
        """Return the cells of a required column that a block lacks."""
        cells, fields = rows.get(name), [other for other in rows.columns if other.startswith(name + "/")]
        reason = f"is missing.{did_you_mean(name, rows.columns)}".rstrip(".")
        if name in self.tokenized and has_messages(name, fields):
            raise UsageError(
                f"{name!r} holds conversations. Pass --chat {name} --vocab MODEL in place of --tokenize, or "
                f"--type {name}=json to tokenize their JSON text."
            )
        if fields:
            reason = f"holds objects, not single values. Name one of its fields: {join_truncated(fields)}"
            if name in self.tokenized:
                reason += f" (with --nested, if they are in a list). --type {name}=json tokenizes its JSON text"
            if not self.skips_bad_rows:
                raise UsageError(f"{name!r} {reason}.")
        elif name in self.labels and "" in self.unlabelled:
            return self._check_labels(name, cells)
        return cells.with_errors(dict.fromkeys(range(len(cells.counts)), reason))

    def _cast(self, name: str, cells: Cells) -> Cells:
        type_name = self.types.get(name)
        if type_name not in ("text", "json") and name not in self.tokenized:
            cells = mark_missing(cells, self.missing)
        if type_name in ("int", "float", "float64"):
            cells = to_numbers(cells, DTYPES[type_name])
        return to_text(cells) if self.dtype(name) == "string" else cells

    def _require_values(self, name: str, cells: Cells) -> Cells:
        if name in self.tokenized and cells.shapes is not None:
            hint = " If it is a field of a list of objects, pass --nested." if "/" in name and not self.nested else ""
            raise UsageError(f"{name!r} contains lists, but only a single string can be tokenized.{hint}")
        if name not in self.tokenized and cells.is_text:
            cells = cells.drop_items(find_blanks(cells.items))
        if name in self.labels:
            cells = self._check_labels(name, cells)
        missing = np.flatnonzero(cells.counts == 0).tolist() if cells.shapes is None else []
        return cells.with_errors(dict.fromkeys(missing, "has no value"))

    def _check_labels(self, name: str, cells: Cells) -> Cells:
        """Replace the values that mean no label by NO_LABEL, and flag those outside the given names."""
        if self.unlabelled:
            is_unlabelled = pc.is_in(pc.utf8_trim_whitespace(cells.items), pa.array(self.unlabelled, cells.items.type))
            cells = cells.with_items(pc.if_else(is_unlabelled, pa.scalar(NO_LABEL, cells.items.type), cells.items))
        if "" in self.unlabelled and cells.shapes is None:
            positions = pa.array(np.cumsum(cells.counts) - 1, mask=cells.counts == 0)
            cells = Cells.from_values(cells.items.take(positions).fill_null(NO_LABEL), errors=cells.errors)
        if name in self.label_names:
            is_known = pc.is_in(cells.items, pa.array([*self.label_names[name], NO_LABEL], cells.items.type))
            cells = flag_errors(cells, ~to_mask(is_known), f"not one of {join_truncated(self.label_names[name])}")
        return cells


def _is_within(name: str, field: str) -> bool:
    return name == field or name.startswith(field + "/")
