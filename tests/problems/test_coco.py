import json
import zipfile

import numpy as np
import pytest

from shardwright import registry
from support.images import noise, record_digests, saved, shared_files
from support.text import built, checked, skipped

JPEG = saved(noise(20, 40, 3), "JPEG")
CATEGORIES = [{"id": 90, "name": "toothbrush"}, {"id": 1, "name": "person"}]
SIDES = ("xmin", "ymin", "xmax", "ymax")


def files(kind, year, images, annotations, size=(40, 20)):
    """The same images, a dict of files by id, in both splits."""
    listed = [{"id": n, "file_name": f"{n}.jpg", "width": size[0], "height": size[1]} for n in images]
    content = json.dumps({"images": listed, "annotations": annotations, "categories": CATEGORIES})
    folders = f"train{year}", f"val{year}"
    return {
        f"annotations_trainval{year}.zip": {f"annotations/{kind}_{folder}.json": content for folder in folders},
        **{f"{folder}.zip": {f"{folder}/{n}.jpg": file for n, file in images.items() if file} for folder in folders},
    }


def box(*bbox, category_id=1, **more):
    return {"image_id": 2, "bbox": bbox, "category_id": category_id, **more}


def boxes(example):
    return np.stack([example[f"image/object/bbox/{side}"] for side in SIDES], axis=1).tolist()


def detection(tmp_path, images, annotations=(), **more):
    return built("coco_detection", tmp_path, files("instances", 2017, images, annotations, **more))


def test_boxes_are_normalised_and_an_image_without_objects_stays(tmp_path):
    crowd = box(0, 0, 50, 20, iscrowd=1, area=7.5, segmentation={"counts": [1, 2], "size": [20, 40]})
    annotations = [box(10, 5, 20, 5, category_id=90, segmentation=[[1, 2, 3, 4]]), box(1, 1, 0, 5), crowd]
    images = {1: saved(noise(20, 40)), 2: JPEG}  # A grey PNG under a JPEG's name.
    data = checked("coco_detection", tmp_path, files("instances", 2017, images, annotations))
    empty, full = data.examples("dev")
    assert (empty["image"].shape, boxes(empty), empty["image/source_id"]) == ((20, 40, 3), [], "1")
    assert boxes(full) == [[0.25, 0.25, 0.75, 0.5], [0, 0, 1, 1]]
    objects = [full[f"image/object/{key}"].tolist() for key in ("class/label", "class/text", "is_crowd", "area")]
    assert objects == [[1, 0], ["toothbrush", "person"], [0, 1], [100, 7.5]]
    assert skipped(data) == {"box with no area inside its image": 1}
    stored = [registry.parse_example(next(iter(registry.read_records(file)))) for file in data.files("train")]
    assert [(record["image/format"][0], record["image/encoded"][0]) for record in stored] == [
        (b"png", images[1]),
        (b"jpeg", JPEG),
    ]
    assert stored[0]["image/object/bbox/xmin"].dtype == np.float32


@pytest.mark.parametrize(("size", "bbox"), [((20, 40), (0, 0, 20, 10)), ((40, 20), (0, 0, 10, 20))])
def test_pixels_and_boxes_agree_whether_or_not_the_annotator_applied_exif(tmp_path, size, bbox):
    pixels = np.zeros((20, 40), np.uint8)
    pixels[:, :10] = 255
    (example,) = detection(tmp_path, {2: saved(pixels, "JPEG", orientation=6)}, [box(*bbox)], size=size).examples()
    rows, columns = np.nonzero(example["image"][..., 0] > 128)
    height, width, _ = example["image"].shape
    assert (width, height) == size
    assert boxes(example) == [[0, 0, (columns.max() + 1) / width, (rows.max() + 1) / height]]


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (saved(noise(10, 20, 3), "JPEG"), "2.jpg: the image is 20x10, but is annotated as 40x20"),
        (b"junk", "2.jpg: not an image"),
        (JPEG[:-100], "2.jpg: the image cannot be decoded"),
        (None, r"train2017/2\.jpg.*Did you mean train2017/1\.jpg"),
    ],
    ids=["resized", "junk", "cut", "missing"],
)
def test_a_bad_image_is_named(tmp_path, file, message):
    with pytest.raises(registry.DataError, match=message):
        detection(tmp_path, {1: JPEG, 2: file})


