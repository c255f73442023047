"""Which record goes where."""

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright import registry
from support.builds import column, contents, numbers, problem_of


class Ranges(registry.Problem):
    sizes: list[int] = [3, 0, 8]

    def parts(self, split, context):
        return [[sum(self.sizes[:at]), size] for at, size in enumerate(self.sizes)]

    def generator(self, split, context):
        return numbers(context.part[1], start=context.part[0])


def shards_of(data, split="train"):
    records = map(registry.read_records, data.files(split))
    return [[int(registry.parse_example(record)["n"][0]) for record in shard] for shard in records]


@settings(max_examples=25)
@given(
    st.lists(st.integers(0, 30), min_size=1, max_size=5).filter(sum), st.integers(1, 20), st.none() | st.integers(1, 60)
)
def test_lanes_equal_one_writers_round_robin(tmp_path_factory, sizes, shards, most):
    folder = tmp_path_factory.mktemp("data")
    data = Ranges(sizes=sizes).generate_data(folder, shards=shards, max_cases=most, shuffle=False, workers=1)
    wanted = list(range(sum(sizes)))[:most]
    assert shards_of(data) == [wanted[shard::shards] for shard in range(shards)]
    assert column(data) == wanted


def test_shuffling_stays_within_each_shard_and_follows_the_seed(tmp_path):
    builds = [shards_of(problem_of(numbers(200)).generate_data(tmp_path, shards=2, seed=seed)) for seed in (1, 2, 1)]
    assert builds[0] == builds[2] != builds[1]
    for shards in builds:
        assert shards != list(map(sorted, shards)) == [list(range(0, 200, 2)), list(range(1, 200, 2))]


def test_across_splits_deals_one_stream_over_all_shards():
    problem = problem_of(numbers(10), splits={"train": 3, "dev": 1}, dealing="across_splits", shuffle=False)
    data = problem.generate_data()
    assert (shards_of(data), shards_of(data, "dev")) == ([[0, 4, 8], [1, 5, 9], [2, 6]], [[3, 7]])


def test_by_part_makes_a_shard_of_each_part():
    class ByPart(Ranges):
        dealing, shuffle = "by_part", False

    assert shards_of(ByPart().generate_data(workers=1)) == [[0, 1, 2], [], list(range(3, 11))]


def test_shard_size_picks_the_number_of_shards(tmp_path):
    problem = problem_of([{"n": n, "pad": bytes(1000)} for n in range(1000)])
    sized = problem.generate_data(tmp_path / "sized", shard_size="100KB")
    sizes = [shard.size for shard in sized.manifest.shards]
    assert 85 * 1024 < min(sizes) <= max(sizes) <= 102 * 1024
    assert shards_of(sized) == shards_of(problem.generate_data(tmp_path / "counted", shards=len(sizes)))


@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_tensorflow_reads_every_record(compression):
    data = problem_of(numbers(100)).generate_data(shards=3, compression=compression)
    records = tf.data.TFRecordDataset(data.files("train"), (compression or "").upper())
    parsed = tf.io.parse_example(list(records.as_numpy_iterator()), {"n": tf.io.FixedLenFeature([], tf.int64)})
    assert sorted(parsed["n"].numpy()) == list(range(100))


def test_fewer_shards_leave_none_of_the_old_ones(tmp_path):
    problem_of(numbers(20), name="toy-two").generate_data(tmp_path)
    for shards in (3, 2):
        problem_of(numbers(20)).generate_data(tmp_path, shards=shards)
    assert list(contents(tmp_path)) == [
        "toy-train-00000-of-00002",
        "toy-train-00001-of-00002",
        "toy-two-train-00000-of-00001",
        "toy-two.manifest.json",
        "toy-two.train.index",
        "toy.manifest.json",
        "toy.train.index",
    ]
