import os
import pickle
import random
from collections import OrderedDict

import numpy as np
import pytest

from shardwright.problems.formats.safe_pickle import load_pickle
from shardwright.registry import DataError

PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)
GRID = np.arange(24).reshape(2, 3, 4)
ARRAYS = [
    *(GRID.astype(dtype) for dtype in ("bool", "uint8", ">i4", "float16", "float64", "complex64", "S3", "U3", object)),
    *(GRID.T, GRID.transpose(1, 0, 2), GRID[:, ::2], GRID.astype(object).T, GRID[:0], np.array(1.5)),
    np.array([[1, 2], [3]], object),
    np.array(["猫", ""]),
]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_arrays_round_trip(protocol):
    loaded = load_pickle(pickle.dumps({"arrays": ARRAYS}, protocol), "f")["arrays"]
    assert [(array.shape, array.tolist()) for array in loaded] == [(array.shape, array.tolist()) for array in ARRAYS]
    assert [array.dtype for array in loaded] == [array.dtype.newbyteorder("=") for array in ARRAYS]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_plain_values_round_trip(protocol):
    scalars = [np.float32(2), np.int64(-1), np.str_("a"), np.str_(""), np.True_]
    value = {b"\xff": [1, 2.5, None, "猫", b"", 2**70, 1j], ("a", 1): OrderedDict(a={1}), "scalars": scalars}
    assert load_pickle(pickle.dumps(value, protocol), "f") == value


def test_an_array_from_python_2():
    data = (
        b"\x80\x02}U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x02\x85cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89U\x02\x01\xfetbs."
    )
    assert load_pickle(data, "f")["data"].tolist() == [1, 254]


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_function_is_called(tmp_path, protocol):
    call = Calls(os.mkdir, (str(tmp_path / "made"),))
    for value in (call, {"data": np.array([call], object)}):
        with pytest.raises(DataError, match=r"f holds '\w+\.mkdir'.*numpy\.savez"):
            load_pickle(pickle.dumps(value, protocol), "f")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros(1, "i4,f4"), "type 'V8'"),
        (np.ma.masked_array([1], [True]), "numpy.ma"),
        (Calls(np.ndarray, ((1,), np.dtype(object), b"\1" * 8)), "numpy.ndarray"),
        (Calls(bytes, (2**40,)), "not a valid pickle"),
    ],
    ids=["records", "masked", "bytes as pointers", "huge"],
)
def test_what_cannot_be_built_safely_is_rejected(value, message):
    with pytest.raises(DataError, match=message):
        load_pickle(pickle.dumps(value), "f")


def test_a_recursive_list_is_rejected_and_one_that_is_shared_is_built_once():
    shared, endless = [], []
    for _ in range(100):
        shared = [shared, shared]
    left, right = load_pickle(pickle.dumps(shared), "f")
    assert left is right
    endless.append(endless)
    with pytest.raises(DataError, match="RecursionError"):
        load_pickle(pickle.dumps(endless), "f")


@pytest.mark.filterwarnings("ignore")
def test_damage_raises_only_data_error():
    data, seeded = pickle.dumps({"data": GRID, "names": ["a", b"b"]}, 2), random.Random(0)
    for cut in range(len(data)):
        with pytest.raises(DataError, match=r"^f "):
            load_pickle(data[:cut], "f")
    refused = 0
    for _ in range(1000):
        at = seeded.randrange(len(data))
        try:
            load_pickle(data[:at] + seeded.randbytes(1) + data[at + 1 :], "f")
        except DataError:
            refused += 1
    assert refused > 300
