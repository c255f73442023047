"""Every Arrow type that Parquet holds comes back equal, or with a message that says what changed."""

import base64
import datetime
import json
import struct
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwright.registry import Tensor

NOON = datetime.datetime(2024, 1, 15, 12, 30)
DIGITS = {"s": "000", "ms": "000", "us": "000000", "ns": "000000000"}  # Parquet stores seconds as milliseconds.
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64) if (sign, bits) != ("u", 64)]


def same(values, kind):
    return pa.array(values, kind), values


SCALARS = {
    **{name: same([int(np.iinfo(name).min), int(np.iinfo(name).max)], name) for name in INTEGERS},
    "uint64": same([0, 2**63 - 1], pa.uint64()),
    "bool": same([True, False], pa.bool_()),
    **{name: (pa.array(np.array([-0.5, np.inf], name)), [-0.5, np.inf]) for name in ("float16", "float32", "float64")},
    **{name: same(["é\0 ", ""], getattr(pa, name)()) for name in ("string", "large_string", "string_view")},
    **{name: same([b"\xff\0", b""], getattr(pa, name)()) for name in ("binary", "large_binary", "binary_view")},
    "fixed binary": same([b"\xff\0", b"ab"], pa.binary(2)),
    **{
        f"decimal{bits}": (pa.array([Decimal("1.50"), Decimal(0)], getattr(pa, f"decimal{bits}")(9, 7)), [1.5, 0])
        for bits in (32, 64, 128, 256)
    },
    **{
        name: (pa.array([datetime.date.min, datetime.date.max], name), ["0001-01-01", "9999-12-31"])
        for name in ("date32", "date64")
    },
    **{
        kind: (pa.array([datetime.time(), NOON.time()], kind), [f"00:00:00.{digits}", f"12:30:00.{digits}"])
        for unit, digits in DIGITS.items()
        for kind in [f"time{32 if len(digits) == 3 else 64}[{unit}]"]
    },
    **{
        f"timestamp {unit} {zone}": (pa.array([NOON] * 2, pa.timestamp(unit, zone)), [text.format(digits)] * 2)
        for unit, digits in DIGITS.items()
        for zone, text in {
            None: "2024-01-15 12:30:00.{}",
            "UTC": "2024-01-15 12:30:00.{}Z",
            "Asia/Kolkata": "2024-01-15 18:00:00.{}+0530",
        }.items()
    },
    "local mean time": (
        pa.array([datetime.datetime(1900, 1, 1), NOON], pa.timestamp("ms", "Europe/Paris")),
        ["1900-01-01 00:00:00.000Z", "2024-01-15 13:30:00.000+0100"],
    ),
    **{f"duration {unit}": (pa.array([1, -2], pa.duration(unit)), ["1", "-2"]) for unit in DIGITS},
    "dictionary": (pa.array(["b", "a"]).dictionary_encode(), ["b", "a"]),
    "dictionary of bytes": (pa.array([b"\xff", b"a"]).dictionary_encode(), [b"\xff", b"a"]),
    "json": same(['{"a": 1}', "[]"], pa.json_()),
    "uuid": same([b"\xff" * 16, b"\0" * 16], pa.uuid()),
    "bool8": (pa.array([2, 0], pa.int8()).cast(pa.bool8()), [True, False]),
    "opaque": same([7, 8], pa.opaque(pa.int32(), "point", "vendor")),
}


def write(columns, **options):
    pq.write_table(pa.table(columns), "a.parquet", **options)


def as_lists(values, lengths):
    return pa.ListArray.from_arrays(np.cumsum([0, *lengths], dtype=np.int32), values)


# Where an array of two values may lie: how to put it there, the column's suffix, and what is read back.
PLACES = {
    "column": (lambda values: values, "", lambda a, b: [a, b]),
    "with nulls": (lambda values: pa.concat_arrays([values[:1], pa.nulls(1, values.type)]), "", lambda a, b: [[a], []]),
    "in a list": (lambda values: as_lists(values, [2, 0]), "", lambda a, b: [[a, b], []]),
    "in a struct": (lambda values: pa.StructArray.from_arrays([values], ["x"]), "/x", lambda a, b: [a, b]),
}