@pytest.mark.parametrize(("file", "left_out"), [(JPEG[:-100], 1), (JPEG, 0)], ids=["damaged", "mended"])
def test_the_image_that_is_damaged_upstream_is_counted(tmp_path, file, left_out):
    data = detection(tmp_path, {1: JPEG, 167126: file})
    assert (data.splits["train"], skipped(data).get("image that is damaged upstream", 0)) == (2 - left_out, left_out)


CAPTIONS = [{"image_id": 2, "caption": " é猫\n"}, {"image_id": 2, "caption": "b"}]


def test_an_image_is_stored_once_with_all_its_captions(tmp_path):
    data = checked("coco_captions", tmp_path, files("captions", 2014, {1: JPEG, 2: JPEG}, CAPTIONS))
    assert [example["image/caption"].tolist() for example in data.examples()] == [[], ["é猫", "b"]]


def test_t2t_has_a_record_for_each_caption_and_checks_nothing(tmp_path):
    sources = files("captions", 2014, {1: JPEG, 2: b"junk"}, CAPTIONS)
    sources["captions_train-val2014.zip"] = sources.pop("annotations_trainval2014.zip")
    data = built("image_ms_coco_characters", tmp_path, sources)
    examples = list(data.examples())
    assert [example.pop("image/class/label").tolist() for example in examples] == [[32, 233, 29483, 10, 1], [98, 1]]
    assert examples == [{"image/encoded": b"junk", "image/format": "jpeg", "image/height": 20, "image/width": 40}] * 2
    assert skipped(data) == {"image with no caption": 1}


@pytest.mark.full
def test_t2t_keeps_only_the_first_images(tmp_path):
    captions = [{"image_id": n, "caption": "a"} for n in range(40_001)]
    sources = files("captions", 2014, dict.fromkeys(range(40_001), b"x"), captions)
    del sources["train2014.zip"]
    assert built("image_ms_coco_characters", tmp_path, sources, splits=["dev"]).splits == {"dev": 40_000}


def test_the_real_excerpt(shared, tmp_path):
    sources = shared_files(shared, "coco")
    data = built("coco_detection", tmp_path, sources)
    with zipfile.ZipFile(sources["annotations_trainval2017.zip"]) as archive:
        content = json.loads(archive.read("annotations/instances_val2017.json"))
    names = {category["id"]: category["name"] for category in content["categories"]}
    assert len(data.features["image/object/class/label"].names) == 80
    assert data.splits == {"train": 50, "dev": 50}
    for example in map(data.decode, data.examples("dev")):
        wanted = [entry for entry in content["annotations"] if str(entry["image_id"]) == example["image/source_id"]]
        assert example["image/object/class/label"] == [names[entry["category_id"]] for entry in wanted]
        corners = np.reshape(boxes(example), (-1, 2, 2)) * example["image"].shape[1::-1]
        found = np.hstack([corners[:, 0], corners[:, 1] - corners[:, 0]])
        assert np.allclose(found, np.reshape([entry["bbox"] for entry in wanted], (-1, 4)), atol=0.011)
    captions = built(registry.get("coco_captions", year=2017), tmp_path)
    assert sum(len(example["image/caption"]) for example in captions.examples()) == 250
    # T2T's, from the same files under the names of 2014.
    characters = built(registry.get("image_ms_coco_characters", year=2017), tmp_path)
    assert record_digests(shared, characters) == ["0315a1c4aa70abae", "6569409cea0a1468"]
