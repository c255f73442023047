import pickle
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry import Bytes, DataError, Image, Label, Tensor, Text, UsageError
from shardwright.registry.dataset.streaming import numpy_reader
from support import every_feature
from support.builds import numbers, problem_of
from support.every_feature import COUNT, KINDS, PLAIN, assert_same, expected, padded, picture


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return problem_of(numbers(203), splits={"train": 11}, shuffle=False).generate_data(tmp_path_factory.mktemp("data"))


def ns(steps):
    return [step["n"].tolist() for step in steps]


@pytest.mark.parametrize("names", [KINDS, PLAIN], ids=["one by one", "at once"])
def test_every_feature_reads_back(tmp_path, names, monkeypatch):
    data = every_feature.build(tmp_path, names)
    if names is PLAIN:
        monkeypatch.delattr(numpy_reader.Decoder, "example")
    examples, batches = list(data.examples()), list(data.batches("train", 3))
    assert sorted(ns(examples)) == list(range(COUNT))
    assert sum(ns(batches), []) == ns(examples)  # noqa: RUF017
    for name in names:
        for example in examples:
            assert_same(name, example[name], expected(name, example["n"]))
        for batch in batches:
            assert_same(name, batch[name], padded(name, batch["n"]))
            assert batch[name].flags.writeable


@pytest.mark.parametrize("shards", [1, 3, 20, 60])
def test_an_unshuffled_build_reads_in_the_generators_order(tmp_path, shards):
    data = problem_of(numbers(50), splits={"train": shards}, shuffle=False).generate_data(tmp_path)
    assert ns(data.examples()) == list(range(50))


@pytest.mark.parametrize("shuffle", [True, 30, 2])
def test_a_shuffle_follows_its_seed_and_is_new_in_each_epoch(data, shuffle):
    both = ns(data.examples(shuffle=shuffle, seed=1, epochs=2))
    assert sorted(both[:203]) == sorted(both[203:]) == list(range(203))
    assert both[:203] != both[203:]
    assert both[:203] == ns(data.examples(shuffle=shuffle, seed=1)) != ns(data.examples(shuffle=shuffle, seed=2))


def test_a_shuffle_mixes_shards_and_positions(data):
    first = ns(data.examples(shuffle=True))[:30]
    assert len({n % 11 for n in first}) >= 5
    assert max(first) - min(first) > 150


@pytest.mark.parametrize("count", [2, 7, 30, 250])
def test_shares_hold_each_example_once_whatever_their_seeds(data, count):
    shares = [ns(data.examples(share=(index, count), shuffle=True, seed=index)) for index in range(count)]
    assert sorted(n for share in shares for n in share) == list(range(203))
    assert {len(share) for share in shares} <= {203 // count, 203 // count + 1}


def test_equal_shares_make_equal_numbers_of_batches(data):
    def counts(**options):
        return {len(list(data.batches("train", 10, share=(index, 4), **options))) for index in range(4)}

    assert counts() == {5, 6}
    assert counts(equal_shares=True) == {5}
    assert len(set(ns(data.examples(share=(3, 4), equal_shares=True, shuffle=True, epochs=3)))) == 51


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": 40},
        {"shuffle": True, "share": (1, 2), "equal_shares": True},
        {"share": (1, 3), "drop_remainder": True},
        {"shuffle": True, "on_error": "skip"},
    ],
)
def test_start_resumes_exactly(data, options):
    whole = ns(data.batches("train", 16, epochs=3, **options))
    for start in (1, 4, 7, 12, 13, 14, len(whole) - 1, len(whole), 999):
        assert ns(data.batches("train", 16, epochs=3, start=start, **options)) == whole[start:]


def test_resuming_reads_no_earlier_epoch(data):
    assert ns(islice(data.examples(epochs=None, start=203 * 10**9 + 202), 2)) == [202, 0]


def test_a_batch_never_spans_epochs(data):
    assert list(map(len, ns(data.batches("train", 100, epochs=2)))) == [100, 100, 3] * 2
    assert list(map(len, ns(data.batches("train", 100, epochs=2, drop_remainder=True)))) == [100] * 4
    assert list(data.batches("train", 300, epochs=None, drop_remainder=True)) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"share": (2, 2)}, "share is"),
        ({"share": 1}, "share is"),
        ({"epochs": 0}, "epochs must"),
        ({"seed": None}, "seed must"),
        ({"start": -1}, "start must"),
        ({"shuffle": "yes"}, "shuffle"),
        ({"on_error": "ignore"}, "on_error is"),
        ({"on_error": "skip", "equal_shares": True}, "cannot stay equal"),
        ({"split": "dev"}, "no split 'dev'. It has train"),
    ],
)
def test_bad_arguments_fail_immediately(data, options, message):
    with pytest.raises(UsageError, match=message):
        data.examples(**options)


def test_decode_and_encode(tmp_path):
    features = {"inputs": Text(Bytes()), "tags": Label(["a", "b"], many=True)}
    examples = [{"inputs": "é", "tags": []}, {"inputs": "longer", "tags": ["b", "a"]}]
    data = problem_of(examples, features=features, shuffle=False).generate_data(tmp_path)
    batch = next(data.batches("train", 2))
    assert [data.decode({name: rows[row] for name, rows in batch.items()}) for row in (0, 1)] == examples
    assert list(map(data.encode, examples)) == list(registry.read_records(data.files("train")[0]))
    assert registry.parse_example(data.encode({"inputs": "é"}))["inputs"].tolist() == [
        *data.vocab("inputs").encode("é"),
        1,
    ]
    with pytest.raises(DataError, match="'tags': the label 'c'"):
        data.encode({"tags": ["c"]})
    assert next(pickle.loads(pickle.dumps(data)).examples())["inputs"].tolist() == [0xC5, 0xAB, 1]


def test_a_subclass_that_reads_in_its_own_way_skips_the_fast_path(tmp_path):
    class Doubled(Tensor):
        def read(self, name, stored):
            return 2 * super().read(name, stored)

    data = problem_of(numbers(3), features={"n": Doubled()}, shuffle=False).generate_data(tmp_path)
    assert ns(data.batches("train", 3)) == [[0, 2, 4]]


def test_padding_never_adds_channels(tmp_path):
    examples = [{"image": picture(0, 2, 2, channels)} for channels in (1, 3)]
    data = problem_of(examples, features={"image": Image()}).generate_data(tmp_path)
    with pytest.raises(DataError, match="'image' differ in their channels"):
        next(data.batches("train", 2))


def test_records_larger_than_a_block(tmp_path):
    examples = [{"n": n, "x": np.full(400_000, n, np.float32)} for n in range(4)]
    data = problem_of(examples, splits={"train": 2}).generate_data(tmp_path, compression="gzip")
    (batch,) = data.batches("train", 4, shuffle=True)
    assert batch["x"][:, -1].tolist() == batch["n"].tolist()
    assert sorted(batch["n"]) == [0, 1, 2, 3]


def test_neither_building_nor_reading_imports_tensorflow(tmp_path):
    program = (
        "import sys; from shardwright import registry\n"
        "class Toy(registry.Problem):\n  def generator(self, split, context): yield {'n': 1}\n"
        "assert list(Toy().generate_data(sys.argv[1]).batches('train', 2)) and registry.names()\n"
        "assert not {'tensorflow', 'tensorflow_datasets'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
    assert (tmp_path / "toy/1.0.0/dataset_info.json").exists()
