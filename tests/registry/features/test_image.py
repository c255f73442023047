"""An image reads back as it was given, or the build says what changed."""

import io

import numpy as np
import pytest
from PIL import Image as Pillow

from shardwright.registry import DataError, Image
from shardwright.registry.features.media.image_files import image_info, open_image, resize_image_file
from support.builds import Processes, problem_of
from support.images import noise, palette_image, png_of, read_in_tf, round_trip, saved, stored, tiff_of

RGBA = Pillow.fromarray(noise(12, 16, 4))
DEEP = noise(12, 16, 8).view(np.uint16)
LOSSLESS = {
    "PNG": ["1", "L", "LA", "P", "RGB", "RGBA"],
    "TIFF": ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"],
    "BMP": ["1", "L", "P", "RGB"],
    "GIF": ["L", "P"],
    "WEBP": ["RGB", "RGBA"],
    "PPM": ["1", "L", "RGB"],
    "JPEG2000": ["L", "LA", "RGB", "RGBA"],
}
DEEP_FILES = {
    **{f"PNG of {n}": (png_of(DEEP[..., :n], 16), DEEP[..., :n]) for n in (1, 2, 3, 4)},
    **{kind: (saved(DEEP[..., 0].copy(), kind), DEEP[..., :1]) for kind in ("TIFF", "JPEG2000")},
    **{
        f"TIFF {order} {deflate}": (tiff_of(DEEP[..., :3], order, deflate), DEEP[..., :3])
        for order in "<>"
        for deflate in (False, True)
    },
    "TIFF of 32 bits": (saved(DEEP[..., 0].astype(np.int32), "TIFF"), DEEP[..., :1]),
    "PGM": (b"P5 16 12 65535 " + DEEP[..., 0].astype(">u2").tobytes(), DEEP[..., :1]),
    "PGM of 12 bits": (b"P5 16 12 4095 " + (DEEP[..., 0] >> 4).astype(">u2").tobytes(), DEEP[..., :1] >> 4),
}


def animation(kind, count):
    frames = [Pillow.fromarray(noise(12, 16, 3, seed=seed)).quantize(200).convert("RGB") for seed in range(count)]
    return saved(frames[0], kind, save_all=True, append_images=frames[1:], lossless=True), frames


@pytest.mark.parametrize(("kind", "mode"), [(kind, mode) for kind, modes in LOSSLESS.items() for mode in modes])
def test_every_mode_reads_back_equal_or_is_laid_on_white(kind, mode):
    picture = (RGBA if "A" in mode else RGBA.convert("RGB")).convert(mode)
    data, given = saved(picture, kind, lossless=True, exact=True), np.array(picture.convert("RGBA"))
    pixels, changes = round_trip(Image((None, None, 4)), data)
    assert np.array_equal(pixels, given) and not changes

    pixels, changes = round_trip(Image((None, None, 3)), data)
    assert np.allclose(pixels, 255 - (255 - given[..., :3]) * (given[..., 3:] / 255), atol=1 if "A" in mode else 0)
    assert ("laid on white" in changes) == ("A" in mode)


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("JPEG", mode, {"progressive": progressive}) for mode in ("L", "RGB", "CMYK") for progressive in (0, 1)],
        ("MPO", "RGB", {"save_all": True, "append_images": [RGBA.convert("RGB")]}),
        *[(kind, mode, {}) for kind in ("WEBP", "AVIF") for mode in ("RGB", "RGBA")],
    ],
)
def test_lossy_files_read_as_pillow_decodes_them(kind, mode, options):
    if kind == "AVIF" and ".avif" not in Pillow.registered_extensions():
        pytest.skip("This Pillow has no AVIF")
    data = saved(RGBA.convert(mode), kind, **options)
    wanted = np.atleast_3d(Pillow.open(io.BytesIO(data)).convert("RGB" if mode == "CMYK" else mode))
    pixels, changes = round_trip(Image(), data)
    assert np.abs(pixels.astype(int) - wanted).mean() <= (5 if mode == "CMYK" else 0) and not changes


