"""For the tests of images, audio and video, and of the datasets that hold them."""

import io
import json
import runpy
import struct
import tempfile
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from shardwright.registry.features.changes import counting_changes


def noise(*shape, seed=0):
    return np.random.RandomState(seed).randint(0, 256, shape, np.uint8)


def saved(picture, kind="PNG", orientation=None, **options):
    """The file of a Pillow image or an array."""
    picture = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    output = io.BytesIO()
    picture.save(output, kind, **options)
    return output.getvalue()


def shared_files(shared, folder, prefix=""):
    return {prefix + path.name: path for path in (shared / "data" / folder).iterdir()}


def digest(shared, data):
    """The summary by which a build is compared with T2T's."""
    return runpy.run_path(str(shared / "digest.py"))["summarise"](Path(data.data_dir), data.name)


def record_digests(shared, data):
    """A hash of all the records of each split, whatever their order."""
    summary = digest(shared, data)
    return [summary[f"{split}: records"] for split in data.splits]


def golden(shared, name):
    return json.loads((shared / "golden" / f"{name}.json").read_text())


def palette_image(ids):
    """A palette image with these indices, in colours that are far from them."""
    picture = Image.fromarray(np.uint8(ids))
    picture.putpalette(noise(768, seed=1).tolist())
    return picture


def png_of(samples, bits):
    """A PNG of (height, width, channels) samples, at depths that Pillow cannot write."""
    height, width, channels = samples.shape
    all_bits = np.unpackbits(samples.astype(">u2")[..., None].view(np.uint8), axis=-1)[..., 16 - bits :]
    rows = np.pad(np.packbits(all_bits.reshape(height, -1), axis=1), ((0, 0), (1, 0)))
    header = struct.pack(">IIBBBBB", width, height, bits, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def tiff_of(samples, order, deflate):
    """A TIFF of 16-bit RGB samples, which Pillow cannot write. `order` is "<" or ">"."""
    height, width, _ = samples.shape
    body = samples.astype(order + "u2").tobytes()
    body = zlib.compress(body) if deflate else body
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 122, 277: 3, 278: height}
    entries = [struct.pack(order + "HHIHH", tag, 3, 1, value, 0) for tag, value in (tags | {279: len(body)}).items()]
    start = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, len(entries))
    return start + b"".join(entries) + bytes(4) + body


def stored(feature, value):
    """One value's stored keys under the name "x", and the descriptions of the changes that were reported."""
    with counting_changes(changes := Counter()):
        columns = feature.encode("x", [value])
    keys = {key: column.values.to_numpy(zero_copy_only=False) for key, column in columns.items()}
    return keys, " ".join(description for _, description in changes)


def round_trip(feature, value):
    """What one value reads back as, and the descriptions of the changes that were reported."""
    keys, changes = stored(feature, value)
    return feature.read("x", keys), changes


def read_in_tf(feature, value):
    return feature.read_tf("x", {key: items[0] for key, items in stored(feature, value)[0].items()})


def moving_square(count, height=48, width=64):
    """Frames in which a red square crosses a background that grows brighter, so that no two are alike."""
    frames = np.empty((count, height, width, 3), np.uint8)
    for step, frame in enumerate(frames):
        frame[:] = 40 + 160 * step // count
        left = step * (width - 16) // count
        frame[16:32, left : left + 16] = 220, 40, 40
    return frames


def video_of(frames, kind="mp4", codec="libx264", pixel_format="yuv420p", **options):
    """A video file. It is written to disk, since `movflags="faststart"` reads it back."""
    import av

    with tempfile.NamedTemporaryFile() as file:
        with av.open(file.name, "w", format=kind, options=options) as container:
            stream = container.add_stream(codec, 25, height=frames.shape[1], width=frames.shape[2])
            stream.pix_fmt = pixel_format
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
            container.mux(stream.encode())
        return Path(file.name).read_bytes()
