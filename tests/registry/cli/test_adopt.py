import pytest

from shardwright import registry
from support.builds import column, contents, numbers
from support.inspecting import run, write_examples


def write_set(folder, name="theirs", examples=None):
    write_examples(folder / f"{name}-train-00000-of-00002", examples or numbers(3))
    write_examples(folder / f"{name}-train-00001-of-00002", examples or numbers(2, 3))
    write_examples(folder / f"{name}-dev-00000-of-00001", examples or numbers(1, 9))


def test_by_name_and_then_damage_is_noticed(tmp_path):
    write_set(tmp_path)
    before = contents(tmp_path)
    assert "--adopt" in run("verify", "theirs", "--data-dir", tmp_path, code=2).err
    assert "theirs is adopted" in run("verify", "theirs", "--data-dir", tmp_path, "--adopt").out
    data = registry.load("theirs", tmp_path)
    assert (column(data), column(data, "dev")) == ([0, 1, 2, 3, 4], [9])
    assert contents(tmp_path).items() > before.items()
    write_examples(tmp_path / "theirs-dev-00000-of-00001", numbers(1, 8))
    assert "already exists" in run("verify", "theirs", "--data-dir", tmp_path, "--adopt", code=2).err
    assert "SHA-256" in run("verify", "theirs", "--data-dir", tmp_path, code=1).out


def test_files_of_any_name(tmp_path):
    write_examples(tmp_path / "pets_train.tfrecord.gz", [{"ids": [1, 2], "note": "a"}, {"ids": [3]}])
    write_examples(tmp_path / "pets_val.tfrecord.gz", [{"ids": []}])
    assert "--name" in run("verify", tmp_path / "*.gz", "--adopt", code=2).err
    assert run("verify", tmp_path / "*.gz", "--adopt", "--name", "pets", "--json").json["examples"] == 3
    data = registry.load("pets", tmp_path)
    assert data.splits == {"train": 2, "val": 1} and data.manifest.compression == "gzip"
    assert [{key: value.tolist() for key, value in example.items()} for example in data.examples()] == [
        {"ids": [1, 2], "note": [b"a"]},
        {"ids": [3], "note": []},
    ]
    run("verify", "pets", "--data-dir", tmp_path)
    assert run("show", "pets", "--data-dir", tmp_path, "--json").lines[1] == {"ids": [3], "note": []}


@pytest.mark.parametrize("by_files", [False, True])
def test_a_problems_name_brings_its_features(tmp_path, by_files):
    name = "sentiment_imdb_characters"
    target = [tmp_path / "*-of-*"] if by_files else [name, "--data-dir", tmp_path]
    write_set(tmp_path, name, [{"inputs": [ord("a") + 2, 1], "targets": 5}])
    assert "holds the label 5" in run("verify", *target, "--adopt", code=1).err
    write_set(tmp_path, name, [{"inputs": [ord("a") + 2, 1], "targets": 1}])
    run("verify", *target, "--adopt")
    assert run("show", name, "--data-dir", tmp_path, "--json", "-n", 1).lines == [{"inputs": "a", "targets": "pos"}]


@pytest.mark.parametrize("by_files", [False, True])
@pytest.mark.parametrize(
    "spoil, words",
    [
        (lambda path: path.unlink(), "incomplete"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "ends inside a record"),
        (lambda path: write_examples(path.with_name("theirs-train-00000-of-00001"), numbers(1)), "mixes sets"),
        (lambda path: write_examples(path, [{"n": "text"}]), "holds bytes values after int64"),
        (lambda path: write_examples(path.with_name("a.gz"), numbers(1)).replace(path), "mix compressions"),
    ],
)
def test_what_is_not_whole_is_refused(tmp_path, by_files, spoil, words):
    write_set(tmp_path)
    spoil(tmp_path / "theirs-train-00001-of-00002")
    target = [tmp_path / "theirs-*"] if by_files else ["theirs", "--data-dir", tmp_path]
    assert words in run("verify", *target, "--adopt", code=1).err
    assert not (tmp_path / "theirs.manifest.json").exists()


@pytest.mark.full
def test_sequence_examples_that_tensorflow_wrote(tmp_path):
    import tensorflow as tf

    path = str(tmp_path / "clips-train-00000-of-00001")
    with tf.io.TFRecordWriter(path, "GZIP") as writer:
        for steps in ([], [[1, 2], [3]], [[1], [2, 3]], [[1, 2], [3]]):
            example = tf.train.SequenceExample()
            example.context.feature["title"].bytes_list.value.append(b"clip")
            for step in steps:
                example.feature_lists.feature_list["frames"].feature.add().int64_list.value.extend(step)
            writer.write(example.SerializeToString())
    assert run("show", path, "--json").lines[1] == {"title": "clip", "frames": [[1, 2], [3]]}
    assert "4 records" in run("verify", path).out
    assert run("info", path, "--json").json["keys"]["frames (steps)"]["records"] == 3
    assert run("report", path, "--json", "-o", tmp_path / "r.html").json["duplicates"]["train"]["exact"] == 1
    assert "SequenceExamples" in run("verify", path, "--adopt", code=1).err