@pytest.mark.parametrize("place", PLACES)
def test_every_scalar_type_comes_back(convert, place):
    put, suffix, expect = PLACES[place]
    write({name: put(array) for name, (array, _) in SCALARS.items()})
    assert convert({}, "a.parquet") == [
        {name + suffix: expect(*values)[row] for name, (_, values) in SCALARS.items()} for row in (0, 1)
    ]


def test_every_scalar_type_comes_back_from_json_and_from_lists_of_structs(convert):
    write({name: as_lists(pa.StructArray.from_arrays([array], ["x"]), [2]) for name, (array, _) in SCALARS.items()})
    (flat,) = convert({}, "a.parquet")
    (texts,) = convert({}, "a.parquet", *(f"--type={name}=json" for name in SCALARS))
    for name, (array, values) in SCALARS.items():
        if name == "duration ns":
            values = ["0:00:00.000000001", "-1 day, 23:59:59.999999998"]
        elif pa.types.is_temporal(array.type) or pa.types.is_decimal(array.type) or name == "uuid":
            values = list(map(str, array.to_pylist()))
        assert flat[f"{name}/x"] == values, name
        values = [base64.b64encode(value).decode() if isinstance(value, bytes) else value for value in values]
        assert json.loads(texts[name]) == [{"x": value} for value in values], name
    assert convert.err.count("those of 'binary/x' are written in base64") == 1


def test_a_type_that_is_not_stored_is_named_once(convert, small_blocks):
    write({name: pa.concat_arrays([SCALARS[name][0]] * 50) for name in ("duration ms", "uuid", "opaque")})
    convert.run("a.parquet")
    for note in ("'duration ms' is a duration in milliseconds", "--type uuid=text", "has the type arrow.opaque"):
        assert convert.err.count(note) == 1
    rows = convert({}, "a.parquet", "--type", "duration ms=int", "--type", "uuid=text")
    assert rows[1] == {"duration ms": -2, "uuid": str(uuid.UUID(int=0)), "opaque": 8}


def test_every_kind_of_list_comes_back(convert):
    kinds = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view, lambda item: pa.list_(item, 2)]
    columns = {f"flat {n}": same([[1, 2], [3, 4]], kind(pa.int8())) for n, kind in enumerate(kinds)}
    columns |= {f"deep {n}": same([[[1], [2]], [[3], [4]]], kind(pa.list_(pa.int8()))) for n, kind in enumerate(kinds)}
    write({name: array for name, (array, _) in columns.items()})
    assert convert({}, "a.parquet") == [{name: values[row] for name, (_, values) in columns.items()} for row in (0, 1)]


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 2, 1, 3), (0, 3, 1, 2)])
def test_a_tensor_keeps_its_shape_and_axes(convert, axes):
    values = np.arange(48, dtype=np.float32).reshape(2, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.float32(), [2, 3, 4], permutation=[axis - 1 for axis in axes[1:]])
    write({"v": pa.ExtensionArray.from_storage(kind, pa.FixedSizeListArray.from_arrays(values.ravel(), 24))})
    assert [row["v"] for row in convert({}, "a.parquet")] == values.transpose(axes).tolist()
    assert convert.data.features["v"] == Tensor("float32", values.transpose(axes).shape[1:])


def test_int96_timestamps_before_1970_as_older_pyarrow_wrote_them(convert):
    times = pa.array([datetime.datetime(1960, 1, 1, 1), datetime.datetime(2400, 1, 1, 1)])
    write({"time": times}, use_deprecated_int96_timestamps=True, compression="none", use_dictionary=False)
    file, hour, day = Path("a.parquet"), 3600 * 10**9, 2436935
    old = file.read_bytes().replace(struct.pack("<qI", hour, day), struct.pack("<qI", -23 * hour, day + 1))
    assert struct.pack("<qI", -23 * hour, day + 1) in old
    file.write_bytes(old)
    convert.run("a.parquet")
    assert convert.column("time") == ["1960-01-01 01:00:00.000000000", "2400-01-01 01:00:00.000000000"]


