"""A digest of each file of a data folder, whatever the order within a shard.

To record T2T's own, run its `t2t-datagen` on a folder of tests/plugins/t2t, and then this file on its data_dir.
"""

import hashlib
import io
import json
import re
import sys
from pathlib import Path

from PIL import Image

from shardwright import registry


def digests(data_dir):
    """By dataset for shards, and by name for other files."""
    found = {}
    for path in sorted(Path(data_dir).iterdir()):
        if shard := re.fullmatch(r"(.+)-(train|dev|test)-\d{5}-of-\d{5}", path.name):
            found.setdefault(shard[1], []).append([path.name, sorted(map(repr, _examples(path)))])
        elif path.is_file() and not path.name.endswith((".manifest.json", ".index")):
            found[path.name] = path.read_bytes().hex()
    return {name: hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16] for name, content in found.items()}


def _examples(path):
    for record in registry.read_records(path):
        example = {key: values.tolist() for key, values in registry.parse_example(record).items()}
        if "image/encoded" in example:  # By its pixels, since PNG encoders differ.
            image = Image.open(io.BytesIO(example["image/encoded"][0]))
            example["image/encoded"] = image.mode, image.size, image.tobytes()
        yield from _segments(example) if "targets_segmentation" in example else [example]


def _segments(row):
    """Which examples share a packed row depends on the shuffle."""
    for number in sorted(set(row["targets_segmentation"]) - {0}):
        segment = {}
        for key, values in row.items():
            numbers = row.get(key.removesuffix("_position") + "_segmentation")
            if not key.endswith("_segmentation"):
                segment[key] = [v for v, n in zip(values, numbers, strict=True) if n == number] if numbers else values
        yield segment


if __name__ == "__main__":
    print(json.dumps(digests(sys.argv[1]), indent=1))
