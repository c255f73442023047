"""Real boxes, masks and audio read back equal, through NumPy and tf.data."""

import io
import json
import re
import tarfile
import zipfile
from pathlib import PurePosixPath

import numpy as np
import pytest
from PIL import Image as Pillow

pytestmark = pytest.mark.full


def members(path, folder):
    with tarfile.open(path) as archive:
        files = {PurePosixPath(item.name): archive.extractfile(item).read() for item in archive if item.isfile()}
    return {name.stem: data for name, data in files.items() if name.parent.name == folder}


def read_both_ways(data, key, count):
    """Yield each example, with the stem of its file name, from NumPy and then from tf.data."""
    assert sum(data.splits.values()) == count
    for split in data.splits:
        examples = [*data.examples(split), *data.as_tf_dataset(split).as_numpy_iterator()]
        assert len(examples) == 2 * data.splits[split]
        for example in examples:
            name = example[key]
            yield PurePosixPath(name.decode() if isinstance(name, bytes) else name).stem, example


def test_the_pets_voc_files(convert, shared):
    folder = shared / "data/oxford_iiit_pet"
    xmls = members(folder / "annotations.tar.gz", "xmls")
    convert.run(folder / "images.tar.gz", folder / "annotations.tar.gz")
    names = convert.data.features["image/object/class/label"].names
    for name, example in read_both_ways(convert.data, "image/filename", 12):
        xml, (height, width, _) = xmls[name].decode(), example["image"].shape
        assert [names[id_] for id_ in example["image/object/class/label"]] == re.findall(r"<name>(\w+)", xml)
        for side, size in {"xmin": width, "xmax": width, "ymin": height, "ymax": height}.items():
            expected = [np.float32(int(text) / size) for text in re.findall(rf"<{side}>(\d+)", xml)]
            assert list(example[f"image/object/bbox/{side}"]) == expected


def test_the_pets_trimaps(convert, shared):
    folder = shared / "data/oxford_iiit_pet"
    trimaps = members(folder / "annotations.tar.gz", "trimaps")
    convert.run(folder / "images.tar.gz", folder / "annotations.tar.gz", "--format", "segmentation")
    assert convert.data.splits == {"train": 12, "test": 13}
    for name, example in read_both_ways(convert.data, "image/filename", 25):
        assert np.array_equal(example["mask"], Pillow.open(io.BytesIO(trimaps[name])))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_coco_masks_equal_those_of_pycocotools(convert, shared):
    from pycocotools.coco import COCO

    with zipfile.ZipFile(shared / "data/coco/annotations_trainval2017.zip") as archive:
        convert.write({"instances.json": archive.read("annotations/instances_val2017.json")})
    convert.run("instances.json", shared / "data/coco/val2017.zip", "--masks")
    coco = COCO("instances.json")
    for name, example in read_both_ways(convert.data, "image/filename", 50):
        expected = list(map(coco.annToMask, coco.imgToAnns[int(name)]))
        assert len(example["image/object/mask"]) == len(expected)
        assert all(map(np.array_equal, example["image/object/mask"], expected))


def test_the_nsynth_notes(convert, shared):
    import soundfile

    notes = members(shared / "data/nsynth/nsynth-test.jsonwav.tar.gz", "audio")
    convert.write({f"{name}.wav": data for name, data in notes.items()})
    rows = "".join(json.dumps({"name": name, "audio": f"{name}.wav"}) + "\n" for name in notes)
    convert({"notes.jsonl": rows}, "--type", "audio=audio")
    for name, example in read_both_ways(convert.data, "name", 19):
        assert np.array_equal(example["audio"], soundfile.read(io.BytesIO(notes[name]), dtype="float32")[0])
