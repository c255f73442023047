import io

import numpy as np
import pytest
from PIL import Image

from shardwright.registry import DataError
from shardwright.registry.features.media.png import check_chunks, encode_pngs
from support.images import noise, saved


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("size", [(1, 1), (28, 28), (1, 2000), (2000, 1), (300, 401)])
def test_pillow_reads_the_pixels_back(size, channels):
    images = noise(3, *size, channels)
    for image, file in zip(images, encode_pngs(images), strict=True):
        Image.open(io.BytesIO(file)).verify()
        assert np.array_equal(np.array(Image.open(io.BytesIO(file))).reshape(image.shape), image)


def test_a_file_depends_on_its_pixels_alone():
    planes = noise(5, 3, 32, 32)
    images = planes.transpose(0, 2, 3, 1)
    assert encode_pngs(images) == [encode_pngs(image.copy()[None])[0] for image in images]
    assert np.array_equal(planes, noise(5, 3, 32, 32))


def test_no_images_give_no_files():
    assert encode_pngs(noise(0, 4, 4, 1)) == []


def test_every_truncation_and_flipped_byte_is_detected():
    file = saved(noise(4, 4, 3))
    check_chunks(file + b"what follows the end is ignored")
    for at in range(8, len(file)):
        with pytest.raises(DataError, match="cut short"):
            check_chunks(file[:at])
        with pytest.raises(DataError, match="PNG file is"):
            check_chunks(file[:at] + bytes([file[at] ^ 16]) + file[at + 1 :])
