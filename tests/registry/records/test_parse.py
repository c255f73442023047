"""The batch parser gives what protobuf's parser gives, for any bytes."""

import random
import struct

import numpy as np
import pyarrow as pa
import pytest

from shardwright.registry import DataError, parse_example, serialize_example
from shardwright.registry.records import parse
from shardwright.registry.records.columns import kind_of, to_bytes
from shardwright.registry.records.example import kind_of_array
from shardwright.registry.records.parse import BadRecord, parse_batch
from shardwright.registry.records.serialize import serialize_batch

KEYS = {"": 3, "a": 3, "b": 2, "c": 1, "é/猫": 1, "k" * 200: 3}  # With the field number of each one's list.


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    return bytes([number << 3 | 2]) + varint(len(content)) + content


def random_list(rng, kind, odd):
    count = rng.choice([0, 1, 1, 2, 40])
    if kind == 1:
        return b"".join(field(1, rng.randbytes(rng.choice([0, 1, 5, 130]))) for _ in range(count))
    if kind == 2:
        items = [struct.pack("<f", rng.choice([rng.uniform(-9, 9), np.inf, -0.0])) for _ in range(count)]
    else:
        items = [varint(rng.getrandbits(rng.choice([1, 7, 8, 14, 15, 40, 63, 64]))) for _ in range(count)]
    if odd():
        return b"".join((b"\x0d" if kind == 2 else b"\x08") + item for item in items)
    return field(1, b"".join(items)) * (1 + odd()) if items or odd() else b""


def random_record(rng, oddness=0.0):
    """With `oddness`, it is legal but not as protobuf would write it."""

    def odd():
        return rng.random() < oddness

    def unknown():
        return rng.choice([b"\x28\x05", field(9, b"xy")]) if odd() else b""

    entries = []
    for key in rng.sample(sorted(KEYS), rng.randint(0, len(KEYS))) * (1 + odd()):
        values = field(KEYS[key], random_list(rng, KEYS[key], odd) + unknown()) if rng.random() < 0.9 else b""
        halves = [field(1, key.encode()), field(2, values + unknown())]
        entries.append(field(1, b"".join(halves[:: -1 if odd() else 1])))
    return field(1, b"".join(entries) + unknown()) * (1 + odd()) + unknown()


def assert_equal_to_protobuf(records):
    expected, kinds = [], {}
    for row, record in enumerate(records):
        try:
            expected.append(parse_example(record))
        except DataError:
            with pytest.raises(BadRecord, match=r"not a tf\.Example") as caught:
                parse_batch(records)
            assert caught.value.row == row
            return "refused"
        for key, values in expected[-1].items():
            kinds.setdefault(key, set()).update([kind_of_array(values)] if len(values) else [])
    if any(len(found) > 1 for found in kinds.values()):
        with pytest.raises(BadRecord, match="values after"):
            parse_batch(records)
        return "mixed"
    columns = parse_batch(records)
    assert list(columns) == sorted(kinds)
    for key, column in columns.items():
        column.validate(full=True)
        assert kinds[key] <= {kind_of(column)}
        assert repr(column.to_pylist()) == repr([each[key].tolist() if key in each else None for each in expected])
    return "parsed"


@pytest.mark.parametrize("count", [0, 1, 3, 60])
def test_ordinary_records_need_no_protobuf(count, monkeypatch):
    monkeypatch.delattr(parse, "_rewrite")
    rng = random.Random(count)
    for _ in range(15):
        assert assert_equal_to_protobuf([random_record(rng) for _ in range(count)]) == "parsed"


@pytest.mark.parametrize("others", [0, 24])
def test_unusual_layouts(others):
    rng = random.Random(others)
    plain = [random_record(rng) for _ in range(others)]
    for _ in range(80):
        assert assert_equal_to_protobuf([*plain[:5], random_record(rng, 0.06), *plain[5:]]) == "parsed"


