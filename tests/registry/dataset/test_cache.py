"""Random access to a bucket: by concurrent ranges, or through a cache that processes share."""

import dataclasses
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from shardwright import registry
from shardwright.registry import DataError, UsageError, storage
from shardwright.registry.dataset import fetch
from support.builds import numbers, problem_of

SHARD = 10 * (16 + len(registry.serialize_example({"n": 0})))
INDICES = random.Random(0).choices(range(60), k=80)


def build(folder, **settings):
    return problem_of(numbers(60), splits={"train": 6}, shuffle=False).generate_data(folder, **settings)


def held(cache):
    return sum(path.stat().st_size for path in cache.iterdir() if path.is_file())


@pytest.mark.parametrize("is_indexed", [True, False])
@pytest.mark.parametrize("gap", [0, 2**16])
def test_a_bucket_by_ranges(store, is_indexed, gap, monkeypatch):
    monkeypatch.setattr(fetch, "_MAX_GAP", gap)
    data = build(store)
    if not is_indexed:
        storage.write(f"{store}/toy.manifest.json", dataclasses.replace(data.manifest, files={}).to_bytes())
    train = registry.load("toy", store)["train"]
    assert train.take(INDICES)["n"].tolist() == INDICES
    assert train[-1] == {"n": 59}


def test_requests_are_concurrent(bucket, s3):
    train = build(bucket)["train"]
    train.take(range(6))
    together = threading.Barrier(6, timeout=30)
    s3.fault = lambda method, path: "-of-" in path and together.wait() and None
    assert train.take(range(6, 12))["n"].tolist() == list(range(6, 12))
    assert not together.broken


@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_a_cache_serves_without_the_shards(store, tmp_path, compression):
    data = build(store, compression=compression)
    if compression:
        with pytest.raises(UsageError, match=r"compressed.*cache="):
            data["train"][0]
    assert data["train"].cached(tmp_path).take(INDICES)["n"].tolist() == INDICES
    for file in data.files("train"):
        storage.delete(file)
    assert data["train[10:]"].cached(tmp_path).take([3, 40])["n"].tolist() == [13, 50]


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_the_least_recently_used_shards_go(tmp_path, compression, caplog):
    data, cache = build(tmp_path, compression=compression), tmp_path / "cache"
    cache.mkdir()
    (cache / "notes.txt").touch()
    train = data["train"].cached(cache, 2 * SHARD + SHARD // 2)
    for index in INDICES[:20]:
        assert train[index] == {"n": index}
        assert held(cache) <= 2 * SHARD
    assert (cache / "notes.txt").exists() and "cache_size" not in caplog.text
    assert train.take(INDICES)["n"].tolist() == INDICES
    assert "shuffle_window" in caplog.text
    with pytest.raises(UsageError, match="Raise cache_size"):
        data["train"].cached(tmp_path / "small", SHARD - 1)[0]


def test_readers_that_evict_each_others_shards(tmp_path):
    data = build(tmp_path)

    def read(seed):
        train, indices = data["train"].cached(tmp_path / "cache", SHARD), random.Random(seed).sample(range(60), 12)
        return [train[index]["n"] for index in indices] == indices

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(read, range(4)))


@pytest.mark.parametrize("index", [0, 1])
def test_a_process_killed_in_a_download_blocks_nobody(tmp_path, index):
    data, cache = build(tmp_path), tmp_path / "cache"
    code = (
        "import os, sys; from shardwright import registry; from shardwright.registry.dataset.cache import ShardCache\n"
        "ShardCache._evict = lambda *args, **options: os._exit(9)  # While it holds both locks.\n"
        "registry.load('toy', sys.argv[1])['train'].cached(sys.argv[2])[0]"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path, cache]).returncode == 9
    assert held(cache) == SHARD
    assert data["train"].cached(cache)[index] == {"n": index}
    assert held(cache) == SHARD


def test_damage_is_never_cached_and_a_damaged_copy_is_dropped(tmp_path):
    data, cache = build(tmp_path), tmp_path / "cache"
    train = data["train"].cached(cache)
    Path(data.files("train")[1]).write_bytes(Path(data.files("train")[2]).read_bytes())
    with pytest.raises(DataError, match="00001-of-00006 does not have the manifest's SHA-256"):
        train[1]
    assert not held(cache) and train[0] == {"n": 0}
    next(cache.glob("*.cached")).write_bytes(bytes(SHARD))
    with pytest.raises(DataError, match=r"offset 0: .* in the cache"):
        train[0]
    assert train[0] == {"n": 0}
