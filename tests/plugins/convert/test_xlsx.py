import datetime
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

TABLE = [["id", "price", "code", "ok"], [1, 2.5, "007", True], [2, None, "1.10", False]]
ROWS = [{"id": 1, "price": [2.5], "code": "007", "ok": True}, {"id": 2, "price": [], "code": "1.10", "ok": False}]


def write(path="a.xlsx", merge=None, **sheets):
    import openpyxl

    book = openpyxl.Workbook()  # Its own first sheet stays empty.
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    Path(path).parent.mkdir(exist_ok=True)
    book.save(path)


LAYOUTS = {
    "plain": TABLE,
    "title": [["Sales in 2024"], [], *TABLE],
    "indented": [[], [], *([None, None, *row] for row in TABLE)],
    "empty row and column": [[row[0], None, *row[1:]] if row else [] for row in (*TABLE[:2], [], TABLE[2])],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_cells_keep_their_types_in_any_layout(convert, layout):
    write(data=LAYOUTS[layout])
    assert convert({}, "a.xlsx") == ROWS


def test_dates_become_text(convert):
    times = [datetime.datetime(2024, 1, 15), datetime.datetime(2024, 1, 15, 12, 30)]
    write(data=[["n", "day", "at"], *([1, time.date(), time] for time in times)])
    assert convert({}, "a.xlsx") == [{"n": 1, "day": "2024-01-15", "at": str(time)} for time in times]


def test_one_of_several_sheets_must_be_chosen(convert):
    write(notes=[["text"], ["hello"]], data=TABLE)
    assert "several sheets: notes, data" in convert.fails({}, "a.xlsx")
    assert "no sheet 'dat'" in convert.fails({}, "a.xlsx", "--sheet", "dat")
    assert convert({}, "a.xlsx", "--sheet", "data") == ROWS


def test_a_bad_cell_is_located_by_its_sheet_and_row(convert):
    write(data=[[], *TABLE, [3, "n/a", "x", True]])
    assert "a.xlsx, sheet 'data', row 5: 'price' is the text 'n/a'" in convert.fails({}, "a.xlsx")
    assert convert({}, "a.xlsx", "--missing", "n/a")[2]["price"] == []


def test_merged_cells_and_totals_get_a_warning(convert):
    write(data=[["shop", "n"], ["north", 1], [None, 2], ["Total", 3]], merge="A2:A3")
    convert.run("a.xlsx")
    assert "row 2 has merged cells" in convert.err and "row 4 says 'Total'" in convert.err


def test_a_folder_of_workbooks_makes_splits_unless_it_has_another_format(convert):
    write("d/train.xlsx", data=TABLE)
    write("d/test.xlsx", data=TABLE[:2])
    convert.write({"d/~$train.xlsx": "lock"})
    assert convert({}, "d") == ROWS and convert.data.splits["test"] == 1
    convert.write({"d/train.csv": "n,m\n1,2\n"})
    assert convert({}, "d") == [{"n": 1, "m": 2}]


def test_a_broken_workbook_is_reported(convert):
    assert "cannot be read as a workbook" in convert.fails({"a.xls": b"\xd0\xcf\x11\xe0" + bytes(99)})


@pytest.mark.parametrize("indent", [0, 27])
@pytest.mark.parametrize(("column", "cell"), [("price", "#DIV/0!"), ("code", "#N/A"), ("id", "=1+2"), ("ok", "=A2")])
def test_an_error_or_a_formula_with_no_result_is_a_bad_row(convert, column, cell, indent):
    bad = [cell if name == column else value for name, value in zip(TABLE[0], TABLE[1], strict=True)]
    write(other=[["#REF!"]], data=[[], *([None] * indent + row for row in [*TABLE, bad])])
    flags = ["a.xlsx", "--sheet", "data"]
    reason = "a formula with no saved result" if cell[0] == "=" else f"the error {cell}"
    assert f"row 5: {column!r} is {reason}" in convert.fails({}, *flags)
    assert convert({}, *flags, "--on-error", "skip") == ROWS
    assert len(convert({}, *flags, "--columns", ",".join(name for name in TABLE[0] if name != column))) == 3


def test_an_error_can_mean_a_missing_value(convert):
    write(data=[*TABLE, [3, "#N/A", "#N/A", True]])
    assert convert({}, "a.xlsx", "--missing", "#N/A") == [*ROWS, {"id": 3, "price": [], "code": "", "ok": True}]


def test_a_row_of_formulas_alone_is_not_passed_over_as_empty(convert):
    write(data=[*TABLE, ["=1"] * 4])
    assert "row 4: 'id' is a formula" in convert.fails({}, "a.xlsx")


@pytest.mark.parametrize("has_blank", [False, True])
def test_blank_cells_get_a_warning_where_they_may_be_errors(convert, has_blank):
    def cell(text):
        return f'<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>'

    table = [("a", "b"), ("x", "" if has_blank else "y"), ("z", "w")]
    rows = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in table)
    with zipfile.ZipFile("a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f'<table:table table:name="data">{rows}</table:table>')
    assert len(convert({}, "a.ods")) == 2
    assert ("save it as xlsx" in convert.err) == has_blank
