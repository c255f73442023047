import math

import numpy as np
import pytest

from shardwright.registry import Label, Tensor, Text


def table(*cells, separator=","):
    quoted = (f'"{cell}"' if separator in cell else cell for cell in cells)
    return {"a.csv": f"n{separator}v\n" + "".join(f"{n}{separator}{cell}\n" for n, cell in enumerate(quoted))}


@pytest.mark.parametrize(
    "cells",
    [
        ["NA", "null", "None", "nan", "", "fine"],
        ["nan", "inf"],
        ["007", "12", "345"],
        ["+4412345", "+3312345"],
        ["1", "99999999999999999999"],
        ["0x10", "0x1F"],
        ["1_000", "2_000"],
        ["2024-01-15", "01/02/2024"],
        [" padded ", "e\u0301", "a\xa0b"],
        ["1984", "Dune", "Emma"],
        ["12 kg", "13 kg"],
        ["", ""],
    ],
)
def test_text_stays_text_as_it_is(convert, cells):
    convert(table(*cells))
    assert convert.column("v") == cells


@pytest.mark.parametrize(
    ("cells", "dtype", "values"),
    [
        (["1", "-9223372036854775808", "9223372036854775807"], "int64", [1, -(2**63), 2**63 - 1]),
        (["3.0", "4.0"], "float32", [3, 4]),
        (["1", "2.5", "+.5", "1e3", "-inf"], "float32", [1, 2.5, 0.5, 1000, -math.inf]),
        (["0.1", "0.10000000149011612", "6.02e23"], "float32", np.float32([0.1, 0.1, 6.02e23]).tolist()),
        (["true", "FALSE", "True"], "bool", [True, False, True]),
    ],
)
def test_numbers_keep_their_values_with_no_warning(convert, cells, dtype, values):
    convert(table(*cells))
    assert (convert.data.features["v"], convert.column("v"), convert.err) == (Tensor(dtype), values, "")


def test_types_are_decided_over_all_rows_and_splits(convert, small_blocks):
    convert.write({"train.csv": table(*["1"] * 500)["a.csv"], "test.csv": table(*["2"] * 500, "0.5")["a.csv"]})
    convert.run("train.csv", "test.csv")
    assert convert.data.features["v"] == Tensor("float32")
    assert convert.column("v", "test")[-2:] == [2, 0.5]


def test_a_missing_number_is_an_empty_list_and_markers_are_opt_in(convert):
    files = table("1", "", "NA", "4")
    message = convert.fails(files)
    assert "a.csv, line 4: 'v' is 'NA'" in message
    assert all(flag in message for flag in ("--missing NA", "--type v=text", "--type v=int --on-error skip"))
    assert [row["v"] for row in convert(files, "--missing", "NA")] == [[1], [], [], [4]]
    assert [row["v"] for row in convert(files, "--missing", "NA", "--type", "v=text")] == ["1", "", "NA", "4"]
    assert [row["v"] for row in convert(files, "--type", "v=int", "--on-error", "skip")] == [[1], [], [4]]


@pytest.mark.parametrize("stray", ["#DIV/0!", "about 5", "(17.5)", "17.5-", "−3", "１２", "true", "01.5"])
def test_one_stray_cell_does_not_turn_numbers_into_text(convert, stray):
    assert f"line 4: 'v' is {stray!r}" in convert.fails(table("1.5", "2", stray))


def test_a_few_numbers_among_markers_are_not_text(convert):
    assert "--missing" in convert.fails(table("?", "?", "?", "1.5"))


@pytest.mark.parametrize(
    "cell", ["1700000000.25", "1e300", "1e-300", "1e-400", "1e999", "16777217", "9007199254740993"]
)
def test_values_that_float32_would_corrupt_are_rejected(convert, small_blocks, cell):
    message = convert.fails(table(cell, *["1"] * 100, "0.5"))
    assert f"line 2: float32 cannot hold {cell}" in message and "--type v=float64" in message


def test_type_flags_handle_values_beyond_float32(convert):
    files = table("1700000000.25", "1e300", "0.5")
    assert [row["v"] for row in convert(files, "--type", "v=float64")] == [1700000000.25, 1e300, 0.5]
    assert [row["v"] for row in convert(files, "--type", "v=text")] == ["1700000000.25", "1e300", "0.5"]
    assert "line 3: 'v' is 1e+300" in convert.fails(files, "--type", "v=float").replace("'1e300'", "1e+300")
    assert convert(table("1700000000.25"), "--type", "v=float")[0]["v"] == 1700000000
    assert [row["v"] for row in convert(table("0.1", ""), "--type", "v=float64")] == [[0.1], []]


