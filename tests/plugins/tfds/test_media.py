"""TFDS reads masks and 16-bit images as they were given, and a video as its file."""

import numpy as np

from shardwright.plugins.video import Video
from shardwright.registry import Image, Mask
from support.builds import problem_of
from support.images import noise, palette_image, saved


def test_media_reads_back(tfds, tmp_path):
    ids, deep = noise(12, 16) % 3, noise(12, 16, 6).view(np.uint16)
    features = {"mask": Mask(3), "many": Mask(bits=16), "deep": Image(bits=16), "video": Video()}
    example = {"mask": palette_image(ids), "many": deep[..., 0], "deep": deep, "video": saved(ids, "GIF")}
    problem_of([example], features=features).generate_data(tmp_path)
    [found] = tfds.as_numpy(tfds.load("toy:1.0.0", split="train", data_dir=tmp_path))
    assert np.array_equal(found["mask/encoded"][..., 0], ids)
    assert np.array_equal(found["many/encoded"], deep[..., :1])
    assert np.array_equal(found["deep/encoded"], deep)
    assert found["video/encoded"] == example["video"]
