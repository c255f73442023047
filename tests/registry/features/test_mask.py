import numpy as np
import pytest
from PIL import Image as Pillow

from shardwright.registry import DataError, Image, Mask, UsageError
from shardwright.registry.features.mask import read_mask, resize_mask
from shardwright.registry.inspect.validate import Validator
from support.builds import problem_of
from support.images import noise, palette_image, png_of, read_in_tf, round_trip, saved, stored

IDS = noise(12, 16) % 3
MANY = noise(12, 32).view(np.uint16)
FORMS = {
    **{
        f"palette {kind}": (saved(palette_image(IDS), kind, optimize=False), IDS)
        for kind in ("PNG", "GIF", "BMP", "TIFF")
    },
    **{f"grey {kind}": (saved(IDS, kind, lossless=True), IDS) for kind in ("PNG", "BMP", "TIFF", "PPM", "WEBP")},
    **{f"PNG of {bits} bits": (png_of(IDS[..., None], bits), IDS) for bits in (2, 4, 8, 16)},
    "PNG of 1 bit": (saved(IDS > 0), IDS > 0),
    "palette of 2 bits": (saved(palette_image(IDS), bits=2), IDS),
    "transparent background": (saved(palette_image(IDS), transparency=0), IDS),
    "keyed grey": (saved(IDS, transparency=0), IDS),
    "grey as RGB": (saved(np.dstack([IDS] * 3)), IDS),
    "grey as 16-bit RGB": (png_of(np.dstack([IDS] * 3), 16), IDS),
    "PGM up to 2": (b"P5 16 12 2 " + IDS.tobytes(), IDS),
    "rotated": (saved(IDS, orientation=3), IDS[::-1, ::-1]),
    "Pillow": (palette_image(IDS), IDS),
    "int64": (IDS.astype(np.int64), IDS),
    "bool": (IDS > 0, IDS > 0),
    "lists": (IDS.tolist(), IDS),
    "one channel": (IDS[..., None], IDS),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_its_ids(form):
    value, wanted = FORMS[form]
    ids, changes = round_trip(Mask(3), value)
    assert ids.dtype == np.int32 and np.array_equal(ids, wanted) and not changes
    assert not isinstance(value, bytes) or np.array_equal(read_mask(value), wanted)


def test_a_grey_png_keeps_its_bytes():
    assert stored(Mask(), saved(IDS))[0]["x/encoded"][0] == saved(IDS)


def test_ids_above_255():
    for feature in (Mask(bits=16), Mask(2**16)):
        for value in (MANY, saved(MANY), saved(MANY.astype(np.int32), "TIFF")):
            assert np.array_equal(round_trip(feature, value)[0], MANY)


def test_lossy_files_and_dropped_frames_are_reported():
    assert "JPEG" in round_trip(Mask(), saved(IDS, "JPEG"))[1]
    pages = saved(IDS, "TIFF", save_all=True, append_images=[Pillow.fromarray(IDS)])
    assert "first of several frames" in round_trip(Mask(), pages)[1]


@pytest.mark.parametrize(
    ("feature", "value", "message"),
    [
        (Mask(["a", "b"]), saved(IDS), "the id 2, outside its 2 classes"),
        (Mask(2), np.uint8([[0, 255]]), "declare ignore=255"),
        (Mask(2, ignore=255), np.uint8([[7, 255]]), "the id 7"),
        (Mask(), [[0, -1]], "the id -1"),
        (Mask(), [[0, 300]], r"Mask\(bits=16\)"),
        (Mask(), [[0.5]], "integer class ids"),
        (Mask(), saved(noise(4, 4, 3)), "has colours"),
        (Mask(), saved(noise(4, 4, 2)), "transparent"),
        (Mask(), saved(IDS)[:-5], "cut short"),
        (Mask(shape=(2, 2)), IDS, "height and width"),
        (Mask(), "a.png", "a Path"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_value_fails_with_its_example(tmp_path, feature, value, message):
    problem = problem_of([{"x": np.zeros((2, 2), int)}, {"x": value}], features={"x": feature})
    with pytest.raises(DataError, match=f"example 1 .*'x'.*{message}"):
        problem.generate_data(tmp_path)


@pytest.mark.parametrize(
    "settings",
    [{"names": "cat"}, {"shape": (4, 4, 3)}, {"dtype": "uint8"}, {"dtype": "float32"}, {"bits": 4}, {"ignore": -1}],
)
def test_bad_declarations(settings):
    with pytest.raises(UsageError, match="Mask"):
        Mask(**settings)


def test_a_mask_has_the_size_of_its_image(tmp_path):
    examples = [{"image": noise(12, 16, 3), "mask": IDS}, {"image": noise(12, 15, 3), "mask": IDS}]
    with pytest.raises(DataError, match=r"example 1 .*'mask'.*\(12, 16\), but its image's are \(12, 15\)"):
        problem_of(examples, features={"image": Image(), "mask": Mask()}).generate_data(tmp_path)
    data = problem_of(examples, features={"image": Image(), "mask": Mask(aligned=False)}).generate_data(tmp_path)
    assert data.splits == {"train": 2}


def test_verify_finds_what_a_build_would_refuse():
    features = {"image": Image(), "x": Mask(3)}
    columns = Image().encode("image", [noise(12, 16, 3)] * 4)
    columns |= Image().encode("x", [IDS, IDS + 1, saved(palette_image(IDS)), IDS[1:]])
    found = Validator(features, {}).violations(columns, 4)
    assert list(found) == [1, 2, 3]
    assert "the id 3" in found[1] and "not a grey PNG" in found[2] and "(11, 16)" in found[3]


def test_resizing_takes_the_pixel_under_each_centre():
    assert resize_mask(np.array([[0, 1, 15]]), (2, 6)).tolist() == [[0, 0, 1, 1, 15, 15]] * 2
    assert resize_mask(np.arange(9)[None], (1, 3)).tolist() == [[1, 4, 7]]


@pytest.mark.parametrize(("ignore", "padding"), [(None, -1), (255, 255)])
@pytest.mark.parametrize("reader", ["numpy", pytest.param("tf", marks=pytest.mark.full)])
def test_padding_is_not_a_class(tmp_path, ignore, padding, reader):
    problem = problem_of([{"x": [[0, 1]]}, {"x": [[1], [0]]}], features={"x": Mask(2, ignore=ignore)})
    data = problem.generate_data(tmp_path, shuffle=False)
    batches = data.batches("train", 2) if reader == "numpy" else data.as_tf_dataset(batch_size=2, shuffle=False)
    assert np.array(next(iter(batches))["x"]).tolist() == [[[0, 1], [padding] * 2], [[1, padding], [0, padding]]]


@pytest.mark.full
def test_tensorflow_and_numpy_read_and_resize_alike():
    for value, wanted in FORMS.values():
        assert np.array_equal(read_in_tf(Mask(), value), wanted)
    for feature, ids in ((Mask(bits=16), MANY), (Mask(shape=(None, None, 1)), IDS[..., None])):
        tensor = read_in_tf(feature, ids)
        assert np.array_equal(tensor, ids)
        for size in np.random.RandomState(0).randint(1, 40, (20, 2)).tolist():
            assert np.array_equal(feature.apply_image_size_tf(tensor, size), resize_mask(ids, size))


def test_classes_are_listed_only_if_they_have_names():
    assert Mask(3).describe_type({}) == "mask of 3 classes"
    assert Mask(["sky", "road"]).describe_type({}) == "mask of 2 classes: 0 = sky, 1 = road"
