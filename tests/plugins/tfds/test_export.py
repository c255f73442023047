"""TFDS reads our shards in place."""

import errno
import logging
import shutil

import numpy as np
import pytest

from shardwright.registry import Bytes, Image, Label, Mask, Sequence, Tensor, Text, storage
from shardwright.registry._util.lazy import tf
from support import every_feature
from support.builds import numbers, problem_of
from support.every_feature import COUNT, KINDS, NAMES, assert_same, expected, picture
from support.inspecting import run


def value_of(name, example):
    """What TFDS has no class for comes as it is stored, and takes one more step."""
    feature = KINDS[name][0]
    if isinstance(feature, Image):
        return example[f"{name}/encoded"]
    if name in ("grid", "raw_grid"):
        return example[name].reshape(example[f"{name}/shape"])
    if name in ("mono", "stereo"):
        samples = tf.audio.decode_wav(example[name]).audio.numpy()
        return samples[:, 0] if name == "mono" else samples
    if name == "sparse":
        return np.bincount(example["sparse/indices"], example["sparse/values"], 9).astype(np.float32)
    return example["prices/cents"] / 100 if name == "prices" else example[name]


def test_every_feature_reads_back(tfds, tmp_path):
    every_feature.build(tmp_path)
    dataset, info = tfds.load("every:1.0.0", split="train", data_dir=tmp_path, with_info=True)
    examples = list(tfds.as_numpy(dataset))
    assert sorted(example["n"] for example in examples) == list(range(COUNT))
    assert info.features["label"].names == info.features["labels"].names == NAMES
    for example in examples:
        for name in KINDS.keys() - {"photo"}:
            assert_same(name, value_of(name, example), expected(name, example["n"]), text_as_bytes=True)
        # TFDS decodes a JPEG in a quicker and rougher way.
        assert np.abs(value_of("photo", example).astype(int) - expected("photo", example["n"])).max() < 10


def test_sequences_masks_and_raw_ids_read_back(tfds, tmp_path):
    step = {"camera": Image((2, 2, 3)), "action": Tensor("float32", (2,)), "grip": Label(NAMES), "said": Text()}
    features = {"steps": Sequence(step), "ids": Text(Bytes(), raw=True), "mask": Mask(), "depth": Image(bits=16)}
    steps = {"camera": picture(0, 3, 2, 2, 3), "action": np.eye(3, 2), "grip": [2, 0, 1], "said": ["a", "", "b"]}
    mask, depth = np.array([[0, 15], [1, 200]]), np.full((2, 2, 1), 60000, np.uint16)
    examples = [{"steps": steps, "ids": "a", "mask": mask, "depth": depth}]
    problem_of(examples, features=features).generate_data(tmp_path, workers=1)
    (example,) = tfds.as_numpy(tfds.load("toy:1.0.0", split="train", data_dir=tmp_path))
    wanted = {
        "steps/camera/encoded": steps["camera"],
        "steps/action": steps["action"],
        "steps/grip": steps["grip"],
        "steps/said": [b"a", b"", b"b"],
        "steps/row_lengths": 3,
        "ids": [ord("a") + 2, 1],
        "mask/encoded": mask[..., None],
        "depth/encoded": depth,
    }
    np.testing.assert_equal({key: example[key] for key in wanted}, wanted)


def test_counts_slices_and_pairs_in_a_folder_that_was_moved(tfds, tmp_path):
    examples = [{"image": picture(n, 2, 2), "label": n} for n in range(50)]
    problem = problem_of(
        {"train": examples, "dev": examples[:2], "test": []},
        "mnist",  # TFDS has one of this name too.
        features={"image": Image((2, 2, 1)), "label": Label(50)},
        splits={"train": 3, "dev": 4, "test": 1},
        homepage="https://example.org",
    )
    order = [example["label"] for example in problem.generate_data(tmp_path / "a").examples()]
    moved = shutil.move(tmp_path / "a", tmp_path / "b")
    builder = tfds.builder_from_directory(moved / "mnist/1.0.0")
    assert {name: split.num_examples for name, split in builder.info.splits.items()} == {
        "train": 50,
        "dev": 2,
        "test": 0,
    }
    assert builder.info.homepage == "https://example.org"
    head, dev = tfds.load("mnist:1.0.0", split=["train[:10%]", "dev"], data_dir=moved, as_supervised=True)
    assert [label for _, label in head] == order[:5]
    assert [np.array_equal(image, picture(int(label), 2, 2, 1)) for image, label in dev] == [True, True]


