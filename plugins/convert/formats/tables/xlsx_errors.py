"""Find the cells of an xlsx sheet that have no usable value. calamine reads them as blank."""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
from xml.etree import ElementTree

from shardwright.registry import DataError

_ERROR_OR_FORMULA = re.compile(rb"""\st\s*=\s*["']e["']|<(\w+:)?f[\s/>]""")


class ErrorCell(str):
    """A cell's error, such as #DIV/0!, or its formula, such as =A1, if no result was saved."""

    __slots__ = ()

    @property
    def reason(self) -> str:
        """Why the cell is not data, to follow its column's name."""
        if self.startswith("="):
            return "is a formula with no saved result. Open the workbook in a spreadsheet program, and save it"
        return f"is the error {self}. Correct it, or pass --missing '{self}' to read it as a blank cell"


def find_error_cells(data: bytes, sheet: str, origin: str) -> dict[tuple[int, int], ErrorCell] | None:
    """Return a sheet's error cells by row and column, from 0. Return None if the workbook is of another kind."""
    if not data.startswith(b"PK"):
        return None
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as book:
            if "xl/workbook.xml" not in book.namelist():
                return None
            xml = book.read(_find_sheet(book, sheet))
        return _scan(xml) if _ERROR_OR_FORMULA.search(xml) else {}
    except (zipfile.BadZipFile, ElementTree.ParseError, KeyError, ValueError) as error:
        raise DataError(f"{origin} cannot be read as a workbook: {error}") from None


def _find_sheet(book: zipfile.ZipFile, name: str) -> str:
    """Return the path of a sheet's XML in the zip."""
    sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    ids = {one.get("name"): value for one in sheets for key, value in one.items() if key.endswith("}id")}
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    target = {link.get("Id"): link.get("Target", "") for link in links}[ids[name]]
    path = posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")
    return {member.lower(): member for member in book.namelist()}[path.lower()]


def _scan(xml: bytes) -> dict[tuple[int, int], ErrorCell]:
    found, row = {}, -1
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if element.tag.rpartition("}")[2] != "row" or (element.text or "").strip():  # A drawing's row is a number.
            continue
        row, column = int(element.get("r", row + 2)) - 1, -1  # A row or cell with no position follows the last.
        for cell in element.iterfind("{*}c"):
            column = _column_of(cell.get("r", "")) if cell.get("r") else column + 1
            value, formula = cell.findtext("{*}v"), cell.findtext("{*}f")
            if cell.get("t") == "e":
                found[row, column] = ErrorCell(value or "#N/A")
            elif formula is not None and not value and cell.get("t") not in ("str", "inlineStr"):
                found[row, column] = ErrorCell(f"={formula}")
        element.clear()
    return found


def _column_of(reference: str) -> int:
    """Return 0 for A1, and 27 for AB1."""
    letters = reference.rstrip("0123456789").upper()
    return sum((ord(letter) - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1
