import tarfile
from pathlib import Path

import numpy as np
import pytest

from shardwright import registry
from shardwright.registry.plugin_api import resize_mask
from support.images import noise, saved, shared_files
from support.text import built, checked

TRIMAP = noise(20, 40, 1) % 3 + 1
BOX = "<object><bndbox><xmin>{}</xmin><ymin>5</ymin><xmax>{}</xmax><ymax>10</ymax></bndbox></object>"
SIZE = "<size><width>40</width><height>20</height></size>"
XML = f"<annotation>{SIZE}{BOX.format(10, 20)}{BOX.format(30, 41)}</annotation>"


def files(**changes):
    images = {
        "Bengal_1.jpg": saved(noise(20, 40, 3), "JPEG", orientation=6),
        "pug_1.jpg": saved(noise(20, 40), "GIF"),
        "yorkshire_terrier_1.jpg": saved(noise(20, 40, 4)),
    }
    annotations = {
        "trainval.txt": "#Image CLASS-ID SPECIES BREED ID\nBengal_1 6 1 2\r\npug_1 26 2 18\n\n",
        "test.txt": "yorkshire_terrier_1 37 2 25",
        "xmls/Bengal_1.xml": XML,
        "trimaps/._pug_1.png": b"litter",
        **{f"trimaps/{name[:-4]}.png": saved(TRIMAP[..., 0]) for name in images},
        **changes,
    }
    return {
        "images.tar.gz": {f"images/{name}": data for name, data in {**images, "pug_2.mat": b"stray"}.items()},
        "annotations.tar.gz": {f"annotations/{name}": data for name, data in annotations.items()},
    }


def test_labels_boxes_and_trimaps(tmp_path):
    data = checked("oxford_iiit_pet", tmp_path, files())
    pets = [data.decode(example) for split in ("train", "test") for example in data.examples(split)]
    labels = [(pet["image/class/label"], pet["image/class/species"]) for pet in pets]
    assert labels == [("Bengal", "cat"), ("pug", "dog"), ("yorkshire_terrier", "dog")]
    assert all(pet["image"].shape == (20, 40, 3) and np.array_equal(pet["image/trimap"], TRIMAP) for pet in pets)
    sides = [pets[0][f"image/object/bbox/{side}"].tolist() for side in ("xmin", "ymin", "xmax", "ymax")]
    assert sides == [[0.25, 0.75], [0.25, 0.25], [0.5, 1], [0.5, 0.5]]
    assert pets[1]["image/object/bbox/xmin"].size == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"test.txt": "pug_1 26 2 18\npug_1 26\n"}, r"test\.txt, line 2"),
        ({"test.txt": "pug_1 0 2 18\n"}, "label -1 is not between"),
        ({"test.txt": "pug_7 26 2 18\n"}, r"images/pug_7\.jpg.*Did you mean.*pug_1\.jpg"),
        ({"xmls/Bengal_1.xml": XML[:50]}, r"Bengal_1\.xml is not a Pascal VOC"),
        ({"xmls/Bengal_1.xml": XML.replace("width", "w")}, r"Bengal_1\.xml is not a Pascal VOC"),
    ],
)
def test_errors_name_their_cause(tmp_path, changes, message):
    with pytest.raises(registry.DataError, match=message):
        built("oxford_iiit_pet", tmp_path, files(**changes))


def test_the_real_excerpt(shared, tmp_path):
    data = built("oxford_iiit_pet", tmp_path, shared_files(shared, "oxford_iiit_pet"))
    assert data.splits == {"train": 12, "test": 13}
    for split, boxes in (("train", 1), ("test", 0)):
        for pet in map(data.decode, data.examples(split)):
            assert pet["image/filename"].rpartition("_")[0] == pet["image/class/label"]
            assert (pet["image/class/species"] == "cat") == pet["image/filename"][0].isupper()
            assert pet["image"].shape == (*pet["image/trimap"].shape[:2], 3)
            assert np.unique(pet["image/trimap"]).tolist() == [1, 2, 3]
            assert len(pet["image/object/bbox/xmin"]) == boxes
    first = next(data.examples())
    assert (first["image/object/bbox/xmin"], first["image/object/bbox/ymax"]) == pytest.approx((151 / 394, 267 / 500))


@pytest.mark.full
def test_trimaps_keep_their_bytes_and_resize_as_masks(shared, tmp_path):
    sources = shared_files(shared, "oxford_iiit_pet")
    data = built("oxford_iiit_pet", tmp_path, sources)
    with tarfile.open(sources["annotations.tar.gz"]) as archive:
        for shard in Path(data.data_dir).glob("oxford_iiit_pet-train-*"):
            for stored in map(registry.parse_example, registry.read_records(shard)):
                name = stored["image/filename"][0].decode().replace(".jpg", ".png")
                assert stored["image/trimap/encoded"][0] == archive.extractfile(f"annotations/trimaps/{name}").read()
    wholes = {pet["image/filename"]: pet["image/trimap"] for pet in data.examples("train")}
    for pet in data.as_tf_dataset(image_size=(64, 48)).as_numpy_iterator():
        trimap, whole = pet["image/trimap"], wholes.pop(pet["image/filename"].decode())
        assert trimap.dtype == whole.dtype == np.uint8 and trimap.shape == (64, 48, 1)
        assert np.array_equal(trimap, resize_mask(whole, (64, 48)))
    assert not wholes
