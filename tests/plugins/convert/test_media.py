"""Masks, audio, video and unusual images, as columns and as folders."""

import io
import json
import tarfile
import wave
from pathlib import Path

import numpy as np
import pytest
from PIL import Image as Pillow

from support.images import saved

PHOTO = np.random.default_rng(0).integers(0, 256, (20, 40, 3), np.uint8)
IDS = np.array([0, 1, 15], np.uint8)[np.random.default_rng(1).integers(0, 3, (20, 40))]
PAIR = "photo,ids\n1.png,m.png\n"
AS_MASK = "--type", "photo=image", "--type", "ids=mask"


def save(*frames, format="PNG", palette=False):
    first, *rest = map(Pillow.fromarray, frames)
    if palette:
        first.putpalette(bytes(range(255, 0, -1)) * 3)
    first.save(output := io.BytesIO(), format, **({"save_all": True, "append_images": rest} if rest else {}))
    return output.getvalue()


def wav(samples, rate=8000):
    with wave.open(output := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(np.array(samples, np.int16).tobytes())
    return output.getvalue()


@pytest.mark.parametrize("palette", [False, True])
def test_a_mask_keeps_its_classes_when_resized(convert, palette):
    convert.write({"1.png": save(PHOTO), "m.png": save(IDS, palette=palette)})
    assert convert({"a.csv": PAIR}, *AS_MASK)[0]["ids"] == IDS.tolist()
    convert.run("a.csv", *AS_MASK, "--resize", "80x40")
    assert convert.column("ids") == [IDS.repeat(2, 0).repeat(2, 1).tolist()]
    convert.run("a.csv", "--type", "ids=image", "--resize", "80x40")
    assert "=mask" in convert.err


@pytest.mark.parametrize(
    ("mask", "flags", "reason"),
    [(IDS[:9], ["--resize", "8x8"], "is 40x9, but its image is 40x20"), (IDS, ["--classes", "a,b"], "the class 15")],
)
def test_a_bad_mask_fails_with_its_row_or_is_listed(convert, mask, flags, reason):
    convert.write({"1.png": save(PHOTO), "m.png": save(mask), "ok.png": save(IDS % 2)})
    error = convert.fails({"a.csv": PAIR + "1.png,ok.png\n"}, *AS_MASK, *flags)
    assert "a.csv, line 2" in error and reason in error
    convert.run("a.csv", *AS_MASK, *flags, "--on-error", "skip")
    assert len(convert.rows()) == 1 and reason in convert.rejects[0]["reason"]


def test_images_beside_annotations_are_pairs_and_not_two_classes(convert):
    convert.write({"x/images/1.jpg": save(PHOTO), "x/images/2.jpg": save(PHOTO), "x/annotations/1.png": save(IDS)})
    convert.run("x")
    assert convert.rows() == [{"image": PHOTO.tolist(), "mask": IDS.tolist(), "image/filename": "images/1.jpg"}]
    assert "have no mask: 1" in convert.err


def test_a_transparent_png_beside_a_photograph_is_laid_on_white(convert):
    shape = np.zeros((20, 40, 4), np.uint8)
    shape[:10, :, 3] = 255
    convert.write({"x/1.png": save(shape), "x/2.png": save(PHOTO)})
    convert.run("x")
    assert np.array_equal(convert.column("image")[0], np.repeat(255 - shape[..., 3:], 3, 2))


@pytest.mark.parametrize("format", ["TIFF", "GIF"])
@pytest.mark.parametrize("flags", [[], ["--resize", "8"]])
def test_dropped_frames_are_counted_and_can_be_kept(convert, format, flags):
    frames = [np.full((20, 40, 3), shade, np.uint8) for shade in (0, 100, 200)]
    convert.write({f"x/{n}.{format}": save(*frames, format=format) for n in (1, 2)})
    convert.run("x", *flags)
    assert "2 values" in convert.err and "=video" in convert.err
    convert.run("x", "--type", "image=video")
    assert np.array_equal(convert.column("image")[0], frames)


def test_a_16_bit_png_stays_uint16(convert):
    depth = np.arange(800, dtype=np.uint16).reshape(20, 40) * 80
    convert.write({"x/1.png": save(depth)})
    convert.run("x")
    (example,) = convert.data.examples("train")
    assert example["image"].dtype == np.uint16 and np.array_equal(example["image"][..., 0], depth)


@pytest.mark.full
def test_folders_of_audio_at_two_rates(convert):
    convert.write({"x/no/1.wav": wav([0, 16384]), "x/yes/1.wav": wav([0] * 400, 16000)})
    assert "--sample-rate" in convert.fails({}, "x")
    convert.run("x", "--sample-rate", "8000")
    assert convert.column("audio") == [[0, 0.5], [0] * 200] and convert.column("label") == ["no", "yes"]


@pytest.mark.full
def test_flac_files_beside_a_csv(convert):
    import soundfile

    convert.write({"x/metadata.csv": "file,n\n1.flac,1\n2.flac,2\n"})
    for n in (1, 2):
        soundfile.write(f"x/{n}.flac", np.array([0, n * 8192], np.int16), 8000)
    convert.run("x")
    assert "--type COLUMN=audio" in convert.err
    convert.run("x", "--type", "file=audio")
    assert convert.column("file") == [[0, 0.25], [0, 0.5]] and "Ignoring" not in convert.err


@pytest.mark.full
def test_folders_of_videos_with_one_that_does_not_decode(convert):
    import av

    convert.write({"x/run/bad.mp4": b"not a video", "x/sit/.keep": b""})
    for path in ("x/run/1.mkv", "x/sit/1.mkv"):
        with av.open(path, "w") as file:
            stream = file.add_stream("ffv1", 5, width=40, height=20, pix_fmt="bgr0")
            for frame in (av.VideoFrame.from_ndarray(PHOTO), av.VideoFrame.from_ndarray(~PHOTO), None):
                file.mux(stream.encode(frame))
    assert "bad.mp4" in convert.fails({}, "x")
    convert.run("x", "--on-error", "skip")
    assert convert.column("label") == ["run", "sit"] and len(convert.rejects) == 1
    assert np.array_equal(convert.column("video")[0], [PHOTO, ~PHOTO])


def write_tar(path, numbers):
    Path(path).parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz" if path.endswith("gz") else "w") as archive:
        for n in numbers:
            fields = {
                "png": save(PHOTO + n),
                "cls": b"%d" % n if n != 9 else b"?",
                "json": json.dumps({"a": n}).encode(),
            }
            for field, data in fields.items():
                member = tarfile.TarInfo(f"v1.0/{n}.{field}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))


@pytest.mark.parametrize("given", ["x", "x/0.tar", "x/0.tar.gz"])
def test_webdataset(convert, given, small_blocks, monkeypatch):
    monkeypatch.setattr("shardwright.plugins.convert.formats.media.webdataset.BLOCK_SIZE", 9000)
    write_tar(given if given != "x" else "x/0.tar", [3, 1, 9, 2, 5, 4])
    assert "sample 3: v1.0/9.cls" in convert.fails({}, given)
    convert.run(given, "--on-error", "skip")
    expected = [{"__key__": f"v1.0/{n}", "png": (PHOTO + n).tolist(), "cls": n, "json/a": n} for n in (3, 1, 2, 5, 4)]
    assert convert.rows() == expected


@pytest.mark.parametrize("size", [700, 3072, 3200])
def test_a_truncated_webdataset_tar_is_an_error(convert, size):
    write_tar("x/0.tar", [1, 2])
    Path("x/0.tar").write_bytes(Path("x/0.tar").read_bytes()[:size])
    assert "0.tar cannot be read" in convert.fails({}, "x")


def test_class_ids_that_begin_at_one(convert):
    ids = np.array([[1, 2]], np.uint8)
    convert.write({"d/images/a.png": saved(Pillow.new("RGB", (2, 1))), "d/masks/a.png": saved(ids)})
    assert "put a name for 0 first" in convert.fails({}, "d", "--classes", "pet,wall")
    assert convert({}, "d", "--classes", "none,pet,wall")[0]["mask"] == [[1, 2]]
