import csv
import io
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.plugins.convert.formats.tables.csv import CsvParser
from shardwright.plugins.convert.formats.tables.csv_sniffer import CsvDialect, CsvHeader
from shardwright.plugins.convert.rows.block import NumberFormat

TABLE = [
    ["id", "name", "price", "note"],
    ["1", "Zoë", "1234.5", "Hello, world"],
    ["2", "José", "0.25", 'say "hi"'],
    ["3", "Ann Lee", "-17.75", "two\nlines; one | cell"],
]
ROWS = [{"id": int(a), "name": b, "price": float(c), "note": d} for a, b, c, d in TABLE[1:]]


def to_csv(table=TABLE, **dialect):
    output = io.StringIO()
    csv.writer(output, **{"lineterminator": "\n", **dialect}).writerows(table)
    return output.getvalue()


PLAIN = to_csv()
FORMS = {
    "plain": PLAIN,
    "crlf": to_csv(lineterminator="\r\n"),
    "cr": to_csv(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "doubled cr": to_csv(lineterminator="\r\r\n"),
    "no final line end": PLAIN[:-1],
    "semicolons": to_csv(delimiter=";"),
    "tabs": to_csv(delimiter="\t"),
    "pipes": to_csv(delimiter="|"),
    "all quoted": to_csv(quoting=csv.QUOTE_ALL),
    "spaces after separators": to_csv(delimiter="\x01", quoting=csv.QUOTE_ALL).replace("\x01", ", "),
    "spaces but before quotes": to_csv(delimiter="\x01")
    .replace("\x01Hello, world", ',"Hello, world"')
    .replace("\x01", ", "),
    "bom": PLAIN.encode("utf-8-sig"),
    "bom before a quote": to_csv(quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "excel's unicode text": to_csv(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "unmarked utf-16": PLAIN.encode("utf-16-be"),
    "utf-32": PLAIN.encode("utf-32"),
    "sep line": "sep=;\n" + to_csv(delimiter=";"),
    "title": "Sales report\n\n" + PLAIN,
    "title with a comma": "Sales, 2024\n\n" + PLAIN,
    "padded title": "Sales report,,,\n,,,\n" + PLAIN,
    "title with no gap": "Sales report\n" + PLAIN,
    "export details": "Exported,2024-01-05\nBy,Ann\n\n" + PLAIN,
    "comments": "# made by a tool, v2\n# on Monday\n" + PLAIN,
    "empty rows": "\n" + PLAIN.replace("\n2", "\n\n  \n,,,\n2") + ",,,\n\n",
    "final separators": to_csv([[*row, ""] for row in TABLE]),
    "final separators but in the header": to_csv([TABLE[0], *([*row, ""] for row in TABLE[1:])]),
    "spaces in the header": to_csv([[f"{name} " for name in TABLE[0]], *TABLE[1:]]),
    "spaces around numbers": PLAIN.replace("0.25", " 0.25 "),
    "exponents": PLAIN.replace("1234.5", "1.2345E+03"),
    "decimal commas": to_csv(delimiter=";").replace(".", ","),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_dialect_and_encoding_gives_the_same_rows(convert, form):
    assert convert({"a.csv": FORMS[form]}) == ROWS


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.bz2", "a.csv.xz", "A.CSV", "no_suffix", "a b (2), c.txt"])
def test_the_name_and_compression_do_not_matter(convert, name):
    assert convert({name: to_csv(TABLE[:3], delimiter=";")}) == ROWS[:2]


def test_a_legacy_encoding_needs_the_flag_and_the_error_suggests_one(convert):
    files = {"a.csv": PLAIN.encode("cp1252")}
    message = convert.fails(files)
    assert "a.csv, line 2" in message and "--encoding" in message and "cp1252 gives 'Zoë'" in message
    assert convert(files, "--encoding", "cp1252") == ROWS
    assert "line 1" in convert.fails({"b.csv": "größe,n\na,1\n".encode("cp1252")})
    convert({"c.csv": PLAIN}, "--encoding", "cp1252")
    assert "is valid UTF-8" in convert.err


def test_a_trail_byte_is_not_mistaken_for_a_separator(convert):
    rows = convert({"a.csv": "word|n\nポ表|1\n".encode("cp932")}, "--encoding", "cp932")
    assert rows == [{"word": "ポ表", "n": 1}]


@pytest.mark.parametrize("first", [True, False])
def test_a_cell_may_be_larger_than_a_block(convert, first):
    cell = f'{"A long line, " * 200}with "quotes"\n' * 1000
    rows = [["1", cell], ["2", "short"]]
    convert({"a.csv": to_csv([["n", "text"], *(rows if first else rows[::-1])])})
    assert sorted(convert.column("text")) == [cell, "short"]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("4,Bo,1.5", "3 cells, not 4"),
        ("4,Bo, Jr,1.5,x", "5 cells, not 4"),
        ("4,Bo,1.5,x,", "5 cells, not 4"),
        ('4,"Bo" Jr,1.5,x', "text follows a closing quote"),
        ('4,"Bo,1.5,x', "a quote is never closed"),
        ("id,name,price,note", "repeats the header"),
        ("\ufeffid,name,price,note", "repeats the header"),
    ],
)
def test_a_bad_row_is_reported_by_line_and_later_rows_survive(convert, row, reason):
    files = {"a.csv": f"{PLAIN}{row}\n5,Cy,2.5,y\n"}
    message = convert.fails(files)
    assert "a.csv, line 6: " in message and reason in message and "--on-error skip" in message
    assert [row["id"] for row in convert(files, "--on-error", "skip")] == [1, 2, 3, 5]
    assert [(row["line"], row["content"]) for row in convert.rejects] == [(6, row)]
    assert convert.skipped == {"bad row": 1}


def test_tsv_with_no_quoting_keeps_its_quotes(convert):
    texts = ['"Hello," he said', '"Quoted"', '"never closed', 'a 5" disk']
    convert({"a.tsv": "n\ttext\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(texts))})
    assert convert.column("text") == texts


def test_tsv_whose_quotes_may_join_two_rows_is_rejected(convert):
    files = {"a.tsv": 'n\ttext\n0\tx\n1\t"It begins\n2\tand ends"\n'}
    assert "--no-quotes" in convert.fails(files)
    assert len(convert(files, "--no-quotes")) == 3
    assert len(convert(files, "--quotes")) == 2


@pytest.mark.parametrize("text", ["1,0.5,2\n0,1.5,3\n", "1;0,5;2\n0;1,5;3\n", " 1  0.5  2\n 0  1.5  3\n"])
def test_numeric_rows_with_no_header_are_a_target_and_its_inputs(convert, text):
    assert convert({"a.csv": text}) == [{"targets": 1, "inputs": [0.5, 2]}, {"targets": 0, "inputs": [1.5, 3]}]
    assert "has no header" in convert.err


def test_a_gap_among_numeric_inputs_is_a_bad_row(convert):
    assert "line 2: 'inputs' is a list with a missing value" in convert.fails({"a.csv": "1,2,3\n0,,3\n"})


@pytest.mark.parametrize(
    "text",
    [
        "5.1,3.5,setosa\n4.9,3.0,setosa\n",
        "country,2019,2020\nPeru,1.5,2.5\n",
        "ham,See you\nspam,Win now\nham,Fine\n",
        "Guten Tag.,Good day.\nDanke,Thanks\n",
        "Vote,Abstimmung\nYes,Ja\nVote,Abstimmung\n",
        "End of the sitting,Schluss\nYes,Ja\n",
        "Person,,Sale,\nid,name,price,note\n1,a,2,b\n",
        "a,b\n1,2,3\n4,5,6\n",
        "text\nHello, world\nGood, day\n",
        "price\n1,5\n2,5\n",
        "Sales, spring\n\nname,city\nAnn,Rome\n",
    ],
)
def test_an_ambiguous_header_is_rejected(convert, text):
    message = convert.fails({"a.csv": text})
    assert "--header" in message and "--names" in message


def test_flags_resolve_an_ambiguous_header(convert):
    iris = {"a.csv": "5.5,setosa\n4.5,setosa\n"}
    assert convert(iris, "--names", "length,kind")[0] == {"length": 5.5, "kind": "setosa"}
    assert convert(iris, "--header", "0")[0] == {"column_1": 5.5, "column_2": "setosa"}
    assert convert({"b.csv": "Person,,Sale\nid,name,2020\n1,a,2\n"}, "--header", "2") == [
        {"id": 1, "name": "a", "2020": 2}
    ]
    assert "3 names" in convert.fails(iris, "--names", "a,b,c")
    assert "no header row" in convert.fails(iris, "--header", "9")


def test_the_headers_that_pandas_writes(convert):
    assert convert({"a.csv": ",text\n0,a\n1,b\n"})[1] == {"column_1": 1, "text": "b"}
    assert convert({"a.csv": "0,1,2\n5,6,7\n"}) == [{"0": 5, "1": 6, "2": 7}]


def test_a_repeated_name_is_rejected(convert):
    files = {"a.csv": "x,x\n1,2\n"}
    assert "'x' more than once" in convert.fails(files)
    assert convert(files, "--names", "x,y", "--header", "1") == [{"x": 1, "y": 2}]


def test_two_separators_that_both_fit_are_rejected(convert):
    files = {"a.csv": "a,b;c\nd,e;f\n"}
    assert "--delimiter" in convert.fails(files)
    assert convert(files, "--delimiter", ";") == [{"a,b": "d,e", "c": "f"}]


def test_one_column(convert):
    assert convert({"a.csv": 'word\nsome\n"a, b"\nword\n'}, "--header", "1") == [
        {"word": w} for w in ("some", "a, b", "word")
    ]
    assert convert({"a.tsv": "text\nHello, world\nGood, day\n"})[0] == {"text": "Hello, world"}


def test_a_totals_row_gives_a_warning(convert):
    convert({"a.csv": "name,n\na,1\nb,2\nTotal,3\n"})
    assert "line 4 says 'Total'" in convert.err


@pytest.mark.parametrize("text", ["", "\n\n", "a,b\n"])
def test_a_file_with_no_rows_is_rejected(convert, text):
    assert "no rows" in convert.fails({"a.csv": text}, "--format", "csv")


def test_files_are_joined_by_column_name(convert):
    assert convert({"a.csv": "x,y\n1,2\n", "b.csv": "y;x\n4;3\n"}) == [{"x": 1, "y": 2}, {"x": 3, "y": 4}]
    files = {"a.csv": "x,y\n1,2\n", "c.csv": "x,Y\n3,4\n"}
    assert "lacks columns" in convert.fails(files)
    assert convert(files, "--columns", "x,y") == [{"x": 1, "y": [2]}, {"x": 3, "y": []}]


@pytest.mark.parametrize("seed", range(6))
def test_any_text_survives_wherever_blocks_and_parts_end(convert, small_blocks, seed):
    rng = random.Random(seed)
    pieces = ["a", "bc", "é", "猫", " ", ",", ";", "\t", '"', "\n", "\r\n", "\r", "\u2028", "\ufeff", "\\", "NA"]

    def text():
        return "x" + "".join(rng.choices(pieces[: rng.choice([4, 16])], k=rng.choice([0, 3, 8, 150])))

    table = [[n, text(), text()] for n in range(120)]
    content = to_csv([["n", "a", "b"], *table], delimiter=",;"[seed % 2], lineterminator="\r\n")
    name, encoding = [("a.csv", "utf-8"), ("a.csv", "utf-16"), ("a.csv.gz", "utf-8-sig")][seed % 3]
    convert.write({"a.csv": content.encode(encoding)})
    if name.endswith(".gz"):
        convert.write({name: "\ufeff" + content})
    convert.run(name)
    assert [list(row.values()) for row in convert.rows()] == table


def test_line_numbers_are_correct_across_blocks(convert, small_blocks):
    body = "".join(f'{n},"a\nb"\n\n' if n % 50 == 0 else f"{n},c\n" for n in range(1, 400))
    lines = f"n,text\n{body}".split("\n")
    bad = [30, 222, 390]
    for number in bad:
        lines[number - 1] = "oops,d"
    convert({"a.csv": "\r\n".join(lines)}, "--type", "n=int", "--on-error", "skip")
    assert [row["line"] for row in convert.rejects] == bad
    assert convert.skipped == {"bad row": 3, "empty row": 7}
    assert convert.data.splits == {"train": 396}


CELLS = st.sampled_from(
    ["", " ", "a", "é", "1", '""', '"a,b"', '"a\nb"', '"\r"', '"a""b"', 'a"b', '"a"b', '"a', "x", "y"]
)
LINES = st.tuples(CELLS, st.just(","), CELLS, st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\r\r\n", ""]))


@given(st.lists(LINES, min_size=1, max_size=4))
def test_the_arrow_path_agrees_with_the_strict_parser(lines):
    parser = CsvParser("a.csv", CsvDialect(","), CsvHeader(["x", "y"], ["x", "y"], 1, []), NumberFormat(), None, False)
    data = "".join(map("".join, lines)).encode()

    def result(rows, used, lines):
        cells = [cells.items.to_pylist() for cells in rows.columns.values()]
        return cells, list(map(rows.locate, range(rows.count))), rows.rejects, +rows.skipped, used

    assert result(*parser.parse(data, 2, True)) == result(*parser._parse_strictly(data, 2, True))
