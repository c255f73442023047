"""An open dataset reads the build that was opened, or says that it was replaced. It never gives a mix."""

import pickle
from itertools import islice
from types import SimpleNamespace

import pytest

from shardwright import registry
from shardwright.registry import DataError, Tensor, storage
from shardwright.registry.build import publish
from shardwright.registry.dataset.streaming import tf_stream
from shardwright.registry.dataset.streaming.order import Order
from support.builds import numbers, problem_of

COUNT = 60
OLD, NEW = 1000, 2000  # Numbers of one width, so that both builds' shards have the same sizes.


def build(folder, start, shards=3, dev=False, **settings):
    examples = {"train": numbers(COUNT, start)} | ({"dev": numbers(1)} if dev else {})
    problem = problem_of(examples, splits=dict.fromkeys(examples, shards), features={"n": Tensor("int64")})
    return problem.generate_data(folder, force=True, **settings)


def each_of(view):
    return (view[index % len(view)] for index in range(9 * COUNT))


def in_tf(**options):
    return lambda data: data.as_tf_dataset(epochs=None, **options).as_numpy_iterator()


READERS = {
    "view": lambda data: each_of(data["train"]),
    "pickled view": lambda data: each_of(pickle.loads(pickle.dumps(data["train"]))),
    "cached view": lambda data: each_of(data["train"].cached(storage.tmp_dir())),
    "examples": lambda data: data.examples(epochs=None),
    "shuffled share": lambda data: data.examples(epochs=None, shuffle=8, share=(1, 2)),
    "skipping": lambda data: data.examples(epochs=None, on_error="skip"),
    "tf.data": in_tf(),
    "tf.data shuffled share": in_tf(shuffle=8, share=(1, 2)),
    "tf.data skipping": in_tf(on_error="skip"),
}


def assert_never_new(reading):
    with pytest.raises(Exception, match=r"toy in .* was replaced"):
        for example in islice(reading, 8 * COUNT):
            assert OLD <= example["n"] < OLD + COUNT


@pytest.mark.parametrize("read_first", [0, 5])
@pytest.mark.parametrize("reader", READERS)
def test_a_rebuild_with_equal_sizes(tmp_path, reader, read_first):
    old = build(folder := tmp_path / "a [b]", OLD)
    reading = READERS[reader](old)
    assert len(list(islice(reading, read_first))) == read_first
    assert build(folder, NEW).manifest.shards[0].size == old.manifest.shards[0].size
    assert_never_new(reading)


@pytest.mark.parametrize("reader", ["view", "cached view", "examples", "tf.data"])
def test_a_rebuild_in_a_bucket(store, reader):
    reading = READERS[reader](build(store, OLD))
    next(reading)
    build(store, NEW)
    assert_never_new(reading)


@pytest.mark.parametrize("reader", ["view", "examples", "tf.data"])
def test_a_rebuild_with_other_shards(tmp_path, reader):
    reading = READERS[reader](build(tmp_path, OLD))
    build(tmp_path, NEW, shards=2)
    assert_never_new(reading)


@pytest.mark.parametrize("reader", ["view", "examples", "tf.data"])
def test_a_rebuild_that_stopped_while_its_files_were_moving(tmp_path, reader, monkeypatch):
    reading, move = READERS[reader](build(folder := tmp_path / "a [b]", OLD)), storage.move

    def stop_at_the_second(source, target):
        if target.endswith("00001-of-00003"):
            raise KeyboardInterrupt
        move(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(storage, "move", stop_at_the_second)
        build(folder, NEW)
    assert_never_new(reading)

    new = registry.load("toy", folder)  # Its files are in two places, and move again under this reader.
    reading = READERS[reader](new)
    seen = [next(reading)["n"]]
    publish.finish_pending(new._layout)
    assert sorted(seen + [example["n"] for example in islice(reading, COUNT - 1)]) == list(range(NEW, NEW + COUNT))


@pytest.mark.parametrize("reader", ["view", "examples", "tf.data"])
def test_a_rebuild_that_keeps_the_split_or_a_tag_disturbs_nothing(tmp_path, reader):
    data = build(tmp_path, OLD)
    plain, tagged = READERS[reader](data), READERS[reader](data.tag("kept"))
    build(tmp_path, OLD, dev=True)
    assert {example["n"] for example in islice(plain, 2 * COUNT)} == set(range(OLD, OLD + COUNT))
    build(tmp_path, NEW)
    assert {example["n"] for example in islice(tagged, 2 * COUNT)} == set(range(OLD, OLD + COUNT))


def test_a_rebuild_between_the_check_and_the_read(tmp_path, monkeypatch):
    data, open_read = build(tmp_path, OLD), storage.open_read

    def rebuild_first(location):
        monkeypatch.setattr(storage, "open_read", open_read)
        build(tmp_path, NEW)
        return open_read(location)

    monkeypatch.setattr(storage, "open_read", rebuild_first)
    with pytest.raises(DataError, match="was replaced"):
        next(data.examples())


def test_tf_data_stays_a_graph_that_can_be_saved_and_resumed(tmp_path):
    import tensorflow as tf

    steps = build(tmp_path, OLD).as_tf_dataset(shuffle=8, share=(1, 2), batch_size=4)
    assert b"PyFunc" not in steps._as_serialized_graph().numpy()
    first, second = iter(steps), iter(steps)
    next(first)
    saved = tf.train.Checkpoint(steps=first).save(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(steps=second).restore(saved)
    assert [batch["n"].numpy().tolist() for batch in second] == [batch["n"].numpy().tolist() for batch in first]


def test_tf_data_checks_every_block_where_tensorflow_reads_a_bucket(tmp_path, monkeypatch):
    """TensorFlow reads gs:// by name, range after range. A local folder stands in for it."""
    monkeypatch.setattr(tf_stream, "storage", SimpleNamespace(is_remote=lambda location: True))
    monkeypatch.setattr(tf_stream, "_tensorflow_reads", lambda location: True)
    monkeypatch.setattr(tf_stream, "_CHECKED_AT_ONCE", 100)
    data = build(tmp_path, OLD, shards=1)
    assert [example["n"] for example in data.as_tf_dataset()] == [example["n"] for example in data.examples()]
    monkeypatch.setattr(tf_stream, "MB", 64)  # Small blocks, so that most of the one shard is still to be read.
    reading = tf_stream.tf_record_stream(Order(data.manifest, "train"), data._layout).as_numpy_iterator()
    next(reading)
    build(tmp_path, NEW, shards=1)
    assert_never_new(map(registry.parse_example, reading))
