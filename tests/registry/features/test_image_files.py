import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from shardwright import registry
from shardwright.registry.features.media.image_files import check_image_file, open_image, orientation, pixels, sizes
from support.images import noise, saved

COLOURS, GREYS = Image.fromarray(noise(12, 16, 3)), Image.fromarray(noise(12, 16))
JPEG, PNG = saved(COLOURS, "JPEG"), saved(COLOURS)


def read(file, channels=None):
    return pixels(open_image(file.data), channels)


@pytest.mark.parametrize("channels", [None, 3])
@pytest.mark.parametrize(
    ("data", "kind"),
    [(JPEG, "jpeg"), (saved(GREYS, "JPEG"), "jpeg"), (PNG, "png"), (saved(COLOURS.convert("RGBA")), "png")],
    ids=["jpeg", "grey", "png", "alpha"],
)
def test_a_plain_file_is_untouched(data, kind, channels):
    assert check_image_file(data, channels, upright=True) == (data, kind, 12, 16)


@pytest.mark.parametrize("kind", ["BMP", "TIFF", "WEBP", "PPM", "GIF"])
def test_other_formats_become_png_without_loss(kind):
    picture = COLOURS.quantize(16).convert("RGB")
    file = check_image_file(saved(picture, kind, lossless=True), 3, upright=True)
    assert file.format == "png"
    assert np.array_equal(read(file), picture)


def test_cmyk_becomes_rgb():
    file = check_image_file(saved(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG"), None, upright=True)
    assert open_image(file.data).mode == "RGB"
    assert np.allclose(read(file), [255, 0, 0], atol=2)


@pytest.mark.parametrize("turn", range(1, 9))
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF"])
def test_exif_rotates_the_pixels_once(kind, turn):
    ramp = np.add.outer(np.arange(20) * 8, np.arange(40) * 2).astype(np.uint8)
    data = saved(ramp, kind, orientation=turn)
    wanted = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(saved(ramp, orientation=turn)))))
    file = check_image_file(data, 1, upright=True)
    assert (file.height, file.width) == wanted.shape == sizes(data)[1][::-1]
    assert np.allclose(read(file)[..., 0], wanted, atol=4 if kind == "JPEG" else 0)
    assert orientation(open_image(file.data)) == 1


def test_rotation_can_be_disabled():
    data = saved(COLOURS, "JPEG", orientation=6)
    assert check_image_file(data, 3, upright=False) == (data, "jpeg", 12, 16)
    assert sizes(data) == ((16, 12), (12, 16))


@pytest.mark.parametrize("exif", [b"Exif\0\0garbage", b"Exif\0\0MM\0*\xff\xff\xff\xff", b"Exif\0\0II*\0\x08\0\0\0\x09"])
def test_broken_exif_does_no_harm(exif):
    data = saved(COLOURS, "JPEG", exif=exif)
    assert check_image_file(data, 3, upright=True).data == data


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"<html>Not found</html>", "not an image: it begins b'<html>"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n", "not an image"),
        (JPEG[:-40], "cannot be decoded"),
        (PNG[: len(PNG) // 2], "cannot be decoded"),
        (PNG[:-3], "cut short"),
        (saved(np.zeros((4, 4), np.uint16)), "more than 8 bits"),
        (b"P5 100000 100000 255 ", "exceeds limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused(data, message):
    with pytest.raises(registry.DataError, match=message):
        check_image_file(data, None, upright=True)


@pytest.mark.full
@pytest.mark.parametrize("channels", [None, 1, 2, 3, 4])
def test_tensorflow_and_pillow_get_the_same_pixels(channels):
    import tensorflow as tf

    alpha = Image.fromarray(noise(12, 16, 4))
    files = {
        **{mode: saved(alpha.convert(mode)) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")},
        **{f"{mode} JPEG": saved(COLOURS.convert(mode), "JPEG") for mode in ("L", "RGB", "CMYK")},
        **{f"keyed {p.mode}": saved(p, transparency=p.getpixel((0, 0))) for p in (COLOURS, GREYS, COLOURS.quantize(4))},
        **{f"{n} of 16 bits": tf.io.encode_png(noise(12, 16, n * 2).view(np.uint16)).numpy() for n in (2, 3, 4)},
        "animated": saved(COLOURS, save_all=True, append_images=[COLOURS.rotate(90)]),
        "two JPEGs in one": saved(COLOURS, "MPO", save_all=True, append_images=[COLOURS.rotate(90)]),
    }
    for name, data in files.items():
        file = check_image_file(data, channels, upright=True)
        decoded = registry.Image((None, None, channels)).read_tf("image", {"image/encoded": file.data})
        assert np.array_equal(decoded, read(file, channels)), name