def test_lost_digits_are_reported(convert):
    convert(table("0.5", "0.123456789012"))
    assert "line 3: float32 cannot hold 0.123456789012 in the column 'v': it becomes 0.12345679" in convert.err
    convert(table("1", "99999999999999999999"))
    assert "int64 cannot hold '99999999999999999999'" in convert.err


def test_type_int_accepts_only_integers(convert):
    cells = ["007", "12.0", "1e3", "+5", "9007199254740993.0", "1.5", "1e30", "1e-999999999999", "nan"]
    convert(table(*cells), "--type", "v=int", "--on-error", "skip")
    assert convert.column("v") == [7, 12, 1000, 5, 9007199254740993]
    assert len(convert.rejects) == 4


@pytest.mark.parametrize(
    ("cells", "separator", "mark", "values"),
    [
        (["1,234", "5,678"], ";", ",", np.float32([1.234, 5.678]).tolist()),
        (["1,234", "5,678"], ",", ".", [1234, 5678]),
        (["1.200", "7"], ";", ",", [1200, 7]),
        (["1.234,5", "0,25"], ";", ",", [1234.5, 0.25]),
        (["1\xa0234,5", "0,25"], ";", ",", [1234.5, 0.25]),
        (["1,234.5", "0.25"], ",", ".", [1234.5, 0.25]),
        (["1,5", "2,25"], "\t", ",", [1.5, 2.25]),
    ],
)
def test_an_ambiguous_decimal_mark_needs_the_flag(convert, cells, separator, mark, values):
    files = table(*cells, separator=separator)
    assert f"--decimal '{mark}'" in convert.fails(files)
    assert [row["v"] for row in convert(files, "--decimal", mark)] == values


def test_thousands_separators_must_separate_three_digits(convert):
    assert "'1.5'" in convert.fails(table("1.5", "2,5", separator=";"), "--decimal", ",")


def test_all_ambiguous_columns_are_reported_at_once(convert):
    message = convert.fails({"a.csv": "a,b\n1,2\n3,x\ny,4\n"})
    assert "line 4: 'a'" in message and "line 3: 'b'" in message


def test_all_splits_share_the_label_ids(convert):
    convert.write({"train.csv": "n,v\n1,dog\n2,cat\n", "dev.csv": "n,v\n3,ant\n"})
    convert.run("train.csv", "dev.csv", "--label", "v")
    assert convert.data.features["v"] == Label(["ant", "cat", "dog"])
    assert [example["v"] for example in convert.data.examples("train")] == [2, 1]
    assert "label of 3 classes: 0 = ant, 1 = cat, 2 = dog" in convert.out


def test_numeric_labels_keep_their_order(convert):
    convert(table(*map(str, range(11, -1, -1))), "--label", "v")
    assert [example["v"] for example in convert.data.examples("train")] == list(range(11, -1, -1))


def test_blank_labels_are_rejected_and_similar_labels_give_a_warning(convert):
    assert "line 3: 'v' has no value" in convert.fails(table("cat", " "), "--label", "v")
    convert(table("cat", "Cat ", "dog"), "--label", "v")
    assert "nearly the same spelling" in convert.err


def test_a_skipped_row_does_not_affect_types_or_labels(convert):
    convert({"a.csv": "n,v,w\n1,cat,2\nx,dog,0.5\n"}, "--label", "v", "--type", "n=int", "--on-error", "skip")
    assert convert.data.features == {"n": Tensor("int64"), "v": Label(["cat"]), "w": Tensor("int64")}


def test_unselected_columns_are_not_checked(convert):
    convert({"a.csv": 'a,"b,c",d,e\n1,x,1,p\n2,y,NA,q\n'}, "--columns", 'a,"b,c"', "--label", "e")
    assert convert.data.features == {"a": Tensor("int64"), "b,c": Text(), "e": Label(["p", "q"])}


@pytest.mark.parametrize(
    "flags", [["--columns", "nmae"], ["--label", "nmae"], ["--tokenize", "nmae"], ["--type", "nmae=int"]]
)
@pytest.mark.parametrize("files", [{"a.csv": "n,name\n1,x\n"}, {"a.jsonl": '{"n": 1, "name": "x"}\n'}])
def test_a_misspelt_column_is_rejected(convert, files, flags):
    assert "Did you mean name?" in convert.fails(files, *flags)


def test_a_missing_number_can_be_told_from_zero_in_batches(convert):
    convert({"a.csv": "n,x\n1,0.0\n2,\n3,5.5\n"})
    assert convert.err.count("lengths=True") == 1 and "missing in 'x'" in convert.err
    (batch,) = convert.data.batches("train", 3, lengths=True)
    assert batch["x"].tolist() == [[0], [0], [5.5]] and batch["x/length"].tolist() == [1, 0, 1]
