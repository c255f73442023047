import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image as Pillow

from shardwright import registry
from shardwright.registry import Image, Label


def make_image(mode="RGB", format="PNG", size=(40, 20), shade=90, orientation=None):
    output, exif = io.BytesIO(), Pillow.Exif()
    exif[0x0112] = orientation or 1
    image = Pillow.new("RGB", size, (shade, 30, 200)).convert(mode)
    image.save(output, format, **({"exif": exif} if orientation else {}))
    return output.getvalue()


def stored(convert, split="train"):
    records = (record for file in convert.data.files(split) for record in registry.read_records(file))
    examples = map(registry.parse_example, records)
    return {example["image/filename"][0].decode(): {k: v[0] for k, v in example.items()} for example in examples}


def test_bytes_are_untouched_unless_they_must_change(convert):
    same = {
        "a/rgb.jpg": make_image(format="JPEG"),
        "a/png.jpg": make_image(),
        "b/grey.png": make_image("L"),
        "b/alpha": make_image("RGBA"),
    }
    changed = {
        "b/cmyk.JPG": make_image("CMYK", "JPEG"),
        "b/rotated.jpg": make_image(format="JPEG", orientation=6),
        "b/x.bmp": make_image(format="BMP"),
    }
    junk = [
        "a/Thumbs.db",
        "a/._rgb.jpg",
        ".ipynb_checkpoints/x.png",
        "__MACOSX/a/y.jpg",
        "b/desktop.ini",
        "b/notes.txt",
    ]
    convert.write({f"pets/{name}": data for name, data in {**same, **changed, **dict.fromkeys(junk, b"junk")}.items()})
    convert.run("pets")
    records = stored(convert)
    assert records.keys() == {*same, *changed} and "notes.txt" in convert.err
    assert {name: records[name]["image/encoded"] for name in same} == same
    for name, record in records.items():
        image = Pillow.open(io.BytesIO(record["image/encoded"]))
        assert (record["image/format"].decode(), record["image/width"], record["image/height"]) == (
            image.format.lower(),
            *image.size,
        )
        assert image.size == ((20, 40) if "rotated" in name else (40, 20)) and image.mode != "CMYK"
        assert record["image/class/label"] == "ab".index(name[0])
    assert convert.data.features["image"] == Image((None, None, 3))


@pytest.mark.parametrize("broken", [b"", b"<html>", make_image(format="JPEG", size=(300, 300))[:900]], ids=range(3))
def test_a_broken_image_is_reported_or_skipped_and_counted(convert, broken):
    convert.write({"pets/a/1.jpg": broken, "pets/a/2.png": make_image(), "pets/b/3.png": make_image()})
    assert str(Path("a/1.jpg")) in convert.fails({}, "pets")
    convert.run("pets", "--on-error", "skip")
    assert list(stored(convert)) == ["a/2.png", "b/3.png"]
    assert convert.skipped == {"bad row": 1} and convert.rejects[0]["file"].endswith("1.jpg")


def test_resize(convert):
    small = make_image("L", size=(10, 8))
    convert.write({"x/1.jpg": make_image("L", "JPEG", orientation=6), "x/2.png": small})
    convert.run("x", "--resize", "10")
    assert [example["image"].shape for example in convert.data.examples("train")] == [(10, 5, 1), (8, 10, 1)]
    assert stored(convert)["2.png"]["image/encoded"] == small
    convert.run("x", "--resize", "6x4")
    assert convert.data.features["image"] == Image((4, 6, 1))
    assert "WIDTHxHEIGHT" in convert.fails({}, "x", "--resize", "0x4")


@pytest.mark.parametrize(
    ("files", "paths", "expected"),
    [
        ("x/train/cat x/train/dog x/val/dog", ["x"], {"train": ["cat", "dog"], "dev": ["dog"]}),
        ("x/car x/train x/test_tube", ["x"], {"train": ["car", "test_tube", "train"]}),
        ("x/test/car x/test/train x/train/car", ["x"], {"train": ["car"], "test": ["car", "train"]}),
        ("x/cat/2019 x/cat/2020 x/dog/2019", ["x"], {"train": ["cat", "cat", "dog"]}),
        ("cat dog", ["cat", "dog"], {"train": ["cat", "dog"]}),
        ("a/cat a/dog b/cat b/dog", ["a", "b"], {"train": ["cat", "dog", "cat", "dog"]}),
        ("a/cat a/dog b/dog", ["a", "dev=b"], {"train": ["cat", "dog"], "dev": ["dog"]}),
        ("x/cat x/dog", ["x/cat/1.png", "x/dog/1.png"], {"train": ["cat", "dog"]}),
        ("x/train x/test", ["x"], {"train": [None], "test": [None]}),
    ],
)
def test_splits_and_classes_from_folders(convert, files, paths, expected):
    convert.write({f"{folder}/1.png": make_image() for folder in files.split()})
    convert.run(*paths)
    assert {
        split: [row.get("image/class/label") for row in convert.rows(split)] for split in convert.data.splits
    } == expected


