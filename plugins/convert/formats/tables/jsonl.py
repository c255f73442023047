"""JSON objects: one per line, in one array, or pretty-printed one after another."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from shardwright.plugins.convert.columns.rules import ColumnRules
from shardwright.plugins.convert.formats.tables.flat_json import parse_flat_lines
from shardwright.plugins.convert.formats.tables.nested import BlockBuilder, find_columns, flatten_columns, to_columns
from shardwright.plugins.convert.formats.tables.text_table import (
    TextTable,
    explain_decode_error,
    format_row,
    is_utf8,
    read_blocks,
    split_lines,
)
from shardwright.plugins.convert.inputs.files import Fetched, InputFile
from shardwright.plugins.convert.rows.block import BadRow, Cells, RowBlock, RowLocation, check_column_count
from shardwright.registry import DataError
from shardwright.registry.plugin_api import short_repr

_SPACE = re.compile(r"[ \t\r\n]*")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_MAX_DEPTH = 50
_MAX_CELLS = 2**22  # Rows times columns in a block. Only rows with mostly different keys come near it.


class JsonLines(TextTable):
    """JSON objects: one per line, in an array, or concatenated."""

    format = "jsonl"
    _can_nest = True

    nested: bool = False

    def read(self, unit: list[InputFile], start: Any, fetched: Fetched, rules: ColumnRules) -> Iterator[RowBlock]:
        """Detect how the file lays out its objects, and yield them in blocks."""
        (file,) = unit
        with self.open(file, fetched) as stream:
            offset, head = stream.tell(), stream.read(64 * 2**10)
            parser = _JsonParser(file.origin, rules, self.encoding)
            parse, first = parser.parse_lines, [offset, 1]
            if opening := re.match(rb"\s*\[", head):
                parse, first = parser.parse_array, [offset + opening.end(), 1 + opening[0].count(b"\n")]
            elif re.match(rb"\s*\{[ \t]*[\r\n]", head):
                parse = parser.parse_sequence
            for rows in read_blocks(stream, file.origin, start or first, parse):
                if rows.is_last and rows.count == 1 and rows.size == rows.end[0] - first[0] and _has_lists(rows):
                    rows.warnings = [f"{file.origin} is a single object, so it becomes a single example."]
                yield rows


def _has_lists(rows: RowBlock) -> bool:
    return bool(rows.nesting.lengths) or any(cells.shapes is not None for cells in rows.columns.values())


class _JsonParser:
    """A BlockParser for each layout of JSON objects."""

    def __init__(self, origin: str, rules: ColumnRules, encoding: str | None) -> None:
        self._origin, self._rules, self._encoding = origin, rules, encoding
        self._decode = json.JSONDecoder(object_pairs_hook=_make_object, parse_float=_parse_float).decode
        self._columns: set[str] = set()
        self._may_be_flat = not rules.nested and "json" not in rules.types.values()

    def parse_lines(self, data: bytes, line: int, is_last: bool) -> tuple[RowBlock, int, int] | None:
        """Parse one object per line. A line that is not valid JSON is a bad row."""
        used = len(data) if is_last else data.rfind(b"\n") + 1
        if self._may_be_flat and data.endswith(b"\n", 0, used) and (rows := self._parse_with_arrow(data, used, line)):
            return rows, used, rows.count
        lines, used = split_lines(data, is_last, self._origin, line)
        rows, taken = self._make_block(lines, range(line, line + len(lines)))
        if rows.is_cut:
            used = len(data) - len(data.split(b"\n", taken)[-1])
        return (rows, used, taken) if used or is_last else None

    def parse_array(self, data: bytes, line: int, is_last: bool) -> tuple[RowBlock, int, int] | None:
        """Parse the elements of one top-level array."""
        return self.parse_sequence(data, line, is_last, in_array=True)

    def parse_sequence(
        self, data: bytes, line: int, is_last: bool, in_array: bool = False
    ) -> tuple[RowBlock, int, int] | None:
        """Parse consecutive objects. A syntax error is always fatal, because the next object cannot be found."""
        text = data.decode("latin-1")  # Only used to find where values end; Latin-1 keeps byte offsets.
        find_end = json.JSONDecoder(parse_int=str, strict=False).raw_decode
        spans, done = [], 0
        while (start := _skip_space(text, done)) < len(text) and not (in_array and text[start] == "]"):
            try:
                end = find_end(text, start)[1]
                after = _skip_space(text, end)
                if after == len(text) and not is_last:
                    break
                if in_array and text[after : after + 1] not in ",]":
                    raise json.JSONDecodeError("Expecting ',' or ']'", text, after)
            except json.JSONDecodeError as error:
                if not is_last and (error.pos > len(text) - 16 or error.msg.startswith("Unterminated")):
                    break
                raise DataError(
                    f"{self._origin}, line {line + error.lineno - 1}: {_explain_syntax_error(error)}."
                ) from None
            except RecursionError:
                raise DataError(f"{self._origin}: its values are nested more than {_MAX_DEPTH} deep.") from None
            spans.append((start, end))
            done = after + 1 if text.startswith(",", after) else after
        if in_array and (is_last or text.startswith("]", start)) and (rest := text[start:].strip()) != "]":
            where = RowLocation(self._origin, "line", line + text.count("\n", 0, start))
            if rest:
                raise DataError(f"{where}: unexpected data after the end of the array.")
            raise DataError(f"{where}: the array is never closed; the file may be truncated.")
        line_numbers, before = [line], 0
        for start, _ in spans:
            line_numbers.append(line_numbers[-1] + text.count("\n", before, start))
            before = start
        rows, taken = self._make_block([data[start:end] for start, end in spans], line_numbers[1:])
        if rows.is_cut:
            done = spans[taken][0]
        return (rows, done, text.count("\n", 0, done)) if done or is_last else None

    def _parse_with_arrow(self, data: bytes, used: int, line: int) -> RowBlock | None:
        try:
            columns = parse_flat_lines(memoryview(data)[:used], self._parse_object(data[: data.index(b"\n")]))
        except (ValueError, RecursionError):
            columns = None
        if columns is None:
            self._may_be_flat = False  # Trying in vain on every block would slow the file down.
            return None
        count = len(next(iter(columns.values())).counts)
        split = cache(data.split)
        return RowBlock(
            {name: cells if self._rules.is_read(name) else Cells.all_missing(0) for name, cells in columns.items()},
            count,
            lambda row: RowLocation(self._origin, "line", line + row),
            0,
            content=lambda row: format_row(split(b"\n")[row]),
        )

    def _make_block(self, texts: list[bytes], line_numbers: Sequence[int]) -> tuple[RowBlock, int]:
        """Return a block of the texts, or of the first ones if it would be too large, and how many those are."""
        objects, kept, rejects, skipped = [], [], [], Counter[str]()
        for index, text in enumerate(texts):
            try:
                objects.append(self._parse_object(text))
                kept.append(index)
            except (ValueError, RecursionError) as error:
                if text.strip():
                    reason = self._explain(error, text)
                    rejects.append(
                        BadRow(RowLocation(self._origin, "line", line_numbers[index]), reason, format_row(text))
                    )
                else:
                    skipped["blank line"] += 1
        self._columns |= (columns := find_columns(objects, self._rules))
        check_column_count(len(self._columns), self._origin)
        if len(columns) * len(objects) > _MAX_CELLS:
            rows, taken = self._make_block(texts[: kept[len(kept) // 4 + 1]], line_numbers)
            rows.is_cut = True
            return rows, taken

        def locate(row: int) -> RowLocation:
            return RowLocation(self._origin, "line", line_numbers[kept[row]])

        def content(row: int) -> str:
            return format_row(texts[kept[row]])

        rows = RowBlock({}, len(kept), locate, 0, content=content, rejects=rejects, skipped=skipped)
        if self._rules.nested:
            BlockBuilder(rows, self._rules).add_objects(objects)
        else:
            rows.columns = flatten_columns(to_columns(objects, self._rules), self._rules, locate)
        return rows, len(texts)

    def _parse_object(self, text: bytes) -> dict[str, Any]:
        value = self._decode(text.decode())
        if type(value) is not dict:
            raise ValueError(f"{short_repr(format_row(text))} is not a JSON object, so its values have no names")
        if _SURROGATE.search(text) and _has_lone_surrogates(value):
            raise ValueError("a \\u escape is an unpaired surrogate, as when an emoji is cut in half")
        if text.count(b"[") + text.count(b"{") > _MAX_DEPTH and _depth(value) > _MAX_DEPTH:
            raise RecursionError
        return value

    def _explain(self, error: Exception, text: bytes) -> str:
        if isinstance(error, UnicodeDecodeError):
            return explain_decode_error(text, self._encoding)
        if isinstance(error, json.JSONDecodeError):
            return _explain_syntax_error(error)
        return f"its values are nested more than {_MAX_DEPTH} deep" if isinstance(error, RecursionError) else str(error)


def _explain_syntax_error(error: json.JSONDecodeError) -> str:
    near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
    return f"this is not JSON ({error.msg.removesuffix(' at')}, near {short_repr(near)})"


def _skip_space(text: str, index: int) -> int:
    return _SPACE.match(text, index).end()  # type: ignore[union-attr]


def _make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {short_repr(Counter(key for key, _ in pairs).most_common(1)[0][0])} appears twice")
    return found


def _parse_float(text: str) -> float:
    if math.isinf(value := float(text)) or (not value and text.lower().partition("e")[0].strip("-0.")):
        raise ValueError(f"{text[:40]} is too {'large' if value else 'small'} for any float")
    return value


def _has_lone_surrogates(value: Any) -> bool:
    return not is_utf8(json.dumps(value, ensure_ascii=False).encode(errors="surrogatepass"))


def _depth(value: Any) -> int:
    level, depth = [value], 0
    while level := [node for node in level if type(node) in (dict, list)]:
        level, depth = [item for node in level for item in (node.values() if type(node) is dict else node)], depth + 1
    return depth