def test_int96_timestamps_keep_their_years_and_nanoseconds(convert):
    far = pa.array([datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1, 1, 2, 3, 4), None])
    texts = ["9999-12-31 00:00:00.000000000", "1500-01-01 01:02:03.000004000"]
    columns = {
        "far": far,
        "near": pa.array([-1, 1, 0], pa.timestamp("ns")),
        "list": as_lists(far[:2], [2, 0, 0]),
        "map": pa.MapArray.from_arrays([0, 2, None, 2], ["a", "b"], pa.array([far[0].as_py(), NOON])),
    }
    write(columns, use_deprecated_int96_timestamps=True)
    convert.run("a.parquet")
    assert convert.column("far") == [texts[:1], texts[1:], []]
    assert convert.column("near")[:2] == ["1969-12-31 23:59:59.999999999", "1970-01-01 00:00:00.000000001"]
    assert convert.column("list") == [texts, [], []]
    assert (convert.column("map/a")[0], convert.column("map/b")[0]) == (texts[:1], [str(NOON)])


def test_nested_times_keep_their_nanoseconds_and_years(convert):
    fields = [pa.array([1], pa.time64("ns")), pa.array([253402300800000], pa.timestamp("ms"))]
    write({"v": as_lists(pa.StructArray.from_arrays(fields, ["time", "far"]), [1])})
    assert convert({}, "a.parquet") == [{"v/time": ["00:00:00.000000001"], "v/far": ["10000-01-01 00:00:00.000"]}]


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        (pa.duration("ns"), 10**9, "0:00:01"),
        (pa.timestamp("ns"), -1, "1969-12-31 23:59:59.999999999"),
        (pa.timestamp("ns", "Asia/Kolkata"), 1001, "1970-01-01 05:30:00.000001001+05:30"),
    ],
)
def test_nested_nanoseconds_do_not_depend_on_pandas(convert, kind, value, text):
    """`make test` runs this without pandas on a fresh machine, and with it after `make test-all`."""
    write({"v": as_lists(pa.StructArray.from_arrays([pa.array([value], kind)], ["x"]), [1])})
    assert convert({}, "a.parquet") == [{"v/x": [text]}]


@pytest.mark.parametrize("kind", [pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.date32()], ids=str)
def test_an_infinite_date_is_a_bad_row(convert, kind):
    largest = 2 ** (kind.bit_width - 1) - 1
    write({"v": pa.array([0, largest], kind)})
    assert "a.parquet, row 2: 'v' is a" in convert.fails({}, "a.parquet")
    assert convert({}, "a.parquet", "--type", "v=int") == [{"v": 0}, {"v": largest}]


MAP = pa.map_(pa.string(), pa.int64())


@pytest.mark.parametrize(
    ("kind", "regular", "irregular"),
    [
        (MAP, {"a": 1}, [["a", 1], ["a", 2]]),
        (pa.list_(pa.int64()), [1], [1, None]),
        (pa.list_(pa.struct({"a": pa.int64()})), [{"a": 1}], [{"a": 1}, None]),
        (pa.list_(pa.list_(pa.int64())), [[1]], [[1], [2, 3]]),
    ],
    ids=["repeated key", "null", "null object", "ragged"],
)
def test_an_irregular_column_becomes_json_with_one_warning(convert, small_blocks, kind, regular, irregular):
    values = [regular] * 50 + [list(map(tuple, irregular)) if kind == MAP else irregular]
    write(
        {"s": pa.StructArray.from_arrays([pa.array(values, kind), pa.array(range(51))], ["v", "n"])}, row_group_size=9
    )
    convert.run("a.parquet")
    assert list(map(json.loads, convert.column("s/v"))) == [regular] * 50 + [irregular]
    assert convert.column("s/n") == list(range(51))
    assert "a.parquet, row 51: " in convert.err and convert.err.count("'s/v' is stored as JSON text") == 1
    assert len(convert({}, "a.parquet", "--on-error", "skip")) == 50
    assert [reject["row"] for reject in convert.rejects] == [51]


def test_map_keys_of_any_type_are_kept(convert):
    keys = {"n": 7, "b": b"abc", "d": NOON.date(), "s": {"x": 1}}
    write({name: pa.MapArray.from_arrays([0, 1], pa.array([key]), [1]) for name, key in keys.items()})
    assert convert({}, "a.parquet") == [{"n/7": 1, "b/YWJj": 1, "d/2024-01-15": 1, "s": '[[{"x": 1}, 1]]'}]
