import os
import pickle

import numpy as np
import pytest

from shardwright import registry
from support.images import digest, golden, noise, record_digests
from support.text import built, checked

IMAGES = noise(6, 32, 32, 3)
PLANES = IMAGES.transpose(0, 3, 1, 2).reshape(6, -1)
BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
FINE, COARSE = ["apple", "bear", "crab"], ["fruit", "animals"]


def ten(edition, **changes):
    """One image a batch, labelled with its position; upstream's members are not in order either."""
    if edition == "binary":
        members = {f"{name}.bin": bytes([n]) + PLANES[n].tobytes() for n, name in enumerate(BATCHES)}
    else:
        members = {name: pickle.dumps({b"data": PLANES[n : n + 1], b"labels": [n]}) for n, name in enumerate(BATCHES)}
    suffix = ".bin" if edition == "binary" else ""
    members |= {name + suffix: content for name, content in changes.items()}
    folder = "cifar-10-batches-" + {"binary": "bin", "python": "py"}[edition]
    kept = {f"{folder}/{name}": content for name, content in reversed(members.items()) if content is not None}
    return {f"cifar-10-{edition}.tar.gz": kept}


def hundred(edition):
    if edition == "binary":
        batch = b"\1\2" + PLANES[0].tobytes() + b"\0\0" + PLANES[1].tobytes()
        members = {"train.bin": batch, "test.bin": batch}
        members |= {"fine_label_names.txt": "\n".join(FINE) + "\n\n", "coarse_label_names.txt": "\r\n".join(COARSE)}
    else:
        batch = pickle.dumps({"data": PLANES[:2], "fine_labels": [2, 0], "coarse_labels": [1, 0]})
        meta = pickle.dumps({"fine_label_names": FINE, "coarse_label_names": COARSE})
        members = {"train": batch, "test": batch, "meta": meta}
    return {f"cifar-100-{edition}.tar.gz": {f"cifar-100-{edition}/{name}": data for name, data in members.items()}}


@pytest.mark.parametrize(
    ("build", "name", "edition", "held_out"),
    [(checked, "cifar10", "python", "test"), (built, "image_cifar10", "binary", "dev")],
)
def test_either_edition_gives_the_pixels_in_order(tmp_path, build, name, edition, held_out):
    data = build(name, tmp_path, ten(edition))
    examples = [*data.examples("train"), *data.examples(held_out)]
    assert np.array_equal([example["image"] for example in examples], IMAGES)
    assert [example["image/class/label"] for example in examples] == list(range(6))


@pytest.mark.parametrize("edition", ["binary", "python"])
@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("cifar100", {"image/class/label": "crab", "image/class/coarse_label": "animals"}),
        ("image_cifar100", {"image/class/label": "crab"}),
        ("image_cifar20", {"image/class/label": "animals"}),
    ],
)
def test_the_names_of_the_labels_come_from_the_archive(tmp_path, name, labels, edition):
    data = built(name, tmp_path, hundred(edition))
    first = data.decode(next(data.examples()))
    assert np.array_equal(first.pop("image"), IMAGES[0])
    assert first == labels


@pytest.mark.parametrize(
    ("edition", "content", "message"),
    [
        ("binary", None, "data_batch_3.bin.*Did you mean"),
        ("binary", b"\0" * 3000, "data_batch_3.bin is not a series of 3073-byte records"),
        ("python", pickle.dumps([1]), "data_batch_3 is not a dict with data, labels"),
        ("python", pickle.dumps({"data": [1], "labels": [1]}), "data_batch_3 does not hold rows"),
        ("python", pickle.dumps({"data": PLANES, "labels": [1]}), "data_batch_3.*one length"),
        ("python", pickle.dumps({"data": os.getcwd}), r"data_batch_3 holds '\w+.getcwd'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_batch_is_named(tmp_path, edition, content, message):
    with pytest.raises(registry.DataError, match=message):
        built("cifar10", tmp_path, ten(edition, data_batch_3=content))


@pytest.mark.parametrize("edition", ["binary", "python"])
def test_the_real_excerpts_equal_t2t(shared, tmp_path, edition):
    files = {path.name: path for path in (shared / "data").glob(f"cifar*/*-{edition}.tar.gz")}
    assert digest(shared, built("image_cifar10", tmp_path, files, shards=None)) == golden(shared, "image_cifar10")
    # T2T's, from the same archive.
    assert record_digests(shared, built("image_cifar100", tmp_path)) == ["8d093703e7b23423", "bcedad1625bba9b2"]
    assert record_digests(shared, built("image_cifar20", tmp_path)) == ["acfe6cdbe781d3a0", "c0a8ece65bd41d90"]
    data = built("cifar100", tmp_path)
    first = data.decode(next(data.examples("test")))
    assert (first["image/class/label"], first["image/class/coarse_label"]) == (
        "mountain",
        "large_natural_outdoor_scenes",
    )
