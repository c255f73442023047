import gzip
import pickle
import zlib
from pathlib import Path

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry import Tensor

ARRAYS = {
    "data": np.arange(600, dtype=np.uint8).reshape(100, 2, 3),
    "target": np.arange(100, dtype=">i4"),
    "weight": np.asfortranarray(np.arange(200).reshape(100, 2) / 4),
    "name": np.array([f"é{n}" for n in range(100)]),
}
ROWS = [{name: array[n].tolist() for name, array in ARRAYS.items()} for n in range(100)]


def save_hdf5(file, **arrays):
    import h5py

    with h5py.File(file, "w") as root:
        for name, array in arrays.items():
            root[name] = array.tolist() if array.dtype.kind == "U" else array


@pytest.mark.parametrize(
    "save",
    [
        np.savez,
        np.savez_compressed,
        lambda file, **arrays: np.savez(file, **arrays | {"name": arrays["name"].astype(object)}),
        lambda file, **arrays: pickle.dump(arrays | {"name": arrays["name"].tolist(), "DESCR": "About"}, file),
        lambda file, **arrays: file.write(gzip.compress(pickle.dumps(arrays, 2))),
        pytest.param(save_hdf5, marks=pytest.mark.full),
    ],
)
def test_arrays_keep_their_values_shapes_and_types(convert, small_blocks, save):
    with open("data", "w+b") as file:
        save(file, **ARRAYS, target_names=np.array(["a", "b"]))
    convert.run("data")
    assert convert.rows() == ROWS
    assert convert.data.features["data"] == Tensor("uint8", (2, 3))
    assert "target_names" in convert.err


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


def test_a_pickle_runs_no_code(convert):
    np.savez("b.npz", data=np.array([Touches()]))
    assert "can run code" in convert.fails({"a.pkl": pickle.dumps({"data": [Touches()]})})
    assert "can run code" in convert.fails({}, "b.npz")
    assert not Path("touched").exists()


def test_a_column_of_text_and_bytes_is_stored_as_bytes(convert):
    assert convert({"a.pkl": pickle.dumps({"v": ["é", b"\xff"]})}) == [{"v": "é".encode()}, {"v": b"\xff"}]


def test_arrays_named_like_splits(convert):
    np.savez("a.npz", x_train=np.eye(3), y_train=[0, 1, 2], x_test=np.ones((1, 3)), y_test=[7])
    convert.run("a.npz")
    assert convert.column("y") == [0, 1, 2] and convert.rows("test") == [{"x": [1, 1, 1], "y": 7}]


def test_arrays_of_different_lengths_and_damage_are_rejected(convert):
    np.savez("a.npz", x=np.arange(300), y=np.arange(4))
    assert "x has 300, y has 4" in convert.fails({}, "a.npz")
    assert len(convert({}, "a.npz", "--columns", "y")) == 4
    np.save("b.npy", np.arange(300))
    assert "truncated" in convert.fails({"c.npy": Path("b.npy").read_bytes()[:-8]})


EXAMPLES = [{"ids": list(range(n % 4)), "x": n / 2, "blob": b"\xff" * n, "kind": "ab"[n % 2]} for n in range(100)]
RECORDS = [registry.serialize_example(example) for example in EXAMPLES]


def records_of(convert):
    data = convert.data
    return [record for split in data.splits for file in data.files(split) for record in registry.read_records(file)]


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zlib.compress])
def test_tfrecords_are_resharded_split_and_recompressed_as_they_are(convert, small_blocks, compress):
    registry.write_records(RECORDS, "plain")
    flags = "--shards", "3", "--compression", "gzip", "--shuffle", "--holdout", "0.2"
    convert({"theirs-00000-of-00001": compress(Path("plain").read_bytes())}, *flags)
    assert sorted(records_of(convert)) == sorted(RECORDS)
    assert len(convert.data.files("train")) == 3 and convert.data.splits["dev"] > 5


def test_tfrecord_keys_can_be_selected_and_typed(convert):
    registry.write_records(RECORDS, "a.tfrecord")
    assert convert({}, "a.tfrecord", "--columns", "x", "--label", "kind")[1] == {"kind": "b", "x": 0.5}
    assert "record 2: 'blob'" in convert.fails({}, "a.tfrecord", "--type", "blob=text")


def test_a_key_that_is_always_empty_keeps_its_type(convert):
    record = registry.serialize_example({"n": 1, "boxes": np.zeros(0, np.float32)})
    registry.write_records([record], "a.tfrecord")
    convert.run("a.tfrecord")
    assert records_of(convert) == [record]


def test_damaged_records_fail_or_are_listed(convert, small_blocks):
    registry.write_records([*RECORDS[:50], b"\xff\xff", *RECORDS[50:]], "plain")
    content = bytearray(Path("plain").read_bytes())
    content[content.index(RECORDS[80]) + 5] ^= 1
    files = {"a.tfrecord": bytes(content)}
    assert "a.tfrecord, record 51" in convert.fails(files)
    convert(files, "--on-error", "skip")
    assert records_of(convert) == RECORDS[:80] + RECORDS[81:]
    assert convert.skipped == {"bad row": 2}
