"""What a batch is padded with, the true sizes of its values, and what `batch_tokens` counts."""

import pickle

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry import Audio, Bytes, Image, Label, Sequence, Tensor, Text
from shardwright.registry._util.lazy import tf
from shardwright.registry.features.reading.decoder import Decoder
from shardwright.registry.features.reading.lengths import choose_length_fields, measure_lengths
from support import every_feature
from support.builds import problem_of
from support.every_feature import COUNT, KINDS, assert_same, expected, padded, picture

FEATURES = {
    "y": Label(3, many=True),
    "text": Text(Bytes()),
    "sound": Audio(8000),
    "image": Image((None, None, 3)),
    "price": Tensor("float32", (None,), default=[]),
    "n": Tensor(),
}
EXAMPLES = [
    {
        "y": y,
        "text": text,
        "sound": np.ones(samples, np.int16),
        "image": picture(n, n + 1, 2, 3),
        "price": price,
        "n": n,
    }
    for n, (y, text, samples, price) in enumerate([([0, 2], "ab", 40, 0.0), ([1], "", 5, None), ([], "abc", 50, 5.5)])
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    problem = problem_of(EXAMPLES, features=FEATURES)
    return problem.generate_data(tmp_path_factory.mktemp("batches"), shuffle=False, workers=1)


@pytest.fixture(params=["numpy", "tf"])
def read(request, data):
    """A function that reads all examples as one batch."""

    def in_numpy(map=None, **options):
        if map is None:
            return next(data.batches("train", 3, **options))
        decoder = Decoder(data.loaded_features(), **options)
        return decoder.batch([data.encode(example) for example in EXAMPLES], lambda example, row: map(example))

    def in_tf(**options):
        return next(data.as_tf_dataset(batch_size=3, **options).as_numpy_iterator())

    return in_numpy if request.param == "numpy" else in_tf


def test_lengths_gives_the_true_size_of_all_that_varies(read):
    batch = read(lengths=True)
    assert {name: batch[name].tolist() for name in batch.keys() - FEATURES.keys()} == {
        "y/length": [2, 1, 0],
        "text/length": [3, 1, 4],
        "sound/length": [40, 5, 50],
        "image/shape": [[1, 2, 3], [2, 2, 3], [3, 2, 3]],
        "price/length": [1, 0, 1],
    }


def test_padding_replaces_a_features_own(read):
    batch = read(padding={"y": -100, "price": float("nan"), "image": 255})
    assert batch["y"].tolist() == [[0, 2], [1, -100], [-100, -100]]
    np.testing.assert_array_equal(batch["price"], [[0], [np.nan], [5.5]])
    assert (batch["image"][0, 1:] == 255).all()
    assert batch["text"][1].tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("padding", "message"),
    [
        ({"txet": 1}, "Did you mean text"),
        ({"image": -100}, "holds uint8 values"),
        ({"y": 0.5}, "holds int64 values"),
        ({"y": "none"}, "holds int64 values"),
        (-100, "maps names to values"),
    ],
)
def test_padding_that_cannot_work_is_refused(read, padding, message):
    with pytest.raises(registry.UsageError, match=message):
        read(padding=padding)


def test_a_renamed_label_keeps_its_padding(read, caplog):
    assert read(map=lambda e: {"labels": e["y"]})["labels"].tolist() == [[0, 2], [1, -1], [-1, -1]]
    assert read(map=lambda e: (e["n"], e.pop("y")))[1].tolist() == [[0, 2], [1, -1], [-1, -1]]
    assert not caplog.messages


def test_a_computed_label_gets_a_warning_that_names_padding(read, caplog):
    def shift(example):
        return {"labels": example["y"][1:]}

    batch = read(map=shift, padding={"labels": -100}, lengths=True)
    assert (batch["labels"].tolist(), batch["labels/length"].tolist()) == ([[2], [-100], [-100]], [1, 0, 0])
    assert not caplog.messages
    read(map=shift)
    assert ["padding={'labels': -1}" in message for message in caplog.messages] == [True]


