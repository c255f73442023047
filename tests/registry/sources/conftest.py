import os

import pytest

from shardwright.registry.sources import Fetcher, Source, web
from support.servers import serve


@pytest.fixture(autouse=True)
def direct_and_impatient(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle", "ssl_cert_file", "_max_expansion")):
            monkeypatch.delenv(name)
    monkeypatch.setattr(web, "RETRY", web.RETRY.new(total=2, backoff_factor=0))


@pytest.fixture
def server():
    with serve() as running:
        yield running


@pytest.fixture
def cache(tmp_path):
    (tmp_path / "cache").mkdir()
    return tmp_path / "cache"


@pytest.fixture
def fetch(cache):
    def fetch_one(source, rehash=False, **settings):
        return Fetcher(cache, **settings).fetch({"it": source}, dataset="demo", rehash=rehash)["it"]

    return fetch_one


@pytest.fixture
def saved(tmp_path, fetch):
    """The Files of some bytes, saved under a name."""

    def save(content, name="file"):
        (tmp_path / name).write_bytes(content)
        return fetch(Source(path=tmp_path / name))

    return save
