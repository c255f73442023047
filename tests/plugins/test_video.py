import io
import struct

import numpy as np
import pytest
from PIL import Image as Pillow

from shardwright import registry
from shardwright.plugins.video import Video, video_info
from shardwright.registry import DataError, Tensor, UsageError
from shardwright.registry.inspect.validate import Validator
from support.builds import problem_of, shardwright
from support.images import moving_square, round_trip, saved, video_of

FRAMES = moving_square(10)
CODECS = {
    "mp4": "libx264",
    "webm": "libvpx-vp9",
    "matroska": "libx264",
    "avi": "mpeg4",
    "mpeg": "mpeg2video",
    "mpegts": "libx264",
    "flv": "flv",
    "asf": "wmv2",
}


def animation(frames, kind="TIFF"):
    first, *rest = map(Pillow.fromarray, frames)
    return saved(first, kind, save_all=True, append_images=rest, lossless=True)


@pytest.mark.parametrize("kind", ["GIF", "TIFF", "WEBP", "PNG"])
def test_all_frames_of_an_image_file_are_kept(kind):
    data = animation(FRAMES, kind)
    assert video_info(data) == (kind.lower(), 10, 48, 64)
    frames, changes = round_trip(Video(), data)
    assert np.array_equal(frames, FRAMES) and not changes


@pytest.mark.parametrize(
    ("count", "positions"), [(1, [5]), (2, [0, 9]), (4, [0, 3, 6, 9]), (12, [0, 1, 2, 2, 3, 4, 5, 6, 7, 7, 8, 9])]
)
def test_a_fixed_number_of_frames_is_evenly_spaced(count, positions):
    assert np.array_equal(round_trip(Video(count), animation(FRAMES))[0], FRAMES[positions])


