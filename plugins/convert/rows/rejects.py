"""Bad rows: separate them from the good ones, then fail or list them in a file next to the shards."""

from __future__ import annotations

import dataclasses
import json
import logging
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from typing import Any

from shardwright.plugins.convert.rows.block import BadRow, RowBlock
from shardwright.registry import Context, DataError
from shardwright.registry.plugin_api import np

log = logging.getLogger("shardwright")
BAD_ROW = "bad row"  # The reason under which the manifest counts them.


def drop_bad_rows(rows: RowBlock) -> RowBlock:
    """Move every row that has an error from the block's columns to its rejects."""
    reasons = dict(rows.nesting.errors)
    for name, cells in rows.columns.items():
        if cells.errors:
            for row, error in zip(rows.rows_of(name)[list(cells.errors)].tolist(), cells.errors.values(), strict=True):
                reasons.setdefault(row, f"{name!r} {error}")
    if not reasons:
        return rows
    good = np.ones(rows.count, bool)
    good[list(reasons)] = False
    kept = np.flatnonzero(good)
    rejects = [BadRow(rows.locate(row), reason, rows.content(row)) for row, reason in reasons.items()]
    return dataclasses.replace(
        rows,
        columns={name: cells.filter_rows(good[rows.rows_of(name)]) for name, cells in rows.columns.items()},
        nesting=rows.nesting.filter_rows(good),
        count=len(kept),
        locate=lambda row: rows.locate(int(kept[row])),
        content=lambda row: rows.content(int(kept[row])),
        rejects=sorted([*rows.rejects, *rejects], key=lambda reject: reject.location),
    )


class RejectLog:
    """Raises on the first bad row or, with `skip`, collects bad rows. It pickles with its list."""

    def __init__(self, skip: bool, is_listed: bool = True) -> None:
        self.is_listed = is_listed  # False in a dry run, which writes no files.
        self.count, self._skip, self._first = 0, skip, ""
        self._buffer = tempfile.SpooledTemporaryFile(2**20)  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, self._buffer.close)

    def add(self, rejects: Iterable[BadRow]) -> None:
        """Record bad rows, or raise a DataError for the first one."""
        for where, reason, content in rejects:
            message = f"{where}: {reason}" + ("" if reason.endswith("?") else ".")
            if not self._skip:
                raise DataError(f"{message} To skip bad rows and list them in a file, pass --on-error skip.")
            self.count += 1
            self._first = self._first or message
            entry: dict[str, object] = {"file": where.file}
            if where.unit:
                entry[where.unit] = where.number
            entry["reason"] = reason
            if content is not None:
                entry["content"] = content
            self._buffer.write(json.dumps(entry, ensure_ascii=False).encode(errors="backslashreplace") + b"\n")

    def merge(self, later: RejectLog) -> None:
        """Add the bad rows of later files."""
        self.count, self._first = self.count + later.count, self._first or later._first
        later._buffer.seek(0)
        shutil.copyfileobj(later._buffer, self._buffer)

    def report(self, context: Context) -> None:
        """Add the list to the build, and warn of it."""
        if self.count:
            self._buffer.seek(0)
            location = context.add_file("rejects.jsonl", self._buffer)
            listed = f", listed in {location}" if self.is_listed else ""
            log.warning("Bad rows skipped: %s%s. The first: %s", f"{self.count:,}", listed, self._first)

    def __reduce__(self) -> tuple[Any, ...]:
        self._buffer.seek(0)
        return RejectLog, (self._skip, self.is_listed), (self.count, self._first, self._buffer.read())

    def __setstate__(self, state: tuple[int, str, bytes]) -> None:
        self.count, self._first, content = state
        self._buffer.write(content)
