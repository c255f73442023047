"""Pascal VOC, YOLO, and COCO's captions and masks."""

import io
import json

import pytest
from PIL import Image as Pillow

Pillow.new("RGB", (40, 20)).save(_output := io.BytesIO(), "PNG")
PNG = _output.getvalue()


def boxes(row):
    keys = "class/label", "bbox/xmin", "bbox/ymin", "bbox/xmax", "bbox/ymax"
    return list(zip(*(row[f"image/object/{key}"] for key in keys), strict=True))


def voc(name="cat", xmax=20):
    box = f"<bndbox><xmin>10</xmin><ymin>5</ymin><xmax>{xmax}</xmax><ymax>20</ymax></bndbox>"
    return f"<annotation><object><name>{name}</name><difficult>1</difficult>{box}</object></annotation>"


def coco(**annotation):
    images = [{"id": n, "file_name": f"{n}.png", "width": 40, "height": 20} for n in (1, 2)]
    annotations = [{"id": 7, "image_id": 1, **annotation}]
    return json.dumps({"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "cat"}]})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_voc_with_its_lists_of_splits(convert, encoding):
    declared = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>\r\n{voc("猫")}'
    convert.write({"x/Annotations/a.xml": declared.encode(encoding), "x/Annotations/b.xml": voc()})
    convert.write({"x/JPEGImages/a.png": PNG, "x/JPEGImages/b.png": PNG})
    convert.write({"x/ImageSets/Main/train.txt": "a\n", "x/ImageSets/Main/val.txt": "b\n"})
    convert.run("x")
    assert [boxes(row) for row in convert.rows()] == [[("猫", 0.25, 0.25, 0.5, 1)]]
    assert convert.column("image/object/difficult", "dev") == [[1]]


def test_images_with_xml_files_beside_them_stay_images_with_a_warning(convert):
    convert.write({"x/a.png": PNG, "x/a.xml": voc()})
    convert.run("x")
    assert "--format voc" in convert.err and list(convert.data.features) == ["image", "image/filename"]


@pytest.mark.parametrize(
    ("xml", "reason"), [(voc()[:-4], "not valid XML"), (voc(xmax="?"), "object 1: <bndbox/xmax>"), (voc("x"), "'x'")]
)
def test_a_damaged_voc_file(convert, xml, reason):
    convert.write({"x/a.png": PNG, "x/a.xml": xml, "x/b.png": PNG, "x/b.xml": voc()})
    flags = "x", "--format", "voc", "--classes", "dog,cat"
    assert "a.xml" in convert.fails({}, *flags) and reason in convert.err
    convert.run(*flags, "--on-error", "skip")
    assert convert.column("image/source_id") == ["b"] and convert.skipped == {"bad row": 1}


@pytest.mark.parametrize("layout", ["x/{kind}/{split}", "x/{split}/{kind}"])
@pytest.mark.parametrize("names", [{"x/classes.txt": "no\r\ncat\r\n\r\n"}, {"x/data.yaml": "names: {0: no, 1: cat}"}])
def test_yolo(convert, layout, names):
    if "x/data.yaml" in names:
        pytest.importorskip("yaml")
    for split, id_ in (("train", 1), ("val", 0)):
        images, labels = (layout.format(kind=kind, split=split) for kind in ("images", "labels"))
        convert.write({f"{images}/1.png": PNG, f"{images}/2.png": PNG, f"{labels}/1.txt": f"{id_} .5 .25 .5 .5\n"})
    convert.write(names)
    convert.run("x")
    assert list(map(boxes, convert.rows())) == [[("cat", 0.25, 0, 0.75, 0.5)], []]
    assert convert.column("image/object/class/label", "dev") == [["no"], []]


@pytest.mark.parametrize(
    ("line", "reason"), [("2 .5 .5 .1 .1", "outside the class names"), ("0 .5 .5", "five"), ("0 9 9 4 4", "in pixels")]
)
def test_a_bad_yolo_line(convert, line, reason):
    convert.write({"x/1.png": PNG, "x/2.png": PNG, "x/1.txt": f"0 .5 .5 .1 .1\n{line}\n", "x/2.txt": ""})
    assert "1.txt, line 2" in convert.fails({}, "x", "--classes", "a,b") and reason in convert.err
    convert.run("x", "--classes", "a,b", "--on-error", "skip")
    assert convert.column("image/filename") == ["2.png"] and convert.rejects[0]["line"] == 2


def test_coco_captions(convert):
    convert.write({"captions_train2017.json": coco(caption="A cat. "), "x/1.png": PNG, "x/2.png": PNG})
    convert.run("captions_train2017.json", "x")
    assert convert.column("image/caption") == [["A cat. "], []]


@pytest.mark.full
@pytest.mark.parametrize(
    "mask", [{"size": [9, 9], "counts": [81]}, {"size": [20, 40], "counts": "52"}, [[1, 2, 3]], [[0, 0, 1e9, 0, 5, 5]]]
)
def test_coco_masks_that_are_left_out_or_damaged(convert, mask):
    annotations = coco(category_id=1, bbox=[1, 1, 2, 2], segmentation=mask, keypoints=[1, 1, 2])
    convert.write({"x/a.json": annotations, "x/1.png": PNG, "x/2.png": PNG})
    convert.run("x")
    assert "Pass --masks" in convert.err and "keypoints" in convert.err
    assert "image 1: annotation 7" in convert.fails({}, "x", "--masks")
    convert.run("x", "--masks", "--on-error", "skip")
    assert convert.column("image/filename") == ["2.png"]