@pytest.mark.parametrize("name", ["pets.zip", "pets.tar.gz"])
def test_an_archive_of_folders(convert, name):
    members = {f"pets/{folder}/1.png": make_image() for folder in ("train/cat", "train/dog", "test/dog")}
    convert({name: members | {"__MACOSX/pets/._x.png": b"junk"}})
    assert convert.data.splits == {"train": 2, "test": 1}
    assert convert.data.features["image/class/label"] == Label(["cat", "dog"])


@pytest.mark.parametrize("stray", ["x/train/1.png", "x/test/1.png"])
def test_an_image_in_no_class_is_rejected(convert, stray):
    convert.write(dict.fromkeys(["x/train/cat/1.png", "x/train/dog/1.png", stray], make_image()))
    assert "not in a class folder" in convert.fails({}, "x")


def test_a_column_of_paths(convert):
    table = "photo,n\nimages\\1.png,1\nimages/2.png,2\nimages/3.png,3\n"
    convert.write({"d/images/1.png": make_image(shade=1), "d/images/3.png": make_image(shade=3)})
    assert "a.csv, line 3" in convert.fails({"d/a.csv": table}, "--type", "photo=image")

    def shades(*arguments):
        convert.run(*arguments, "--type", "photo=image", "--on-error", "skip")
        return {row["n"]: row["photo"][0][0][0] for row in convert.rows()}

    assert shades("d/a.csv") == {1: 1, 3: 3}
    convert.write({"b.csv": table, "c.zip": {"d/a.csv": table, "d/images/2.png": make_image(shade=2)}})
    assert shades("b.csv", "--image-dir", "d") == {1: 1, 3: 3}
    assert shades("c.zip", "--format", "csv") == {2: 2}


def test_a_rerun_detects_a_changed_linked_image(convert):
    convert.write({"1.png": make_image(shade=1)})
    convert({"a.csv": "photo,n\n1.png,1\n"}, "--type", "photo=image")
    convert.write({"1.png": make_image(shade=2)})
    convert.run("a.csv", "--type", "photo=image")
    assert convert.rows()[0]["photo"][0][0][0] == 2


def coco(boxes, names=("cat", "dog"), files=("1.png", "2.png")):
    images = [{"id": n, "file_name": name, "width": 40, "height": 20} for n, name in enumerate(files)]
    categories = [{"id": 10 + n, "name": name} for n, name in enumerate(names)]
    entries = [{"id": n, "image_id": 1, "category_id": 10, **box} for n, box in enumerate(boxes)]
    return json.dumps({"images": images, "annotations": entries, "categories": categories})


def test_coco_with_crowds_and_images_without_objects(convert):
    boxes = [
        {"bbox": [10, 5, 10, 5]},
        {"bbox": [0, 0, 50, 20], "iscrowd": 1, "segmentation": {"counts": "x"}},
        {"bbox": [1, 1, 0, 1]},
    ]
    convert.write(
        {"x/train/_annotations.coco.json": coco(boxes), "x/valid/_annotations.coco.json": coco(boxes[:1], ["dog"])}
    )
    convert.write(
        {
            f"x/{split}/{n}.png": make_image(shade=len(split) * n + (split == "valid"))
            for split in ("train", "valid")
            for n in (1, 2)
        }
    )
    convert.run("x")
    empty, full = convert.rows()
    assert empty["image/object/bbox/xmin"] == empty["image/object/class/label"] == []
    assert (full["image/object/bbox/xmax"], full["image/object/is_crowd"]) == ([0.5, 1], [0, 1])
    dev = list(convert.data.examples("dev"))[1]
    assert (dev["image/object/class/label"].tolist(), dev["image"][0, 0, 0]) == ([1], 11)
    assert convert.skipped == {"box with no area inside its image": 1}


def test_coco_images_that_are_missing_or_of_another_size(convert):
    convert.write(
        {
            "a.json": coco([], files=["1.png", "2.png", "3.png"]),
            "x/1.png": make_image(),
            "x/3.png": make_image(size=(9, 9)),
        }
    )
    assert "Pass both" in convert.fails({}, "a.json")
    assert "2.png was not found in the given paths" in convert.fails({}, "a.json", "x")
    convert.run("a.json", "x", "--on-error", "skip")
    assert convert.column("image/filename") == ["1.png"] and convert.skipped == {"bad row": 2}
    assert "annotated as 40x20" in convert.rejects[1]["reason"]


def test_pixels_in_an_array(convert):
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    np.savez("a.npz", x=pixels)
    convert.run("a.npz", "--type", "x=image")
    assert convert.column("x") == pixels[..., None].tolist()


def test_coco_is_detected_after_a_long_list_of_categories(convert):
    categories = [{"id": n, "name": f"class {n}", "definition": "word " * 60} for n in range(1200)]
    images = [{"id": 1, "file_name": "a.png", "width": 40, "height": 20}]
    convert.write({"a.json": json.dumps({"categories": categories, "images": images}), "images/a.png": make_image()})
    convert.run("a.json", "images")
    assert convert.column("image/filename") == ["a.png"]