@pytest.mark.parametrize("others", [0, 20])
def test_damaged_bytes(others):
    rng = random.Random(others)
    plain = [serialize_example({"a": [1, 300, -1], "b": [0.5], "c": [b"x", b""]})] * others
    outcomes = []
    for _ in range(700):
        record = bytearray(rng.choice([random_record(rng), *plain[:1]]))
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(record) + 1)
            new = bytes([rng.choice([0, 1, 0x0A, 0x12, 0x1A, 0x80, 0xFF, rng.randrange(256)])])
            record[at : at + rng.choice([0, 1, 1, 1, 1, 999])] = new * rng.choice([0, 1, 1, 1, 1, 11])
        at = rng.choice([0, others])
        outcomes.append(assert_equal_to_protobuf([*plain[:at], bytes(record), *plain[at:]]))
    assert min(outcomes.count("refused"), outcomes.count("parsed")) > 30


@pytest.mark.parametrize("packed", [b"\xff" * 9 + b"\x7f", b"\xff" * 10 + b"\x01", b"\x80\x00", b"\x01\x80"])
def test_odd_varints(packed):
    assert_equal_to_protobuf([field(1, field(1, field(1, b"a") + field(2, field(3, field(1, packed)))))])


def test_another_type_names_its_row_and_an_empty_list_fits_any():
    records = [serialize_example({"a": value}) for value in ([], 0.5, [], "text")]
    assert parse_batch(records[:3])["a"].to_pylist() == [[], [0.5], []]
    with pytest.raises(BadRecord, match="'a' holds bytes values after float values") as caught:
        parse_batch(records)
    assert caught.value.row == 3


def test_it_is_the_inverse_of_serializing_and_takes_a_slice():
    records = [serialize_example({"n": [n] * (n % 3), "text": "x" * n * 200}) for n in range(100)]
    assert to_bytes(serialize_batch(parse_batch(pa.array(records, pa.large_binary())[7:]), 93)) == records[7:]


def test_parse_example_gives_all_of_a_sequence_example():
    import tensorflow as tf

    message = tf.train.SequenceExample()
    message.context.feature["id"].int64_list.value.append(7)
    for key, step in (("frames", [1, 2]), ("frames", [3]), ("id", [4])):
        message.feature_lists.feature_list[key].feature.add().int64_list.value.extend(step)
    values = parse_example(message.SerializeToString())
    assert values.pop("id").tolist() == [7]
    assert {key: [step.tolist() for step in steps] for key, steps in values.items()} == {
        "frames": [[1, 2], [3]],
        "id (steps)": [[4]],
    }


def alike_record(rng):
    size = rng.choice([1, 2, 100, rng.randrange(105, 135)])  # Around where a length takes a second byte.
    numbers = [rng.getrandbits(rng.choice([7, 14, 21, 28, 29, 63])) for _ in range(rng.choice([1, 30]))]
    return serialize_example({"a": [*numbers, -1][:size], "b": [0.5] * (size // 4 + 1), "é": rng.randbytes(size - 1)})


def test_small_batches_of_alike_records_take_the_short_path(monkeypatch):
    monkeypatch.delattr(parse, "_columns")
    monkeypatch.setattr(parse, "_VARINTS_AT_ONCE", 7)
    rng = random.Random(0)
    for count in (1, 2, 64, 64):
        records = [alike_record(rng) for _ in range(count)]
        assert assert_equal_to_protobuf(records) == "parsed"
        assert parse_batch(records, {"b"}) == {"b": parse_batch(records)["b"]}


def test_damage_to_alike_records():
    rng, outcomes = random.Random(0), []
    for _ in range(1500):
        records = [alike_record(rng) for _ in range(rng.randint(1, 2))]
        record = bytearray(records.pop())
        record[rng.randrange(rng.choice([16, len(record)]))] = rng.choice([0, 1, 0x0A, 0x1A, 0x80, rng.randrange(256)])
        records.insert(rng.randint(0, 1), bytes(record))
        outcomes.append(assert_equal_to_protobuf(records))
    assert min(outcomes.count("refused"), outcomes.count("parsed")) > 100
