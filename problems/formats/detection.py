"""Examples with the keys of TensorFlow's Object Detection API, from the images of `coco.with_boxes`."""

from __future__ import annotations

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from shardwright.registry import Context, DataError, Feature, Image, Label, Tensor
from shardwright.registry.plugin_api import encode_image, image_sizes, join_truncated, open_image

log = logging.getLogger("shardwright")
_BOX_KEYS = "bbox/xmin", "bbox/ymin", "bbox/xmax", "bbox/ymax", "class/text", "is_crowd", "area"


class BoxClipper:
    """Clips boxes to their image, and warns once about each kind of change."""

    def __init__(self, tolerance: float = 1e-9) -> None:
        self._tolerance = tolerance  # A sum of decimals may overshoot by a rounding error.
        self._changed: dict[str, list[Any]] = defaultdict(list)

    def clip(self, box: Sequence[float], name: Any) -> list[float] | None:
        """Clip (xmin, ymin, xmax, ymax), in fractions of the image. Return None if no area is left."""
        sides = [min(max(side, 0.0), 1.0) for side in box]
        if sides[0] >= sides[2] or sides[1] >= sides[3]:
            reason = (
                "having no width or height" if box[0] >= box[2] or box[1] >= box[3] else "lying outside their image"
            )
            self._changed[f"boxes dropped for {reason}"].append(name)
            return None
        if min(box) < -self._tolerance or max(box) > 1 + self._tolerance:
            self._changed["boxes clipped to their image"].append(name)
        return sides

    def warn(self, origin: str = "Annotations", names_are: str = "in") -> None:
        """Log the count of each kind of change, and the names of the first few boxes."""
        for change, names in self._changed.items():
            log.warning("%s: %s: %s (%s %s).", origin, change, f"{len(names):,}", names_are, join_truncated(names))


def detection_features(names: Sequence[str]) -> dict[str, Feature]:
    """Return the features of a detection dataset. A label is the index of its name in `names`."""
    return {
        "image": Image((None, None, 3)),
        "image/filename": Tensor("string"),
        "image/source_id": Tensor("string"),
        "image/key/sha256": Tensor("string"),  # The hash of the original file.
        **{f"image/object/{key}": Tensor("float32", (None,)) for key in _BOX_KEYS[:4]},
        "image/object/class/label": Label(names, many=True),
        "image/object/class/text": Tensor("string", (None,)),
        "image/object/is_crowd": Tensor("int64", (None,)),
        "image/object/area": Tensor("float32", (None,)),
    }


def detection_example(image: dict[str, Any], file: bytes, context: Context) -> dict[str, Any]:
    """Return the example for an image and its file's bytes, counting its dropped boxes in `context`."""
    try:
        oriented = _match_orientation(file, (image["width"], image["height"]))
    except DataError as error:
        raise DataError(f"{image['file_name']}: {error}.") from None
    context.skip("box with no area inside its image", image["dropped"])
    objects = {f"image/object/{key}": [box[at] for box in image["boxes"]] for at, key in enumerate(_BOX_KEYS)}
    objects |= {f"image/object/{key}": values for key, values in image.get("extras", {}).items()}
    return {
        "image": oriented,
        "image/filename": image["file_name"],
        "image/source_id": str(image["id"]),
        "image/key/sha256": hashlib.sha256(file).hexdigest(),
        "image/object/class/label": objects["image/object/class/text"],
        **objects,
    }


def _match_orientation(file: bytes, annotated: tuple[int, int]) -> bytes:
    """Return a file whose upright image is the one that the boxes were drawn on."""
    stored, upright = image_sizes(file)
    if annotated == upright:
        return file
    if annotated == stored:  # The annotator's tool ignored the EXIF orientation, so remove it.
        picture = open_image(file)
        return encode_image(picture, 3, lossy=picture.format in ("JPEG", "MPO")).data
    raise DataError(
        "the image is {}x{}, but is annotated as {}x{}, so its boxes may be misplaced. ".format(*upright, *annotated)
        + "Correct its width and height in the annotations"
    )
