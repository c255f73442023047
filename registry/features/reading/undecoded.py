"""Reading images, masks, audio and video as the files that they are stored in."""

from __future__ import annotations

from dataclasses import dataclass

from shardwright.registry.features.base import Feature, Key, Shape, Stored
from shardwright.registry.features.nested import _Container
from shardwright.registry.records.columns import Column
from shardwright.registry.records.values import Values

_MEDIA = ("image", "mask", "audio", "video")
_HEADER_FACTS = ("format", "frames", "height", "width")  # The keys that only repeat what the file says.


def undecoded(feature: Feature) -> Feature:
    """Return a feature that reads like `feature`, but gives each media file's bytes. It cannot encode."""
    if isinstance(feature, _Container):
        return feature._replace_parts(undecoded)
    contents = feature.key_contents("")
    keys = [key for key in feature.keys("") if key.removeprefix("/") not in _HEADER_FACTS]
    is_one_file = len(keys) == 1 and keys[0] in contents and feature.keys("")[keys[0]] == Key("bytes")
    return _File(keys[0]) if is_one_file and contents[keys[0]].kind in _MEDIA else feature


@dataclass(frozen=True)
class _File(Feature):
    suffix: str  # What the file's key adds to the feature's name.

    def keys(self, name: str) -> dict[str, Key]:
        return {name + self.suffix: Key("bytes")}

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        raise NotImplementedError

    def read(self, name: str, stored: Stored) -> bytes:
        content: bytes = stored[name + self.suffix].item()
        return content

    @property
    def shape_when_read(self) -> Shape:
        return ()

    @property
    def dtype_when_read(self) -> str:
        return "object"
