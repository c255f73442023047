import datetime
import decimal
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwright.registry import Label, Tensor

OBJECTS = [
    {"id": 1, "text": 'é "猫" ]\u2028', "meta": {"lang": "fr", "score": 0.5}, "tags": ["a", "b"], "ok": True},
    {"id": 2, "text": "2024-01-15", "meta": {"lang": "en", "score": 2.0}, "tags": [], "ok": False},
]
ROWS = [
    {"id": 1, "text": 'é "猫" ]\u2028', "meta/lang": "fr", "meta/score": 0.5, "tags": ["a", "b"], "ok": True},
    {"id": 2, "text": "2024-01-15", "meta/lang": "en", "meta/score": 2, "tags": [], "ok": False},
]


def jsonl(objects, end="\n", **options):
    return "".join(json.dumps(item, **{"ensure_ascii": False, **options}) + end for item in objects)


FORMS = {
    "lines": jsonl,
    "escapes": lambda objects: jsonl(objects, ensure_ascii=True),
    "crlf and blank lines": lambda objects: jsonl(objects, "\r\n \r\n"),
    "joined files with marks": lambda objects: "".join("\ufeff" + jsonl([item]) for item in objects),
    "utf-16": lambda objects: jsonl(objects).encode("utf-16"),
    "array": lambda objects: json.dumps(objects, ensure_ascii=False, separators=",:"),
    "indented array": lambda objects: "\n" + json.dumps(objects, indent=2) + "\n",
    "indented objects": lambda objects: jsonl(objects, indent=2),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows_over_many_blocks(convert, small_blocks, form):
    assert convert({"data": FORMS[form](OBJECTS * 30)}) == ROWS * 30


def test_parquet_gives_the_same_rows_as_json(convert, small_blocks):
    pq.write_table(pa.Table.from_pylist(OBJECTS * 30), "data", row_group_size=7)
    convert.run("data")
    assert convert.rows() == ROWS * 30


@pytest.mark.parametrize(
    ("early", "late", "name", "values"),
    [
        ({"note": None}, {"note": "x"}, "note", [[], ["x"]]),
        ({"tags": []}, {"tags": [1]}, "tags", [[], [1]]),
        ({}, {"meta": {"lang": "de"}}, "meta/lang", [[], ["de"]]),
        ({"meta": None}, {"meta": {"lang": "de"}}, "meta/lang", [[], ["de"]]),
        ({"v": 1}, {"v": 2.5}, "v", [1, 2.5]),
        ({"v": [1]}, {"v": [1, 0.5]}, "v", [[1], [1, 0.5]]),
        ({"v": "a"}, {"v": ["b", "c"]}, "v", [["a"], ["b", "c"]]),
        ({"v": 1}, {"v": 2**64}, "v", ["1", str(2**64)]),
        ({"v": []}, {"v": [[1, 2], [3, 4]]}, "v", [[], [[1, 2], [3, 4]]]),
        ({"v": [[1]]}, {"v": [[1, 2], [3, 4]]}, "v", [[[1]], [[1, 2], [3, 4]]]),
        ({"v": [["a", "b"]]}, {"v": [["c", "d"]]}, "v", [[["a", "b"]], [["c", "d"]]]),
        ({"v": "12"}, {"v": "nan"}, "v", ["12", "nan"]),
    ],
)
def test_a_field_that_appears_or_changes_late_is_kept(convert, small_blocks, early, late, name, values):
    rows = convert({"a.jsonl": jsonl([{"n": 0, **early}] * 100 + [{"n": 1, **late}])})
    assert rows == [{"n": 0, name: values[0]}] * 100 + [{"n": 1, name: values[1]}]


@pytest.mark.parametrize("count", [1, 100])
def test_a_type_conflict_reports_both_locations(convert, small_blocks, count):
    files = {"a.jsonl": jsonl([{"v": 1.5}] * count + [{"v": "2"}])}
    message = convert.fails(files)
    assert f"line {count + 1}: 'v' is the text '2'" in message and "line 1 it is the number 1.5" in message
    assert convert(files, "--type", "v=text")[-2:] == [{"v": "1.5"}, {"v": "2"}]
    assert convert(files, "--type", "v=float")[-2:] == [{"v": 1.5}, {"v": 2}]
    assert "2 deep" in convert.fails({"a.jsonl": jsonl([{"v": [1]}] * count + [{"v": [[1]]}])})
    assert "is true" in convert.fails({"a.jsonl": jsonl([{"v": 1}] * count + [{"v": True}])})


def test_a_list_of_objects_is_a_list_for_each_field(convert):
    chats = [{"turns": [{"by": "a", "say": {"n": 1}}, {"by": "b", "say": {"n": 2}}]}, {"turns": []}]
    expected = [{"turns/by": ["a", "b"], "turns/say/n": [1, 2]}, {"turns/by": [], "turns/say/n": []}]
    assert convert({"a.jsonl": jsonl(chats)}) == expected
    pq.write_table(pa.Table.from_pylist(chats), "a.parquet")
    convert.run("a.parquet")
    assert convert.rows() == expected


@pytest.mark.parametrize("value", [[1, None], [[1], [2, 3]], [{"a": 1}, {"b": 2}], [{"a": 1}, 2]])
def test_irregular_values_are_rejected_unless_stored_as_json(convert, value):
    files = {"a.jsonl": jsonl([{"n": 1, "v": value}])}
    assert "--type v=json" in convert.fails(files)
    assert json.loads(convert(files, "--type", "v=json")[0]["v"]) == value
    assert convert(files, "--columns", "n") == [{"n": 1}]


def test_nested_fields_can_be_selected_and_used_as_labels(convert):
    files = {"a.jsonl": jsonl(OBJECTS)}
    assert list(convert(files, "--columns", "meta")[0]) == ["meta/lang", "meta/score"]
    convert(files, "--columns", "meta/score", "--label", "meta/lang,tags")
    labels = {"meta/lang": Label(["en", "fr"]), "tags": Label(["a", "b"], many=True)}
    assert convert.data.features == {"meta/score": Tensor("float32"), **labels}


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"v": "cut', "not JSON"),
        (b'{"v": "a"} {"v": "b"}', "not JSON"),
        (b"[1, 2]", "not a JSON object"),
        (b'{"v": "a", "v": "b"}', "'v' appears twice"),
        (b'{"v": "a", "a/b": 1, "a": {"b": 2}}', "appears twice"),
        (b'{"v": "\\ud83d"}', "unpaired surrogate"),
        (b'{"v": "caf\xe9"}', "--encoding"),
        (b'{"v": "a", "w": 1e999}', "too large"),
        (b'{"v": "a", "w": 1e-999}', "too small"),
        (b'{"v": ' + b"[" * 5000 + b"]" * 5000 + b"}", "nested more than"),
    ],
    ids=range(10),
)
def test_a_bad_line_fails_or_is_listed(convert, line, reason):
    files = {"a.jsonl": b'{"v": "x"}\n' + line + b'\n{"v": "y"}\n'}
    message = convert.fails(files)
    assert "a.jsonl, line 2: " in message and reason in message
    assert [row["v"] for row in convert(files, "--on-error", "skip")] == ["x", "y"]
    assert [item["line"] for item in convert.rejects] == [2]


