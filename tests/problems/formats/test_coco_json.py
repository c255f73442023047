import json

import pytest

from shardwright.problems.formats.coco import in_parts, read_coco, with_boxes, with_captions
from shardwright.registry import DataError

IMAGE = {"id": 1, "file_name": "a.jpg", "width": 100, "height": 100}
BOX = {"id": 7, "image_id": 1, "category_id": 3, "bbox": [10, 20, 30, 40]}


def coco(encoding="utf-8", **changes):
    content = {"images": [IMAGE], "annotations": [BOX], "categories": [{"id": 3, "name": "猫"}], **changes}
    content = {key: value for key, value in content.items() if value is not None}
    return read_coco(json.dumps(content, ensure_ascii=False).encode(encoding), "f.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_box_is_read_in_any_utf_encoding(encoding):
    assert with_boxes(coco(encoding)) == [IMAGE | {"boxes": [[0.1, 0.2, 0.4, 0.6, "猫", 0, 1200]], "dropped": 0}]


def test_numbers_may_be_in_quotes():
    quoted = coco(images=[IMAGE | {"width": "100", "height": 100.0}], annotations=[BOX | {"bbox": ["10", 20, 30, 40]}])
    assert with_boxes(quoted) == with_boxes(coco())


def test_boxes_are_clipped_or_dropped_and_reported_by_id(caplog):
    given = [[5, 5, 0, 5], [-10, 0, 20, 50], [50, 0, 50.01, 50], [100, 0, 5, 5], [0, 0, 100, 100], [9, 9, 5, -5]]
    (image,) = with_boxes(coco(annotations=[BOX | {"id": n, "bbox": bbox} for n, bbox in enumerate(given)]))
    assert [box[:4] for box in image["boxes"]] == [[0, 0, 0.1, 0.5], [0.5, 0, 1, 0.5], [0, 0, 1, 1]]
    assert image["dropped"] == 3
    assert caplog.messages == [
        "f.json: boxes dropped for having no width or height: 2 (annotation ids 0, 5).",
        "f.json: boxes clipped to their image: 2 (annotation ids 1, 2).",
        "f.json: boxes dropped for lying outside their image: 1 (annotation ids 3).",
    ]


def test_a_list_of_images_alone_is_enough():
    assert with_boxes(coco(annotations=None, categories=None)) == [IMAGE | {"boxes": [], "dropped": 0}]


def test_categories_are_sorted_by_id_and_duplicate_names_stay_distinct():
    categories = [{"id": 10, "name": "a"}, {"id": 0, "name": "a"}, {"id": 3, "name": "b"}]
    assert coco(categories=categories).names == ["a (0)", "b", "a (10)"]


def test_parts_cover_the_images_in_order():
    assert [part["images"] for part in in_parts(list(range(5)), 2)] == [[0, 1], [2, 3], [4]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": None}, 'no list of "images"'),
        ({"images": [IMAGE, IMAGE]}, "image 1: another entry has the same id"),
        ({"images": [IMAGE | {"width": 0}]}, "image 1: 0 is not a width"),
        ({"images": [{"id": 1}]}, "image 1: it has no 'file_name'"),
        ({"annotations": {"a": 1}}, '"annotations" are not a list'),
        ({"annotations": [BOX | {"image_id": "1"}]}, "annotation 7: no image has the id '1'"),
        ({"annotations": [BOX | {"category_id": 4}]}, "annotation 7: no category has the id 4"),
        ({"annotations": [BOX | {"bbox": []}]}, r"annotation 7: its bbox is \[\]"),
        ({"annotations": [BOX | {"bbox": [0, 0, float("nan"), 1]}]}, "annotation 7: nan is not a number"),
        ({"annotations": [BOX | {"iscrowd": "no"}]}, "annotation 7: its iscrowd is 'no'"),
    ],
)
def test_errors_name_their_cause(changes, message):
    with pytest.raises(DataError, match=f"f.json.*{message}"):
        with_boxes(coco(**changes))


def test_the_wrong_kind_of_file_is_named():
    with pytest.raises(DataError, match=r"f\.json is not JSON.*line 1"):
        read_coco(b'{"images": [', "f.json")
    with pytest.raises(DataError, match="annotation 7: it has no 'caption'"):
        with_captions(coco())
