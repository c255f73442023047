import gzip
import struct

import numpy as np
import pytest

from shardwright import registry
from support.images import digest, golden, noise, record_digests, shared_files
from support.text import built, checked

IMAGES, LABELS = noise(5, 28, 28), np.array([9, 0, 3, 3, 1], np.uint8)


def idx(array):
    return gzip.compress(struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes())


def files(prefix="", images=IMAGES, labels=LABELS):
    return {
        f"{prefix}{split}-{kind}-ubyte.gz": idx(array[rows])
        for split, rows in (("train", slice(None)), ("t10k", slice(3, None)))
        for kind, array in (("images-idx3", images), ("labels-idx1", labels))
    }


@pytest.mark.parametrize(
    ("name", "prefix", "held_out", "first_label"),
    [
        ("mnist", "", "test", "9"),
        ("image_mnist", "", "dev", "9"),
        ("fashion_mnist", "fashion-", "test", "Ankle boot"),
        ("image_fashion_mnist", "fashion-", "dev", "Ankle boot"),
    ],
)
def test_each_name_reads_its_own_files_from_one_folder(tmp_path, name, prefix, held_out, first_label):
    both = files("", 255 - IMAGES) | files("fashion-", 255 - IMAGES) | files(prefix)
    data = checked(name, tmp_path, both) if name == "mnist" else built(name, tmp_path, both)
    assert data.splits == {"train": 5, held_out: 2}
    assert np.array_equal([example["image"] for example in data.examples()], IMAGES[..., None])
    assert [example["image/class/label"] for example in data.examples(held_out)] == [3, 1]
    assert data.decode(next(data.examples()))["image/class/label"] == first_label


def test_fashion_mnist_never_reads_mnist_files(tmp_path):
    with pytest.raises(registry.DownloadError, match="fashion-train-images"):
        built("fashion_mnist", tmp_path, files())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": LABELS[:4]}, r"\(5, 28, 28\).*\(4,\)"),
        ({"images": LABELS}, "one label for each image"),
        ({"images": IMAGES[:, :20]}, r"\(20, 28\)"),
        ({"labels": LABELS + 1}, "label 10 is not between"),
    ],
)
def test_mismatched_files_are_rejected(tmp_path, change, message):
    with pytest.raises(registry.DataError, match=message):
        built("mnist", tmp_path, files(**change))


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("kind", ["images", "labels"])
@pytest.mark.parametrize(("name", "other"), [("mnist", "fashion_mnist"), ("fashion_mnist", "mnist")])
def test_a_real_file_of_the_other_dataset_is_rejected_even_when_trusted(shared, tmp_path, name, other, kind, split):
    prefix = "fashion-" * (name == "fashion_mnist")
    strays = {file: path for file, path in shared_files(shared, other, prefix).items() if kind in file}
    with pytest.raises(registry.DataError, match=f"{kind}.* is a file of .*MNIST, not of"):
        built(name, tmp_path, shared_files(shared, name, prefix) | strays, splits=[split])


def test_fashion_equals_t2t(shared, tmp_path):
    data = built("image_fashion_mnist", tmp_path, shared_files(shared, "fashion_mnist", "fashion-"), shards=None)
    assert digest(shared, data) == golden(shared, "image_fashion_mnist")


def test_the_digits_equal_t2t(shared, tmp_path):
    data = built("mnist", tmp_path, shared_files(shared, "mnist"))
    assert data.splits == {"train": 60_000, "test": 10_000}
    assert record_digests(shared, data) == ["44a3e23f5ee30a46", "dd3c4d88593411d0"]  # Of T2T's image_mnist.
