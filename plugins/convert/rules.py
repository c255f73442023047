"""What the user said about columns, applied to rows. Both passes over the data go through here, and so agree."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from shardwright.plugins.convert.casting import to_numbers, to_text, without_words
from shardwright.plugins.convert.cells import Cells, are_blank
from shardwright.plugins.convert.rows import Reject, Rows
from shardwright.registry import UsageError
from shardwright.registry._util.lazy import np
from shardwright.registry.errors import did_you_mean, join_truncated

DTYPES = {
    "int": "int64",
    "float": "float32",
    "float64": "float64",
    "text": "string",
    "json": "string",
    "image": "image",
}


@dataclass(frozen=True)
class Rules:
    picked: list[str]  # With none, all columns are.
    labels: list[str]
    tokenized: list[str]
    types: dict[str, str]
    missing: list[str]
    key: str | None  # A column that is read for the holdout, though it may not be picked.

    def __post_init__(self) -> None:
        for name, kind in self.types.items():
            if kind not in DTYPES:
                raise UsageError(f"The type of {name!r} is one of {', '.join(DTYPES)}; not {kind!r}.")
            is_odd_label = name in self.labels and kind not in ("text", "int")
            if is_odd_label or (name in self.tokenized and DTYPES[kind] != "string"):
                raise UsageError(f"{name!r} is a label or is tokenized, so it cannot have the type {kind}.")
        if both := [name for name in self.labels if name in self.tokenized]:
            raise UsageError(f"{both[0]!r} cannot be both a label and tokenized.")

    def with_label(self, name: str | None) -> Rules:
        """With a label that the format itself gives, unless the user left it out or gave it a type."""
        if name is None or name in self.labels or name in self.types or not self.is_stored(name):
            return self
        return dataclasses.replace(self, labels=[*self.labels, name])

    def is_stored(self, name: str) -> bool:
        return not self.picked or name in self.labels + self.tokenized or any(_within(name, one) for one in self.picked)

    def is_read(self, name: str) -> bool:
        return self.is_stored(name) or name == self.key

    def needs(self, field: str) -> bool:
        """Whether a field, or one that is nested in it, is read."""
        return self.is_read(field) or any(_within(name, field) for name in self._named)

    def dtype(self, name: str) -> str | None:
        """None where it is left to be guessed."""
        return "string" if name in self.labels + self.tokenized else DTYPES.get(self.types.get(name, ""))

    @property
    def _named(self) -> list[str]:
        return [*self.picked, *self.labels, *self.tokenized, *filter(None, [self.key])]

    def check_names(self, known: Iterable[str], files: Sequence[str]) -> None:
        known, where = list(known), files[0] if len(files) == 1 else "The input"
        for name in [*self._named, *self.types]:
            if name not in known and not (name in self.picked and any(_within(one, name) for one in known)):
                raise UsageError(
                    f"{where} has no column {name!r}.{did_you_mean(name, known)} It has {join_truncated(known, 30)}."
                )

    def apply(self, rows: Rows) -> Rows:
        """The columns that are read, in the types that were asked for. Values that do not fit are marked as faults."""
        columns = {name: self._typed(name, cells) for name, cells in rows.columns.items() if self.is_read(name)}
        for name in self.labels + self.tokenized + [name for name in self.types if self.dtype(name) == "image"]:
            if name in columns:
                columns[name] = self._required(name, columns[name])
            elif self.is_read(name):
                reason = f"is missing.{did_you_mean(name, rows.columns)}".rstrip(".")
                columns[name] = Cells.absent(rows.count).faulting(dict.fromkeys(range(rows.count), reason))
        return dataclasses.replace(rows, columns=columns)

    def _typed(self, name: str, cells: Cells) -> Cells:
        kind = self.types.get(name)
        if kind not in ("text", "json") and name not in self.tokenized:
            cells = without_words(cells, self.missing)
        if kind in ("int", "float", "float64"):
            cells = to_numbers(cells, DTYPES[kind])
        return to_text(cells) if self.dtype(name) == "string" else cells

    def _required(self, name: str, cells: Cells) -> Cells:
        if name in self.tokenized and cells.shapes is not None:
            raise UsageError(f"{name!r} holds lists, and only a single text can be tokenized.")
        if name not in self.tokenized and cells.is_text:
            cells = cells.without(are_blank(cells.items))
        missing = np.flatnonzero(cells.counts == 0).tolist() if cells.shapes is None else []
        return cells.faulting(dict.fromkeys(missing, "has no value"))


def without_faults(rows: Rows) -> Rows:
    """With each row that has a fault among the rejects."""
    reasons: dict[int, str] = {}
    for name, cells in rows.columns.items():
        for row, why in cells.faults.items():
            reasons.setdefault(row, f"{name!r} {why}")
    if not reasons:
        return rows
    good = np.ones(rows.count, bool)
    good[list(reasons)] = False
    kept = np.flatnonzero(good)
    rejects = [Reject(rows.place(row), reason, rows.content(row)) for row, reason in reasons.items()]
    return dataclasses.replace(
        rows,
        columns={name: cells.only(good) for name, cells in rows.columns.items()},
        count=len(kept),
        place=lambda row: rows.place(int(kept[row])),
        content=lambda row: rows.content(int(kept[row])),
        rejects=sorted([*rows.rejects, *rejects], key=lambda reject: reject.place),
    )


def _within(name: str, field: str) -> bool:
    return name == field or name.startswith(field + "/")