def test_a_missing_number_that_looks_like_zero_gets_one_warning(data, caplog):
    list(data.batches("train", 3, lengths=True))
    list(data.batches("train", 3, padding={"price": -1}))
    assert not caplog.messages
    list(data.batches("train", 3, epochs=2))
    assert ["no 'price'" in message and "lengths=True" in message for message in caplog.messages] == [True]


def test_batch_tokens_on_audio_needs_length_of(data):
    with pytest.raises(registry.UsageError, match=r"'text', 'sound'.*length_of="):
        data.as_tf_dataset(batch_tokens=60)
    batches = list(data.as_tf_dataset(batch_tokens=60, length_of="sound").as_numpy_iterator())
    assert sorted(batch["sound"].shape for batch in batches) == [(1, 5), (1, 40), (1, 50)]
    with pytest.raises(registry.UsageError, match="single value"):
        data.as_tf_dataset(batch_tokens=60, length_of="n")


@pytest.mark.parametrize(
    ("names", "chosen"),
    [
        (["text", "y", "image", "n"], ("text",)),
        (["sound", "y", "image"], ("sound",)),
        (["y", "n"], ("y",)),
        (["steps", "n"], ("steps",)),
        (["text", "sound"], "length_of"),
        (["steps", "price"], "length_of"),
        (["image", "n"], "there is none"),
    ],
)
def test_the_default_length_is_the_only_sensible_one(names, chosen):
    features = {name: FEATURES.get(name, Sequence({"a": Tensor(), "b": Text(Bytes())})) for name in names}
    if isinstance(chosen, tuple):
        assert choose_length_fields(features, None) == chosen
    else:
        with pytest.raises(registry.UsageError, match=chosen):
            choose_length_fields(features, None)


def test_lengths_are_measured_from_records(data):
    records = list(map(data.encode, EXAMPLES))
    for names, lengths in ((["sound"], [40, 5, 50]), (["y"], [2, 1, 0]), (["text", "y", "price"], [3, 1, 4])):
        assert measure_lengths(data.features, names, records).tolist() == lengths


def test_a_map_may_return_lists_numbers_and_text(data):
    def describe(example, row):
        return {"ids": list(range(row)), "row": row, "inner": {"name": "x" * row, "half": np.full(row, 0.5)}}

    batch = Decoder(data.loaded_features(), fields="n").batch(list(map(data.encode, EXAMPLES)), describe)
    assert_same("ids", batch["ids"], np.array([[0, 0], [0, 0], [0, 1]]))
    assert (batch["row"].tolist(), batch["inner"]["name"].tolist()) == ([0, 1, 2], ["", "x", "xx"])
    assert batch["inner"]["half"].tolist() == [[0, 0], [0.5, 0], [0.5, 0.5]]


def test_each_feature_decodes_alone_after_pickling(tmp_path):
    data = every_feature.build(tmp_path, workers=1)
    records = [data.encode({name: KINDS[name][1](n)[0] for name in KINDS}) for n in range(COUNT)]
    for name, feature in data.loaded_features().items():
        batch = pickle.loads(pickle.dumps(Decoder(data.loaded_features(), [name], lengths=True))).batch(records)
        assert_same(name, batch[name], padded(name, range(COUNT)))
        assert batch[name].flags.writeable
        shapes = np.array([np.shape(expected(name, n)) for n in range(COUNT)])
        if len(np.unique(shapes, axis=0)) > 1:
            sizes = batch.get(f"{name}/length", batch.get(f"{name}/shape")).reshape(COUNT, -1)
            assert sizes.tolist() == shapes[:, : sizes.shape[1]].tolist(), name
        if feature.shape_when_read is not None:
            assert (len(feature.shape_when_read), feature.dtype_when_read) == (shapes.shape[1], batch[name].dtype)


def test_a_users_ragged_tensor_is_left_ragged(data):
    dataset = data.as_tf_dataset(batch_size=3, map=lambda e: {"r": tf.RaggedTensor.from_tensor(e["y"][None])})
    assert next(iter(dataset))["r"].to_list() == [[[0, 2]], [[1]], [[]]]