def test_a_new_build_replaces_the_files(tfds, tmp_path):
    problem_of(numbers(3)).generate_data(tmp_path)
    problem_of([{"m": 0.5}] * 5).generate_data(tmp_path, force=True, shards=2)
    assert list(tfds.as_numpy(tfds.load("toy", split="train", data_dir=tmp_path))) == [{"m": 0.5}] * 5


def test_each_version_gives_its_own_build(tfds, tmp_path):
    def build(version, names, **settings):
        problem = problem_of([{"label": "cat"}], version=version, features={"label": Label(names)})
        problem.generate_data(tmp_path, **settings)

    def read(name):
        dataset, info = tfds.load(name, split="train", data_dir=tmp_path, with_info=True)
        return [example["label"] for example in tfds.as_numpy(dataset)], info.features["label"].names

    build("1.0.0", ["cat", "dog"])
    build("2.0.0", ["dog", "cat"])
    assert read("toy:1.0.0") == ([0], ["cat", "dog"])
    assert read("toy:2.0.0") == read("toy") == ([1], ["dog", "cat"])
    run("remove", "toy:1.0.0", "--data-dir", tmp_path)
    assert read("toy:1.0.0") == ([1], ["dog", "cat"])  # With no true 1.0.0, that is the newest.
    build("1.0.0", ["cat", "dog"], compression="gzip")
    assert [path.name for path in (tmp_path / "toy").iterdir()] == ["2.0.0"]
    assert read("toy:2.0.0") == ([1], ["dog", "cat"])


@pytest.mark.parametrize(
    ("settings", "split", "reason"),
    [
        ({"compression": "gzip"}, "train", "compressed"),
        ({"name": "a-b"}, "train", "lowercase letters"),
        ({}, "all", "'all'"),
    ],
)
def test_an_unreadable_build_is_logged_once_and_leaves_no_stale_files(tmp_path, caplog, settings, split, reason):
    caplog.set_level(logging.INFO, "shardwright")
    problem_of(numbers(3)).generate_data(tmp_path)
    for force in (True, False):
        data = problem_of({split: numbers(3)}).generate_data(tmp_path, force=force, **settings)
    assert caplog.text.count("tfds.load cannot read") == caplog.text.count(reason) == 1
    assert not list((tmp_path / data.name).rglob("*.json"))


@pytest.mark.parametrize("theirs", ["toy", "toy/cats/1.png", "toy/1.0.0/dataset_info.json", "toy/3.0.1/features.json"])
def test_other_files_of_that_name_are_left_alone(tmp_path, caplog, theirs):
    caplog.set_level(logging.INFO, "shardwright")
    (path := tmp_path / theirs).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{}")
    problem_of(numbers(3)).generate_data(tmp_path)
    assert [file for file in (tmp_path / "toy").rglob("*") if file.is_file()] in ([path], [])
    assert path.read_text() == "{}"
    assert "in the way" in caplog.text


@pytest.mark.parametrize("has_files", [True, False])
def test_a_current_build_in_a_read_only_folder_is_quiet(tmp_path, caplog, monkeypatch, has_files):
    problem = problem_of(numbers(3))
    problem.generate_data(tmp_path)
    if not has_files:
        shutil.rmtree(tmp_path / "toy")

    def refuse(*arguments, **options):  # Permissions would not hold for root.
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(storage, "writing", refuse)
    assert problem.generate_data(tmp_path).splits == {"train": 3}
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
