"""What Google Cloud Storage and S3 do differently from a disk, through their real libraries."""

import gzip
import json
import os
import random
import subprocess
import sys

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from shardwright.registry import storage
from shardwright.registry._util.hashes import sha256
from shardwright.registry.sources import Source
from shardwright.registry.storage import remote
from support.builds import column, numbers, problem_of

LINES = [f"line {random.Random(number).random()}" for number in range(20_000)]
TEXT = "\n".join(LINES).encode()
STORED = gzip.compress(TEXT)


@pytest.fixture
def gzip_encoded(server, monkeypatch):
    """An object as `gcloud storage cp -Z` leaves it."""
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")  # Else gcsfs asks Google for the bucket's type.
    import gcsfs

    assert gcsfs.GCSFileSystem is gcsfs.core.GCSFileSystem
    for protocol in ("gs", "gcs"):
        monkeypatch.setitem(fsspec.config.conf, protocol, {"token": "anon", "endpoint_url": server.url})
    monkeypatch.setattr(remote, "_READ_AHEAD", 50_000)

    def media(request):
        headers = {"Content-Encoding": "gzip"}
        if "Range" not in request.headers:
            return request.send(STORED, headers=headers)
        first, last = request.headers["Range"].removeprefix("bytes=").split("-")
        return request.send(STORED[int(first) : int(last or len(STORED)) + 1], 206, headers)

    entry = {"bucket": "b", "name": "a.txt", "size": str(len(STORED)), "contentEncoding": "gzip", "generation": "1"}
    server.on("/storage/v1/b/b/o/a.txt", json.dumps(entry).encode())
    server.on("/storage/v1/b/b/o", b'{"kind": "storage#objects"}')
    server.on("/download/storage/v1/b/b/o/a.txt", media)
    return "gs://b/a.txt"


@pytest.mark.full
def test_a_gzip_encoded_object_is_read_whole(gzip_encoded, fetch):
    assert list(fetch(Source(path=gzip_encoded)).lines()) == LINES
    assert fetch(Source(gzip_encoded, sha256=sha256(TEXT))).read() == TEXT
    assert storage.read(gzip_encoded) == TEXT and storage.read(gzip_encoded, 5, 500) == STORED[5:500]


def test_a_store_that_refuses_to_copy(in_memory, monkeypatch):
    def refuse(*arguments, **options):
        raise NotImplementedError("Server-side copy involving Zonal buckets is not supported.")

    monkeypatch.setattr(MemoryFileSystem, "cp_file", refuse)
    monkeypatch.setattr(MemoryFileSystem, "async_impl", True)
    data = problem_of(numbers(9)).generate_data(in_memory)
    assert sorted(column(data)) == list(range(9))
    storage.write(f"{in_memory}/a", b"a")
    storage.link(f"{in_memory}/a", f"{in_memory}/b")
    assert storage.read(f"{in_memory}/b") == b"a"


def test_a_public_bucket_needs_no_credentials(bucket):
    storage.write(url := f"{bucket}/a", b"public")
    storage.filesystem(url).chmod(url, "public-read")
    code = f"from shardwright.registry import storage; print(storage.read({url!r}))"
    secrets = ("AWS_ACCESS", "AWS_SECRET", "AWS_SESSION", "AWS_CONTAINER", "AWS_WEB_IDENTITY")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(secrets)}

    def read(**more):
        return subprocess.run([sys.executable, "-c", code], env=environment | more, capture_output=True, text=True)

    assert "set FSSPEC_S3_ANON=true" in read().stderr
    assert read(FSSPEC_S3_ANON="true").stdout == "b'public'\n"
