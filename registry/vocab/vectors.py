"""Reading word vectors as a stream: GloVe text, and word2vec text and binary."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import BinaryIO

from shardwright.registry._util.lazy import np
from shardwright.registry._util.units import MB
from shardwright.registry.errors import DataError, short_repr
from shardwright.registry.records.columns import Array

_BLOCK = 4 * MB  # Also the longest row.
_LONGEST_WORD = 10_000
_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")

Row = tuple[str, bytes, int]  # A word, its values as the file has them, and its line or place in the file.


class VectorFile:
    """The format comes from the content. `header` says whether the first line is `<count> <dim>`, where that errs."""

    def __init__(self, file: BinaryIO, origin: str, dim: int | None = None, header: bool | None = None) -> None:
        self._file, self._origin = file, origin
        self._start = file.read(_BLOCK).removeprefix(b"\xef\xbb\xbf").lstrip(b"\r\n")
        first, _, rest = self._start.partition(b"\n")
        stated = re.fullmatch(rb"\s*(\d{1,12})[ \t]+(\d{1,6})\s*", first) if header is not False else None
        if header and not stated:
            raise DataError(
                f"{origin} begins with {short_repr(first)}, which is no header of the form '<count> <dim>'."
            )
        self._count = int(stated[1]) if stated else None
        if stated:
            self._start, self.dim = rest, int(stated[2])
            self._binary = bool(_CONTROL.search(rest, 0, 4 * self.dim + 20)) or not _values_in(rest.split(b"\n", 1)[0])
        else:
            self.dim, self._binary = _values_in(first), False
        if not self.dim:
            raise DataError(f"{origin} is not GloVe or word2vec vectors in UTF-8: it begins with {short_repr(first)}.")
        if dim not in (None, self.dim):
            raise DataError(f"{origin} has vectors of {self.dim} values, not {dim}.")

    def batches(self, wanted: Callable[[str], bool] | None = None) -> Iterator[tuple[list[str], Array]]:
        """Words with their float32 rows. Only the wanted rows are parsed, which is most of the work."""
        rows = (row for row in self._rows() if wanted is None or wanted(row[0]))
        while batch := list(islice(rows, 1 + MB // self.dim)):
            yield [word for word, _, _ in batch], self._parse(batch)

    def _rows(self) -> Iterator[Row]:
        count = 0
        for row in self._binary_rows() if self._binary else self._text_rows():
            count += 1
            yield row
        if self._count not in (None, count):
            raise DataError(
                f"{self._origin} has {count:,} vectors, but its header says {self._count:,}. It may be cut short. "
                "If its first line is itself a vector, pass header=False (--no-header)."
            )

    def _text_rows(self) -> Iterator[Row]:
        for number, line in enumerate(self._lines(), 1 if self._count is None else 2):
            word, _, values = line.rstrip().partition(b" ")
            if not values or values.count(b" ") + 1 != self.dim or b"  " in values or b"\t" in line:
                if not (fields := line.split()):
                    continue
                # A word may hold spaces, but one that ends in a number is more likely a row with too many values.
                if (found := _values_in(line)) != self.dim:
                    raise DataError(f"{self._origin}, line {number}: expected {self.dim} values, but found {found}.")
                word, values = b" ".join(fields[: -self.dim]), b" ".join(fields[-self.dim :])
            yield word.decode(errors="replace"), values, number

    def _lines(self) -> Iterator[bytes]:
        data = self._start
        while True:
            *lines, rest = data.split(b"\n")
            yield from lines
            if len(rest) > _BLOCK:
                raise DataError(f"{self._origin} has a line of more than 4 MB, so it does not hold word vectors.")
            if not (block := self._file.read(_BLOCK)):
                yield rest
                return
            data = rest + block

    def _binary_rows(self) -> Iterator[Row]:
        data, at, width, number = self._start, 0, 4 * self.dim, 0
        while True:
            space = data.find(b" ", at, at + _LONGEST_WORD)
            if 0 <= space < len(data) - width:
                number += 1
                # word2vec can cut a long word in the middle of a character.
                yield data[at:space].lstrip(b"\n").decode(errors="replace"), data[space + 1 : space + 1 + width], number
                at = space + 1 + width
            elif len(data) - at <= _LONGEST_WORD + width and (block := self._file.read(_BLOCK)):
                data, at = data[at:] + block, 0
            elif data[at:].strip():
                raise DataError(f"{self._origin} is cut short or damaged after {number:,} vectors. Fetch it again.")
            else:
                return

    def _parse(self, rows: list[Row]) -> Array:
        raw = [values for _, values, _ in rows]
        try:
            vectors = (
                np.frombuffer(b"".join(raw), "<f4").reshape(len(rows), self.dim)
                if self._binary
                else np.loadtxt(raw, np.float32, comments=None, delimiter=" ", ndmin=2, encoding="latin-1")
            )
            bad = [rows[index] for index in np.flatnonzero(~np.isfinite(vectors).all(axis=1))[:1]]
        except ValueError:
            bad = [next((row for row in rows if not all(map(_NUMBER.fullmatch, row[1].split(b" ")))), rows[0])]
        for word, _, number in bad:
            where = f"{self._origin}, {'vector' if self._binary else 'line'} {number}"
            raise DataError(f"{where}: {short_repr(word)} has a value that is not a finite number.")
        return vectors


def _values_in(line: bytes) -> int:
    """How many numbers end a line, after its first word."""
    fields = line.split()[:0:-1]
    return next((count for count, field in enumerate(fields) if not _NUMBER.fullmatch(field)), len(fields))