@pytest.mark.parametrize("channels", [1, 3])
def test_a_black_shape_on_a_transparent_background_stays_visible(channels):
    shape = np.zeros((4, 4, 4), np.uint8)
    shape[1:3, 1:3, 3] = 255
    keyed = palette_image(shape[..., 3] // 255)
    keyed.putpalette([0] * 6)
    for value in (saved(shape), Pillow.fromarray(shape), saved(keyed, transparency=0), saved(shape[..., 2:].copy())):
        pixels, changes = round_trip(Image((None, None, channels)), value)
        assert np.array_equal(pixels[..., 0], 255 - shape[..., 3]) and "laid on white" in changes


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("kind", ["GIF", "TIFF", "PNG", "WEBP"])
def test_dropped_frames_are_reported(kind, count):
    data, frames = animation(kind, count)
    pixels, changes = round_trip(Image((None, None, 3)), data)
    assert np.array_equal(pixels, frames[0])
    assert ("--type COLUMN=video" in changes) == (count > 1)


@pytest.mark.parametrize("workers", [None, 2])
def test_a_build_warns_once_with_the_count(tmp_path, caplog, workers):
    examples = [{"x": animation("TIFF", 3)[0]}, {"x": saved(noise(4, 4, 3))}] * 3
    problem = problem_of({"train": examples, "test": examples[:2]}, features={"x": Image()})
    problem.generate_data(tmp_path, runner=Processes(workers) if workers else "local")
    [warning] = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert warning.startswith("toy: in 4 values of 'x', only the first of several frames")


@pytest.mark.parametrize("name", DEEP_FILES)
def test_16_bits_are_kept_or_their_loss_is_told(name):
    data, samples = DEEP_FILES[name]
    assert image_info(data) == (*samples.shape, 16)
    for value in (data, samples):
        pixels, changes = round_trip(Image(bits=16), value)
        assert pixels.dtype == np.uint16 and np.array_equal(pixels, samples) and not changes
    if samples.shape[2] == 1:
        with pytest.raises(DataError, match=r"Image\(bits=16\)"):
            round_trip(Image(), data)
    else:
        assert "Image(bits=16)" in round_trip(Image(), data)[1]


def test_what_does_not_fit_16_bits_is_refused():
    for samples in (np.float32([[0.5]]), np.int32([[-1]]), np.int32([[70000]])):
        with pytest.raises(DataError, match="raw Tensor"):
            round_trip(Image(bits=16), saved(samples, "TIFF"))
    with pytest.raises(DataError, match="save it as a 16-bit PNG"):
        round_trip(Image(bits=16), b"P6 16 12 65535 " + DEEP[..., :3].tobytes())


def test_8_bits_among_16_keep_their_values():
    pixels, changes = round_trip(Image(bits=16), saved(noise(4, 4)))
    assert np.array_equal(pixels[..., 0], noise(4, 4)) and "8-bit samples keep their values" in changes


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_greys_of_few_bits_fill_the_range(bits):
    samples = noise(12, 16, 1) >> (8 - bits)
    assert np.array_equal(round_trip(Image(), png_of(samples, bits))[0], samples * (255 // (2**bits - 1)))


def test_an_image_that_looks_like_a_mask_is_reported():
    ids, halves = noise(12, 16) % 3, np.uint8([[0, 255]]).repeat(64, 0).repeat(64, 1)
    for value in (saved(palette_image(ids)), palette_image(ids), saved(ids * 7), ids, saved(halves)):
        assert "use Mask" in round_trip(Image((None, None, 1)), value)[1]
    for value in (saved(noise(12, 16)), noise(12, 16), saved(ids * 0), saved(ids * 100), saved(ids, "JPEG")):
        assert not round_trip(Image((None, None, 1)), value)[1]


def test_resizing_a_file_keeps_its_16_bits():
    resized = resize_image_file(saved(np.full((8, 8), 40001, np.uint16)), (2, 4), "x")
    assert np.array_equal(open_image(resized), np.full((2, 4), 40001))


@pytest.mark.parametrize(("mode", "channels"), [("RGB", None), ("RGB", 3), ("L", None), ("L", 1), ("L", 3)])
@pytest.mark.parametrize("size", [(20, 30), (100, 75), (400, 400)])
def test_a_jpeg_read_at_a_size_is_close_to_the_whole_one_resized(mode, channels, size):
    picture = Pillow.fromarray(noise(6, 8, 3)).resize((331, 245), Pillow.Resampling.BICUBIC).convert(mode)
    feature = Image((None, None, channels))
    keys = stored(feature, saved(picture, "JPEG", quality=95))[0]
    whole = Pillow.open(io.BytesIO(keys["x/encoded"][0])).convert("L" if channels == 1 else "RGB")
    wanted = np.atleast_3d(whole.resize(size[::-1], Pillow.Resampling.BILINEAR))
    pixels = feature.read_at_image_size("x", keys, size)
    assert pixels.shape == wanted.shape and np.abs(pixels.astype(int) - wanted).mean() < 2


@pytest.mark.full
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_tensorflow_and_numpy_read_and_resize_alike(bits, channels):
    samples = (DEEP if bits == 16 else noise(12, 16, 4))[..., :channels]
    for feature in (Image(bits=bits), Image((None, None, channels), bits=bits)):
        tensor = read_in_tf(feature, samples)
        assert np.array_equal(tensor, samples)
        for size in ((5, 7), (30, 20)):
            ours = feature.read_at_image_size("x", stored(feature, samples)[0], size)
            theirs = feature.apply_image_size_tf(tensor, size).numpy()
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            assert np.abs(ours.astype(int) - theirs).max() <= 1


def test_the_default_depth_stays_out_of_the_settings():
    assert Image().settings() == {"shape": (None, None, None), "upright": True}
    assert Image.from_settings(Image(bits=16).settings()).bits == 16
