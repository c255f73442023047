"""The column-wise serialiser, held equal to TensorFlow's own messages."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from shardwright import registry
from shardwright.registry.records.columns import to_bytes
from shardwright.registry.records.serialize import serialize_batch
from shardwright.registry.records.values import flatten

ITEMS = {
    "int64": st.integers(-(2**63), 2**63 - 1) | st.integers(0, 300),
    "float": st.floats(width=32, allow_nan=False),
    "bytes": st.binary(max_size=200),
}
DTYPES = {"int64": np.int64, "float": np.float32, "bytes": object}
kinds = st.dictionaries(st.text(max_size=8), st.sampled_from(list(ITEMS)), min_size=1, max_size=4)


def rows_of(schema):
    return st.fixed_dictionaries({key: st.lists(ITEMS[kind], max_size=20) for key, kind in schema.items()})


def plain_example(schema, row):
    features = {key: tf.train.Feature(**{f"{kind}_list": {"value": row[key]}}) for key, kind in schema.items()}
    return tf.train.Example(features=tf.train.Features(feature=features))


@given(kinds.flatmap(lambda schema: st.tuples(st.just(schema), st.lists(rows_of(schema), min_size=1, max_size=5))))
def test_a_batch_equals_tensorflows_examples(case):
    schema, rows = case
    columns = {key: flatten([row[key] for row in rows]).column(kind) for key, kind in schema.items()}
    for record, row in zip(to_bytes(serialize_batch(columns, len(rows))), rows, strict=True):
        assert tf.train.Example.FromString(record) == plain_example(schema, row)
        assert len(record) == plain_example(schema, row).ByteSize()


@given(kinds.flatmap(lambda schema: st.tuples(st.just(schema), rows_of(schema))))
def test_one_example_equals_tensorflows_and_parses_back(case):
    schema, row = case
    typed = {key: np.array(values, DTYPES[schema[key]]) for key, values in row.items()}
    assert tf.train.Example.FromString(registry.serialize_example(typed)) == plain_example(schema, row)
    parsed = registry.parse_example(plain_example(schema, row).SerializeToString())
    assert {key: values.tolist() for key, values in parsed.items()} == row


@pytest.mark.parametrize(
    ("value", "kind", "stored"),
    [
        (0, "int64", [0]),
        ([], "int64", []),
        ([True, False], "int64", [1, 0]),
        (np.array([True, False]), "int64", [1, 0]),
        (np.uint8(200), "int64", [200]),
        (np.array(7), "int64", [7]),
        (np.arange(6, dtype=np.int32).reshape(2, 3).T, "int64", [0, 3, 1, 4, 2, 5]),
        (np.float16(0.5), "float", [0.5]),
        (3.0, "float", [3.0]),
        ([1, 0.5], "float", [1.0, 0.5]),
        ("café", "bytes", ["café".encode()]),
        (b"\0\0", "bytes", [b"\0\0"]),
        ("", "bytes", [b""]),
    ],
)
def test_to_example_takes_everyday_values(value, kind, stored):
    assert registry.to_example({"x": value}) == plain_example({"x": kind}, {"x": stored})


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (2**63, "does not fit int64"),
        (2**70, "does not fit 64 bits"),
        (1e300, "does not fit float32"),
        ([2**24 + 1, 0.5], "does not fit float32"),
        ([1, "a"], "mixes text and numbers"),
        ([[1], [2, 3]], "different shapes"),
        (None, "is None"),
        ({"a": 1}, "its own key"),
        ("\ud800", "not valid Unicode"),
        (1j, "no complex128 values"),
    ],
)
def test_a_value_that_would_change_is_refused(value, reason):
    with pytest.raises(registry.DataError, match=f"Feature 'x'.*{reason}"):
        registry.serialize_example({"x": value})


def test_the_order_of_keys_does_not_change_the_bytes():
    assert registry.serialize_example({"a": 1, "b": 2}) == registry.serialize_example({"b": 2, "a": 1})


def test_other_bytes_are_not_an_example():
    with pytest.raises(registry.DataError, match=r"not a tf\.Example"):
        registry.parse_example(b"\xff\xff\xff")


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint32, np.int64, np.float16, np.float32, np.float64])
def test_a_list_of_numpy_numbers_is_stored_like_the_same_python_numbers(dtype):
    numbers = np.random.default_rng(0).uniform(0, 100, 20).astype(dtype)
    assert registry.serialize_example({"n": [*numbers, 1]}) == registry.serialize_example({"n": [*numbers.tolist(), 1]})
