import numpy as np
import pytest

from shardwright.registry import Audio, Image, Label, Sparse, Tensor, Text, serialize_example
from shardwright.registry.inspect.shard_names import by_split
from shardwright.registry.inspect.validate import Validator
from shardwright.registry.records.parse import parse_batch

PNG = {"x/encoded": b"\x89PNG\r\n\x1a\n....", "x/format": "png", "x/height": 2, "x/width": 3}


@pytest.mark.parametrize(
    "feature, good, bad, words",
    [
        (Text(), {"x": "é"}, {"x": b"\xe9"}, "not UTF-8"),
        (Tensor("string", (None,)), {"x": ["a", "b"]}, {"x": [b"a", b"\xff"]}, "not UTF-8"),
        (Tensor("uint8"), {"x": 255}, {"x": 256}, "256, outside uint8"),
        (Tensor("bool"), {"x": 1}, {"x": 2}, "2, outside bool"),
        (Tensor("float32", (None, 2)), {"x": [0.5] * 4}, {"x": [0.5] * 3}, "3 values"),
        (Tensor("int64", default=3), {}, {"x": [1, 2]}, "2 values"),
        (Tensor("float64", (2,), raw=True), {"x": bytes(16)}, {"x": bytes(17)}, "bytes for float64"),
        (Tensor("int64", (None, None)), {"x": [1, 2], "x/shape": [2, 1]}, {"x": [1], "x/shape": [2, 1]}, "x/shape"),
        (Label(2, default=-1), {"x": -1}, {"x": -2}, "label -2"),
        (Label(2, many=True), {"x": np.zeros(0, int)}, {"x": [0, -1]}, "label -1"),
        (Sparse(4), {"x/indices": [3], "x/values": [0.5]}, {"x/indices": [4], "x/values": [0.5]}, "index 4"),
        (Sparse(4), {"x/indices": [3], "x/values": [0.5]}, {"x/indices": [1, 2], "x/values": [0.5]}, "one value"),
        (Image((2, 3, 1)), PNG, PNG | {"x/encoded": b"<html>"}, "not an image file"),
        (Image((2, 3, 1)), PNG, PNG | {"x/width": 4}, "size 4"),
        (Audio(8000), {"x": b"RIFF\0\0\0\0WAVEfmt"}, {"x": b"OggS"}, "not a WAV file"),
    ],
)
def test_only_the_bad_row_is_reported(feature, good, bad, words):
    columns = parse_batch([serialize_example(example) for example in (good, good, bad, good)])
    ((row, reason),) = Validator({"x": feature}, {}).violations(columns, 4).items()
    assert row == 2 and words in reason


@pytest.mark.parametrize(
    "location, split",
    [
        ("/d/wmt_train-holdout-00000-of-00001", "holdout"),
        ("/d/mnist-test.tfrecord-00000-of-00001", "test"),
        ("/d/validation-00003-of-00128", "validation"),
        ("/test/coco_VAL2017.record", "val"),
        ("/d/test/part-0.tfrecord", "test"),
        ("/d/latest/retrieval.tfrecord", "train"),
    ],
)
def test_the_split_of_a_file_is_in_its_name(location, split):
    assert by_split([location]) == {split: [location]}
