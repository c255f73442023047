"""Valid and invalid feature declarations, and their round trip through a manifest."""

import json

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry import Audio, Bytes, DataError, Ids, Image, Label, Sparse, Subwords, Tensor, Text, UsageError
from shardwright.registry.features import schema
from support import every_feature


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Tensor("float64"), "raw=True"),
        (lambda: Tensor("uint64"), "raw=True"),
        (lambda: Tensor("text"), "not a Tensor type"),
        (lambda: Tensor("int64", (-1,)), "sizes or None"),
        (lambda: Tensor("string", raw=True), "for numbers"),
        (lambda: Text(8192), "takes a vocabulary"),
        (lambda: Text(separator="|"), "needs a vocabulary"),
        (lambda: Ids(), "takes the vocabulary"),
        (lambda: Label("ab"), "list of names"),
        (lambda: Label({"a", "b"}), "in the order"),
        (lambda: Label([0, 1]), "list of names"),
        (lambda: Label(2.0), "list of names"),
        (lambda: Label(["a", "a"]), "duplicate names"),
        (lambda: Image((28, 28)), "height, width, channels"),
        (lambda: Image((-1, -1, 3)), "height, width, channels"),
        (lambda: Audio(44.1), "sample_rate must"),
        (lambda: Audio(8000, channels=0), "channels must"),
        (lambda: Sparse(0), "size must"),
        (lambda: Sparse(3, "string"), "holds numbers"),
        (lambda: schema.check_features({"a": Text}), "such as Text"),
        (lambda: schema.check_features({"a": Image(), "a/width": Tensor()}), "both store"),
    ],
)
def test_an_invalid_declaration(declare, message):
    with pytest.raises(UsageError, match=message):
        declare()


@pytest.mark.parametrize(
    "feature",
    [
        *(feature for name, (feature, _) in every_feature.KINDS.items() if name != "prices"),
        Tensor("bytes", default=b"\xff"),
        Tensor(np.int8, [np.int64(2)], default=[1, 2]),
        Text(Subwords(300), eos=False, prefix="a", separator="b"),
        Ids(Bytes()),
        Label(np.array(["a", "b"]), default=np.int64(0)),
        Image(np.zeros((1, 2, 3)).shape, upright=False),
        Image((np.int64(2), None, 3)),
        Audio(np.int32(8000)),
    ],
)
def test_a_feature_survives_json(feature):
    described = json.loads(json.dumps({"x": schema.feature_to_json("x", feature)}))
    assert schema.features_from_json(described) == {"x": feature}


def test_a_feature_whose_plugin_is_missing_reads_as_stored(tmp_path, monkeypatch, caplog):
    every_feature.build(tmp_path, ["n", "prices"])
    monkeypatch.delitem(schema._types, schema.type_name(every_feature.Cents))
    for example in registry.load("every", tmp_path).examples():
        assert example["prices/cents"].tolist() == [125] * (example["n"] % 3)
    assert "No plugin offers" in caplog.text


def test_labels_decode():
    assert Label(["a"], default=-1).decode(np.int64(-1)) is None
    assert Label(["a", "b"], many=True).decode(np.array([1, 0, -1])) == ["b", "a"]
    for wrong in (-1, 2, [0, 1], 0.5):
        with pytest.raises(DataError):
            Label(["a", "b"]).decode(wrong)