@pytest.mark.parametrize("end", ["", ',\n{"v": ', ' {"v": 2}]', ']\n[{"v": 2}]'])
def test_a_broken_array_is_never_read_in_part(convert, small_blocks, end):
    text = "[" + ",\n".join(['{"v": 1}'] * 60) + end
    assert "a.json, line 6" in convert.fails({"a.json": text}, "--on-error", "skip")


def test_a_single_wrapper_object_gives_a_warning(convert):
    convert({"a.json": json.dumps({"data": [{"v": 1}, {"v": 2}]})})
    assert "a single example" in convert.err


def test_parquet_types(convert):
    columns = {
        "small": (pa.array([1, 2], pa.uint8()), [1, 2]),
        "large": (pa.array([1, 2**64 - 1], pa.uint64()), ["1", str(2**64 - 1)]),
        "kind": (pa.array(["a", "b"]).dictionary_encode(), ["a", "b"]),
        "blob": (pa.array([b"\xff", b""]), [b"\xff", b""]),
        "day": (pa.array([datetime.date(2024, 1, 15), None]), [["2024-01-15"], []]),
        "at": (pa.array([1, 2], pa.timestamp("ns")), [f"1970-01-01 00:00:00.00000000{n}" for n in (1, 2)]),
        "price": (pa.array([decimal.Decimal("1.50"), decimal.Decimal("-2.25")]), [1.5, -2.25]),
        "vector": (pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)), [[1, 2], [3, 4]]),
        "grid": (pa.array([[[1], [2]], None]), [[[1], [2]], []]),
        "never": (pa.nulls(2), [[], []]),
    }
    pq.write_table(pa.table({name: array for name, (array, _) in columns.items()}), "a.parquet")
    convert.run("a.parquet")
    assert {name: convert.column(name) for name in columns} == {name: values for name, (_, values) in columns.items()}
    assert convert.data.features["vector"] == Tensor("float32", (2,))


def test_parquet_doubles_are_checked_and_corruption_is_reported(convert):
    pq.write_table(pa.table({"v": [0.5, 1700000000.25]}), "a.parquet")
    assert "a.parquet, row 2: float32 cannot hold 1700000000.25" in convert.fails({}, "a.parquet")
    assert "b.parquet cannot be read" in convert.fails({"b.parquet": Path("a.parquet").read_bytes()[:-20]})


def test_hive_partition_columns_are_kept(convert):
    pq.write_to_dataset(pa.table({"v": [1, 2], "city": ["São Paulo", "Rome"]}), "table", partition_cols=["city"])
    convert.write({"table/_SUCCESS": ""})
    convert.run("table")
    assert convert.rows() == [{"city": "Rome", "v": 2}, {"city": "São Paulo", "v": 1}]


def test_a_missing_value_marker_among_numbers_suggests_the_flag(convert):
    files = {"a.jsonl": jsonl([{"v": "n/a"}, {"v": 1.5}])}
    assert "--missing n/a" in convert.fails(files)
    assert convert(files, "--missing", "n/a") == [{"v": []}, {"v": [1.5]}]
