import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image as Pillow

from shardwright import registry
from shardwright.registry import Bytes, DataError, Image, Label, Tensor, Text, UsageError
from shardwright.registry._util.lazy import tf
from support import every_feature
from support.builds import numbers, problem_of
from support.every_feature import COUNT, KINDS, PLAIN, assert_same, expected, padded, picture


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return problem_of(numbers(203), splits={"train": 11}).generate_data(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    examples = [{"inputs": "x" * (n * n % 97), "targets": n % 2, "n": n} for n in range(150)]
    features = {"inputs": Text(Bytes()), "targets": Label(2), "n": Tensor()}
    return problem_of(examples, features=features, splits={"train": 3}).generate_data(tmp_path_factory.mktemp("data"))


def ns(dataset):
    return [step["n"].tolist() for step in dataset.as_numpy_iterator()]


@pytest.mark.parametrize(
    "names",
    [KINDS, PLAIN, ["n", "small", "grey", "double"], ["n", "boxes", "grey"]],
    ids=["all", "plain", "fixed", "plain with images"],
)
def test_every_feature_reads_back(tmp_path, names):
    data = every_feature.build(tmp_path, names)
    examples = list(data.as_tf_dataset().as_numpy_iterator())
    batches = list(data.as_tf_dataset(batch_size=3).as_numpy_iterator())
    assert [example["n"] for example in examples] == [example["n"] for example in data.examples()]
    assert [len(batch["n"]) for batch in batches] == [3, 3, 1]
    for name in names:
        for example in examples:
            assert_same(name, example[name], expected(name, example["n"]), text_as_bytes=True)
        for batch in batches:
            assert_same(name, batch[name], padded(name, batch["n"]), text_as_bytes=True)


def test_a_map_may_branch_on_a_tensor(data):
    def halve_even(example):
        if example["n"] % 2 == 0:
            return {"n": example["n"] // 2}
        return {"n": example["n"]}

    halved = [n if n % 2 else n // 2 for n in ns(data.as_tf_dataset())]
    assert ns(data.as_tf_dataset(map=halve_even)) == halved


def test_raw_types(tmp_path):
    types = "bool", "int8", "uint16", "uint32", "float16", "complex64", "datetime64[s]"
    example = {f"x{n}": np.array([0, -1]).astype(dtype) for n, dtype in enumerate(types)}
    features = {name: Tensor(value.dtype, 2, raw=True) for name, value in example.items()}
    data = problem_of([example], features=features).generate_data(tmp_path)
    (got,) = data.as_tf_dataset().as_numpy_iterator()
    for name, value in example.items():
        assert_same(name, got[name], value.astype("int64") if value.dtype.kind == "M" else value)


def test_a_subclass_is_read_in_its_own_way(tmp_path):
    class Shouted(Text):
        def read(self, name, stored):
            return super().read(name, stored).upper()

    data = problem_of([{"n": "é"}, {"n": "a\0"}], features={"n": Shouted()}, shuffle=False).generate_data(tmp_path)
    assert ns(data.as_tf_dataset(batch_size=2)) == [["É".encode(), b"A\0"]]


def test_adopted_records_that_lack_keys(tmp_path):
    records = [registry.serialize_example(example) for example in ({"w": 0.25, "tags": ["a"]}, {})]
    registry.write_records(records, tmp_path / "toy-train-00000-of-00001")
    features = {"w": Tensor("float32", default=1.0), "tags": Tensor("bytes", (None,), default=[])}
    data = problem_of([], features=features).generate_data(tmp_path)
    for (batch,) in (data.batches("train", 2), data.as_tf_dataset(batch_size=2).as_numpy_iterator()):
        assert {name: rows.tolist() for name, rows in batch.items()} == {"w": [0.25, 1], "tags": [[b"a"], [b""]]}


def test_shapes_are_known_ahead(tmp_path):
    spec = every_feature.build(tmp_path).as_tf_dataset(batch_size=2, drop_remainder=True).element_spec
    shapes = {"grey": [4, 5, 1], "any_image": [None, None, 4], "stereo": [3, 2], "sparse": [9], "huge": [None, 2]}
    assert {name: spec[name].shape.as_list() for name in shapes} == {name: [2, *rest] for name, rest in shapes.items()}


def test_feature_spec(tmp_path):
    data = every_feature.build(tmp_path)
    parsed = tf.io.parse_example(list(tf.data.TFRecordDataset(data.files("train"))), data.feature_spec())
    order = parsed["n"].numpy()
    assert len(order) == COUNT
    for name in ("wide", "boxes", "ids", "labels"):
        assert_same(name, parsed[name].numpy(), padded(name, order))
    assert_same("sparse", tf.sparse.to_dense(parsed["sparse"]).numpy(), padded("sparse", order))
    assert tf.io.parse_single_example(b"", {"weight": data.feature_spec()["weight"]})["weight"] == 0.5
    assert data.decode({name: parsed[name][0] for name in ("ids", "text")}) == {
        "ids": "a" * order[0],
        "text": "é" * order[0],
    }


@pytest.mark.parametrize("channels", [None, 1, 2, 3, 4])
def test_tensorflow_and_numpy_decode_images_identically(tmp_path, channels):
    files = []
    for kind, mode, extra in [
        *(("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        *(("JPEG", mode, {}) for mode in ("L", "RGB", "CMYK")),
        ("JPEG", "RGB", {"progressive": True}),
        ("PNG", "P", {"transparency": 0}),
        ("PNG", "L", {"transparency": 0}),
        ("PNG", "RGB", {"transparency": (0, 0, 0)}),
        ("GIF", "P", {}),
    ]:
        pixels = picture(0, 9, 17, 4)
        pixels[0] = 0
        Pillow.fromarray(pixels).convert("RGB" if mode == "P" else "RGBA").convert(mode).save(
            output := io.BytesIO(), kind, **extra
        )
        files.append({"image": output.getvalue(), "kind": f"{kind} {mode} {extra}"})
    data = problem_of(files, features={"image": Image((None, None, channels)), "kind": Text()}).generate_data(tmp_path)
    pairs = zip(data.examples(), data.as_tf_dataset().as_numpy_iterator(), strict=True)
    assert [ours["kind"] for ours, theirs in pairs if not np.array_equal(ours["image"], theirs["image"])] == []


def test_image_size_and_then_map_come_before_batching(tmp_path):
    examples = [{"image": np.full((3 + n, 9, n), 40 * n, np.uint8), "label": n} for n in (1, 2, 3, 4)]
    for with_alpha in examples[1::2]:
        with_alpha["image"][..., -1] = 255
    data = problem_of(examples, features={"image": Image(), "label": Label(5)}).generate_data(tmp_path)
    options = {"batch_size": 4, "as_supervised": True}
    ((images, labels),) = data.as_tf_dataset(image_size=(4, 6), map=lambda e: e | {"image": e["image"][1:]}, **options)
    assert (images.shape, images.dtype) == ((4, 3, 6, 3), tf.uint8)
    assert (40 * labels.numpy() == images.numpy().T).all()
    with pytest.raises(tf.errors.InvalidArgumentError, match="differ in their channels"):
        list(data.as_tf_dataset(**options))


@pytest.mark.parametrize(("shards", "compression"), [(3, "gzip"), (20, "zlib")])
def test_an_unshuffled_build_reads_in_the_generators_order(tmp_path, shards, compression):
    problem = problem_of(numbers(50), splits={"train": shards}, shuffle=False)
    assert ns(problem.generate_data(tmp_path, compression=compression).as_tf_dataset()) == list(range(50))


def test_a_shuffle_follows_its_seed_and_is_new_in_each_epoch(data):
    first, second = ns(data.as_tf_dataset(batch_size=203, shuffle=True, epochs=2))
    assert sorted(first) == sorted(second) == list(range(203))
    assert first != second
    again = data.as_tf_dataset(batch_size=203, shuffle=True)
    assert ns(again) == [first] != ns(again)  # Keras goes over a dataset once for each epoch.
    assert ns(data.as_tf_dataset(batch_size=203, shuffle=True, seed=1)) != [first]


def test_cardinality(data, texts):
    assert len(data.as_tf_dataset()) == 203
    assert len(data.as_tf_dataset(batch_size=100, epochs=2, shuffle=True)) == 6
    assert len(texts.as_tf_dataset(batch_size=40, drop_remainder=True, map=lambda example: example)) == 3
    assert data.as_tf_dataset(epochs=None).cardinality() == tf.data.INFINITE_CARDINALITY


def test_shares_match_the_numpy_reader(data):
    for index in range(4):
        wanted = sorted(example["n"] for example in data.examples(share=(index, 4)))
        assert sorted(ns(data.as_tf_dataset(share=(index, 4), shuffle=True, seed=index))) == wanted
        equal = data.as_tf_dataset(share=(index, 4), equal_shares=True, batch_size=10)
        assert len(equal) == len(ns(equal)) == 5
    assert ns(data.as_tf_dataset(share=(0, 500))) == []


def test_batches_by_token_count(texts):
    batches = list(texts.as_tf_dataset(batch_tokens=90).as_numpy_iterator())
    assert sorted(n for batch in batches for n in batch["n"]) == list(range(150))
    assert all(batch["inputs"].size <= 90 or len(batch["n"]) == 1 for batch in batches)
    assert len(batches) < 130
    assert np.concatenate([batch["inputs"].ravel() for batch in batches]).astype(bool).mean() > 0.9


def test_equal_shares_of_batches_by_token_count(texts):
    options = {"batch_tokens": 300, "shuffle": True}
    whole = ns(texts.as_tf_dataset(**options))
    for index in range(3):
        share = ns(texts.as_tf_dataset(share=(index, 3), equal_shares=True, **options))
        assert share == whole[: len(whole) // 3 * 3][index::3]


def test_pairs(texts):
    inputs, targets = next(iter(texts.as_tf_dataset(batch_size=5, as_supervised=True)))
    assert (inputs.ndim, targets.shape) == (2, (5,))
    inputs, targets = next(iter(texts.as_tf_dataset(as_supervised=(["inputs", "targets"], "n"))))
    assert inputs["targets"] == targets % 2
    cut = texts.as_tf_dataset(batch_tokens=50, map=lambda example: (example["inputs"][:10], example["targets"]))
    assert max(inputs.shape[1] for inputs, _ in cut) == 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size must"),
        ({"batch_size": 2, "batch_tokens": 9}, "not both"),
        ({"batch_tokens": 9}, "a feature that varies"),
        ({"image_size": 9}, "height, width"),
        ({"image_size": (9, 9)}, "has none"),
        ({"as_supervised": True}, "There are n"),
        ({"as_supervised": ("n", "m")}, "There are n"),
    ],
)
def test_bad_arguments(data, options, message):
    with pytest.raises(UsageError, match=message):
        data.as_tf_dataset(**options)


def test_a_url_that_tensorflow_cannot_open_reads_the_same(tmp_path, store):
    examples = [{"n": n, "z": b"\0" * n} for n in range(40)]  # Some records end in zero bytes.
    local, remote = (problem_of(examples, splits={"train": 3}).generate_data(folder) for folder in (tmp_path, store))
    for options in ({}, {"shuffle": True, "epochs": 2, "share": (1, 2), "batch_size": 4}):
        assert ns(remote.as_tf_dataset(**options)) == ns(local.as_tf_dataset(**options))
    assert len(remote.as_tf_dataset()) == 40
    assert all(
        step["z"] == b"\0" * step["n"] for step in remote.as_tf_dataset(shuffle=True).take(9).as_numpy_iterator()
    )


def test_damage(tmp_path):
    data = problem_of(numbers(9), shuffle=False).generate_data(tmp_path)
    path = Path(data.files("train")[0])
    records = list(registry.read_records(path))
    registry.write_records([b"\xff" * len(records[0]), *records[1:]], path)
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert ns(data.as_tf_dataset(on_error="skip", batch_size=4)) == [[1, 2, 3, 4], [5, 6, 7]]
    with pytest.raises(tf.errors.DataLossError, match="corrupted record"):
        list(data.as_tf_dataset())
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(DataError, match=f"{path.name} has"):
        data.as_tf_dataset()