def test_transparent_frames_are_laid_on_white():
    frames, changes = round_trip(Video(), animation(np.zeros((2, 4, 4, 4), np.uint8)))
    assert (frames == 255).all() and "white" in changes


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (b"", "empty"),
        (b"#EXTM3U\n#EXTINF:1,\na.ts\n", "not a video"),
        (animation(FRAMES, "GIF")[:-60], "cannot be decoded"),
        (animation([FRAMES[0], FRAMES[0, :8]]), "differ in size"),
        (animation(FRAMES[:, :8]), "height and width"),
        (animation(np.zeros((2, 48, 64), np.uint16)), "more than 8 bits"),
        (FRAMES, "a Path"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_video_fails_with_its_example(tmp_path, value, message):
    problem = problem_of([{"x": animation(FRAMES)}, {"x": value}], features={"x": Video(shape=(48, 64))})
    with pytest.raises(DataError, match=f"example 1 .*'x'.*{message}"):
        problem.generate_data(tmp_path)


@pytest.mark.parametrize("settings", [{"frames": 0}, {"frames": 1.5}, {"shape": (4, 4, 3)}])
def test_bad_declarations(settings):
    with pytest.raises(UsageError, match="A Video takes"):
        Video(**settings)


def test_verify_finds_what_is_not_a_video():
    columns = Video().encode("x", [animation(FRAMES)] * 2)
    columns |= Tensor("bytes").encode("x/encoded", [animation(FRAMES), b"<html>"])
    assert list(Validator({"x": Video()}, {}).violations(columns, 2)) == [1]


@pytest.mark.full
@pytest.mark.parametrize("kind", CODECS)
def test_every_container(kind):
    frames, changes = round_trip(Video(), video_of(FRAMES, kind, CODECS[kind]))
    assert frames.shape == FRAMES.shape and not changes
    assert np.abs(frames.astype(int) - FRAMES).mean(axis=(1, 2, 3)).max() < 5


@pytest.mark.full
def test_a_lossless_video_reads_back_equal():
    assert np.array_equal(round_trip(Video(), video_of(FRAMES, "matroska", "ffv1", "bgr0"))[0], FRAMES)


@pytest.mark.full
@pytest.mark.parametrize(
    ("kind", "options"), [("mp4", {}), ("mp4", {"movflags": "faststart"}), ("webm", {}), ("matroska", {}), ("avi", {})]
)
def test_a_truncated_video_is_refused(kind, options):
    data = video_of(FRAMES, kind, CODECS[kind], **options)
    for length in (20, len(data) // 2, len(data) - 100, len(data) - 1):
        with pytest.raises(DataError, match=r"cut short|cannot be decoded"):
            video_info(data[:length])


@pytest.mark.full
def test_a_phone_held_upright():
    data = video_of(FRAMES)
    at = data.index(b"tkhd") + 44  # The track's display matrix, here set to a quarter turn clockwise.
    turned = data[:at] + struct.pack(">5i", 0, 2**16, 0, -(2**16), 0) + data[at + 20 :]
    assert video_info(turned) == ("mp4", 10, 64, 48)
    assert np.array_equal(round_trip(Video(), turned)[0], np.rot90(round_trip(Video(), data)[0], -1, (1, 2)))


@pytest.mark.full
def test_lost_bits_and_a_file_of_sound_alone():
    import soundfile

    assert "more than 8 bits" in round_trip(Video(), video_of(FRAMES, "matroska", "ffv1", "yuv420p10le"))[1]
    soundfile.write(sound := io.BytesIO(), np.zeros(800), 8000, format="OGG")
    with pytest.raises(DataError, match="no video stream"):
        video_info(sound.getvalue())


@pytest.mark.full
def test_a_build_keeps_the_file_and_reads_alike_everywhere(tmp_path):
    files = [video_of(FRAMES), video_of(FRAMES[:6])]
    (path := tmp_path / "a.mp4").write_bytes(files[0])
    problem = problem_of([{"all": value, "few": value} for value in (path, files[1])])
    type(problem).features = {"all": Video(), "few": Video(3)}
    data = problem.generate_data(tmp_path / "data", shuffle=False)
    [shard] = (tmp_path / "data").glob("toy-train-*")
    assert [registry.parse_example(record)["all/encoded"][0] for record in registry.read_records(shard)] == files

    batch = next(data.batches("train", 2))
    assert (batch["all"].shape, batch["few"].shape) == ((2, 10, 48, 64, 3), (2, 3, 48, 64, 3))
    in_tf = next(iter(data.as_tf_dataset(batch_size=2, shuffle=False)))
    assert all(np.array_equal(in_tf[name], batch[name]) for name in batch)
    small = next(iter(data.as_tf_dataset(batch_size=2, shuffle=False, image_size=(12, 16))))["few"]
    loaded = registry.Loader(data["train"], batch_size=2, shuffle=False, image_size=(12, 16))[0]["few"]
    assert small.shape == (2, 3, 12, 16, 3) and np.abs(loaded.astype(int) - small.numpy()).max() <= 1
    assert "frames: 10" in shardwright("show", "toy", "--data-dir", tmp_path / "data").stdout


@pytest.mark.full
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_every_orientation(degrees, mirrored):
    import av

    pixels = np.random.default_rng(0).integers(256, size=(16, 32, 3), dtype=np.uint8)
    with av.open(file := io.BytesIO(), "w", format="mov") as container:
        stream = container.add_stream("png", 25, height=16, width=32, pix_fmt="rgb24")
        stream.set_display_rotation(degrees, hflip=mirrored)
        for frame in (av.VideoFrame.from_ndarray(pixels), av.VideoFrame.from_ndarray(pixels), None):
            container.mux(stream.encode(frame))
    turned = np.rot90(pixels, degrees // 90)
    assert np.array_equal(round_trip(Video(), file.getvalue())[0], [turned[:, ::-1] if mirrored else turned] * 2)


@pytest.mark.full
@pytest.mark.parametrize("encoding", [("mov", "png", "rgba"), ("webm", "libvpx-vp9", "yuva420p")])
def test_a_lost_alpha_channel_is_reported(encoding):
    assert "alpha channel" in round_trip(Video(), video_of(FRAMES[:2], *encoding))[1]


@pytest.mark.full
def test_the_cover_of_a_sound_is_not_a_video():
    import av

    with av.open(file := io.BytesIO(), "w", format="mp4") as container:
        cover = container.add_stream("png", 25, height=48, width=64, pix_fmt="rgb24")
        cover.disposition = av.stream.Disposition.attached_pic
        sound = container.add_stream("aac", 16000, layout="mono")
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono")
        samples.sample_rate = 16000
        for stream, frame in ((cover, av.VideoFrame.from_ndarray(FRAMES[0])), (sound, samples)):
            container.mux([*stream.encode(frame), *stream.encode()])
    with pytest.raises(DataError, match="no video stream"):
        video_info(file.getvalue())
