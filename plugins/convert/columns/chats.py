"""Columns of conversations. They are carried as JSON text, since their messages need not have the same fields."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable

from shardwright.plugins.convert.rows.block import Cells
from shardwright.registry import DataError
from shardwright.registry.plugin_api import np, pa

TOOLS = "tools"  # The column beside a conversation that lists what the assistant may call.
ChatChecks = dict[str, Callable[[str], None]]  # By column.


def has_messages(name: str, fields: Iterable[str]) -> bool:
    """Return whether the fields of a column are those of a conversation's messages."""
    found = {field.removeprefix(name + "/") for field in fields}
    return found >= {"role", "content"} or found >= {"from", "value"}


def add_tools(chats: Cells, tools: Cells) -> Cells:
    """Put each row's tools into its conversation."""
    by_row = dict(zip(np.flatnonzero(tools.counts).tolist(), tools.items.to_pylist(), strict=True))
    texts = [
        json.dumps({"messages": text, "tools": by_row[row]}, ensure_ascii=False) if by_row.get(row) else text
        for row, text in zip(np.flatnonzero(chats.counts).tolist(), chats.items.to_pylist(), strict=True)
    ]
    return chats.with_items(pa.array(texts, pa.large_string())).with_errors(tools.errors)


def check_chats(cells: Cells, check: Callable[[str], None]) -> Cells:
    """Make an error of each conversation for which `check` raises a DataError."""
    errors = {}
    for row, text in zip(np.flatnonzero(cells.counts).tolist(), cells.items.to_pylist(), strict=True):
        try:
            check(text)
        except DataError as error:
            errors[row] = f"cannot be stored as a chat: {str(error).rstrip('.')}"
    return cells.with_errors(errors)
