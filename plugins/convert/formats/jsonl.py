"""JSON objects: one a line, all in one array, or one after another over several lines each."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from shardwright.plugins.convert.inputs import Fetched, Input
from shardwright.plugins.convert.nested import columns_of, nested_cells
from shardwright.plugins.convert.rows import Place, Reject, Rows
from shardwright.plugins.convert.rules import Rules
from shardwright.plugins.convert.table import TextTable
from shardwright.plugins.convert.text_files import is_utf8, read_blocks, shown, undecodable, whole_lines
from shardwright.registry import DataError
from shardwright.registry._util.units import KB
from shardwright.registry.errors import short_repr

_SPACE = re.compile(r"[ \t\r\n]*")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_DEEPEST = 50


class JsonLines(TextTable):
    """JSON objects."""

    format = "jsonl"

    def read(self, unit: list[Input], start: Any, fetched: Fetched, rules: Rules) -> Iterator[Rows]:
        (one,) = unit
        with self.open(one, fetched) as file:
            offset, head = file.tell(), file.read(64 * KB)
            blocks = _JsonBlocks(one.origin, rules, self.encoding)
            parse, first = blocks.lines, [offset, 1]
            if opening := re.match(rb"\s*\[", head):
                parse, first = blocks.array, [offset + opening.end(), 1 + opening[0].count(b"\n")]
            elif re.match(rb"\s*\{[ \t]*[\r\n]", head):
                parse = blocks.sequence
            for rows in read_blocks(file, one.origin, start or first, parse):
                if rows.is_last and rows.count == 1 and rows.size == rows.end[0] - first[0] and _has_lists(rows):
                    rows.warnings = [f"{one.origin} is a single object, so it becomes a single example."]
                yield rows


def _has_lists(rows: Rows) -> bool:
    return any(cells.shapes is not None for cells in rows.columns.values())


class _JsonBlocks:
    def __init__(self, origin: str, rules: Rules, encoding: str | None) -> None:
        self._origin, self._rules, self._encoding = origin, rules, encoding
        self._decode = json.JSONDecoder(object_pairs_hook=_object, parse_float=_float).decode

    def lines(self, data: bytes, line: int, is_last: bool) -> tuple[Rows, int, int] | None:
        lines, used = whole_lines(data, is_last, self._origin, line)
        return (self._rows(lines, range(line, line + len(lines))), used, len(lines)) if used or is_last else None

    def array(self, data: bytes, line: int, is_last: bool) -> tuple[Rows, int, int] | None:
        return self.sequence(data, line, is_last, in_array=True)

    def sequence(self, data: bytes, line: int, is_last: bool, in_array: bool = False) -> tuple[Rows, int, int] | None:
        """Past a fault in the syntax, no next object can be found with certainty; so that is never skipped."""
        text = data.decode("latin-1")  # Only to find where values end: positions stay those of the bytes.
        find_end = json.JSONDecoder(parse_int=str, strict=False).raw_decode
        spans, done = [], 0
        while (at := _after_space(text, done)) < len(text) and not (in_array and text[at] == "]"):
            try:
                end = find_end(text, at)[1]
                after = _after_space(text, end)
                if after == len(text) and not is_last:
                    break
                if in_array and text[after : after + 1] not in ",]":
                    raise json.JSONDecodeError("Expecting ',' or ']'", text, after)
            except json.JSONDecodeError as error:
                if not is_last and (error.pos > len(text) - 16 or error.msg.startswith("Unterminated")):
                    break
                raise DataError(f"{self._origin}, line {line + error.lineno - 1}: {_no_json(error)}.") from None
            except RecursionError:
                raise DataError(f"{self._origin}: its values are nested more than {_DEEPEST} deep.") from None
            spans.append((at, end))
            done = after + 1 if text.startswith(",", after) else after
        if in_array and (is_last or text.startswith("]", at)) and (rest := text[at:].strip()) != "]":
            place = Place(self._origin, "line", line + text.count("\n", 0, at))
            if rest:
                raise DataError(f"{place}: more follows the end of its array.")
            raise DataError(f"{place}: its array is never closed; the file may be cut off.")
        numbers, before = [line], 0
        for at, _ in spans:
            numbers.append(numbers[-1] + text.count("\n", before, at))
            before = at
        rows = self._rows([data[at:end] for at, end in spans], numbers[1:])
        return (rows, done, text.count("\n", 0, done)) if done or is_last else None

    def _rows(self, texts: list[bytes], numbers: Sequence[int]) -> Rows:
        objects, kept, rejects, skipped = [], [], [], Counter[str]()
        for at, text in enumerate(texts):
            try:
                objects.append(self._object(text))
                kept.append(at)
            except (ValueError, RecursionError) as error:
                if text.strip():
                    reason = self._reason(error, text)
                    rejects.append(Reject(Place(self._origin, "line", numbers[at]), reason, shown(text)))
                else:
                    skipped["blank line"] += 1

        def place(row: int) -> Place:
            return Place(self._origin, "line", numbers[kept[row]])

        def content(row: int) -> str:
            return shown(texts[kept[row]])

        cells = nested_cells(columns_of(objects), self._rules, place)
        return Rows(cells, len(kept), place, 0, content=content, rejects=rejects, skipped=skipped)

    def _object(self, text: bytes) -> dict[str, Any]:
        value = self._decode(text.decode())
        if type(value) is not dict:
            raise ValueError(f"{short_repr(shown(text))} is no JSON object, so its values have no names")
        if _SURROGATE.search(text) and _has_half_characters(value):
            raise ValueError("a \\u escape is half of a character, as where an emoji was cut in two")
        if text.count(b"[") + text.count(b"{") > _DEEPEST and _depth(value) > _DEEPEST:
            raise RecursionError
        return value

    def _reason(self, error: Exception, text: bytes) -> str:
        if isinstance(error, UnicodeDecodeError):
            return undecodable(text, self._encoding)
        if isinstance(error, json.JSONDecodeError):
            return _no_json(error)
        return f"its values are nested more than {_DEEPEST} deep" if isinstance(error, RecursionError) else str(error)


def _no_json(error: json.JSONDecodeError) -> str:
    near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
    return f"this is not JSON ({error.msg.removesuffix(' at')}, near {short_repr(near)})"


def _after_space(text: str, at: int) -> int:
    return _SPACE.match(text, at).end()  # type: ignore[union-attr]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {short_repr(Counter(key for key, _ in pairs).most_common(1)[0][0])} stands twice")
    return found


def _float(text: str) -> float:
    if math.isinf(value := float(text)) or (not value and text.lower().partition("e")[0].strip("-0.")):
        raise ValueError(f"{text[:40]} is too {'large' if value else 'small'} for any float")
    return value


def _has_half_characters(value: Any) -> bool:
    return not is_utf8(json.dumps(value, ensure_ascii=False).encode(errors="surrogatepass"))


def _depth(value: Any) -> int:
    level, depth = [value], 0
    while level := [one for one in level if type(one) in (dict, list)]:
        level, depth = [item for one in level for item in (one.values() if type(one) is dict else one)], depth + 1
    return depth
