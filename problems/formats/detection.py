"""Examples with the keys of TensorFlow's Object Detection API, from the images of `coco.with_boxes`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from shardwright.registry import Context, DataError, Feature, Image, Label, Tensor
from shardwright.registry._util.hashes import sha256
from shardwright.registry.features.image_files import encode_image, open_image, sizes

_BOX_KEYS = "bbox/xmin", "bbox/ymin", "bbox/xmax", "bbox/ymax", "class/text", "is_crowd", "area"


def detection_features(names: Sequence[str]) -> dict[str, Feature]:
    """A label is its name's position in `names`."""
    return {
        "image": Image((None, None, 3)),
        "image/filename": Tensor("string"),
        "image/source_id": Tensor("string"),
        "image/key/sha256": Tensor("string"),  # Of the file as it was given.
        **{f"image/object/{key}": Tensor("float32", (None,)) for key in _BOX_KEYS[:4]},
        "image/object/class/label": Label(names, many=True),
        "image/object/class/text": Tensor("string", (None,)),
        "image/object/is_crowd": Tensor("int64", (None,)),
        "image/object/area": Tensor("float32", (None,)),
    }


def detection_example(image: dict[str, Any], file: bytes, context: Context) -> dict[str, Any]:
    """The example for an image and the bytes of its file. Its dropped boxes are counted in `context`."""
    try:
        framed = _in_frame(file, (image["width"], image["height"]))
    except DataError as error:
        raise DataError(f"{image['file_name']}: {error}.") from None
    context.skip("box with no area inside its image", image["dropped"])
    objects = {f"image/object/{key}": [box[at] for box in image["boxes"]] for at, key in enumerate(_BOX_KEYS)}
    return {
        "image": framed,
        "image/filename": image["file_name"],
        "image/source_id": str(image["id"]),
        "image/key/sha256": sha256(file),
        "image/object/class/label": objects["image/object/class/text"],
        **objects,
    }


def _in_frame(file: bytes, annotated: tuple[int, int]) -> bytes:
    """A file that, once upright, is the picture on which the boxes were drawn."""
    stored, upright = sizes(file)
    if annotated == upright:
        return file
    if annotated == stored:  # The annotator's tool ignored the EXIF, so that has to go.
        picture = open_image(file)
        return encode_image(picture, 3, lossy=picture.format in ("JPEG", "MPO")).data
    raise DataError(
        "the image is {}x{}, but is annotated as {}x{}, so its boxes may be misplaced. ".format(*upright, *annotated)
        + "Correct its width and height in the annotations"
    )
