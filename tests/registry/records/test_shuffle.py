"""The sort through the disk, held equal to a plain sort."""

import random

import numpy as np
import pyarrow as pa
import pytest

from shardwright.registry.records import shuffle
from shardwright.registry.records.shuffle import Keyed, in_key_order, shuffle_keys


@pytest.mark.parametrize("buffer_size", [1, 5_000, 50_000, 10**9])
@pytest.mark.parametrize("output_bytes", [3000, 10**9])
def test_any_budget_gives_the_order_of_a_plain_sort(tmp_path, monkeypatch, buffer_size, output_bytes):
    monkeypatch.setattr(shuffle, "_OUTPUT_BYTES", output_bytes)
    draw = random.Random(0)
    records = [draw.randbytes(draw.randrange(200)) for _ in range(2000)]
    keys = shuffle_keys(1, "train", np.arange(len(records)))
    pieces = (
        Keyed(keys[at : at + 50], pa.array(records[at : at + 50], pa.large_binary())) for at in range(0, 2000, 50)
    )
    found = [record for batch in in_key_order(pieces, buffer_size, str(tmp_path)) for record in batch.to_pylist()]
    assert found == [record for _, record in sorted(zip(keys.tolist(), records, strict=True))]
    assert not list(tmp_path.iterdir())


def test_the_order_is_unrelated_to_the_position_and_to_other_seeds():
    positions = np.arange(0, 100_000, 10)
    ranks = [np.argsort(shuffle_keys(seed, "train", positions)) for seed in (1, 2)]
    assert np.abs(np.corrcoef([positions, *ranks]) - np.eye(3)).max() < 0.05
