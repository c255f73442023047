import gzip
import hashlib
import pickle
import random
import ssl
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import trustme

from shardwright.registry import storage
from shardwright.registry._util.hashes import sha256
from shardwright.registry.errors import DownloadError, UsageError
from shardwright.registry.sources import Fetcher, Source, maybe_download, web
from shardwright.registry.sources.fetcher import Download
from support.servers import serve

DATA = random.Random(0).randbytes(100_000)
OTHER = DATA[::-1]
PINS = {"sha256": sha256(DATA), "size": len(DATA)}
PAGE = b"<!DOCTYPE html><html><title>Try later</title></html>"


def status(code, body=b"", headers=None):
    return lambda request: request.send(body, code, headers)


def cut(count, body=DATA):
    return lambda request: request.send_file(body, stop_after=count)


def failure(call, *args, **settings):
    with pytest.raises(DownloadError) as caught:
        call(*args, **settings)
    return str(caught.value)


def kept(cache):
    return sorted(path.name for path in cache.iterdir() if path.name != ".shardwright")


def test_downloads_once(server, fetch, cache):
    source = Source(server.on("/a.bin", DATA), md5=hashlib.md5(DATA).hexdigest().upper(), **PINS)
    assert not Fetcher(cache).has(source)
    files = fetch(source)
    assert (files.read(), files.sha256, files.size, files.path) == (DATA, sha256(DATA), 100_000, str(cache / "a.bin"))
    assert Fetcher(cache).has(source)
    assert fetch(source) == files == pickle.loads(pickle.dumps(files))
    assert server.paths == ["/a.bin"]
    assert not list((cache / ".shardwright/partial").iterdir())


def test_mirrors_are_tried_in_turn(server, fetch, cache):
    url = server.url + "/a.bin"
    message = failure(fetch, Source(url, **PINS))
    assert all(part in message for part in ("demo", url, "404", str(cache / "a.bin"), "--mirror"))
    mirrors = [server.on("/wrong/a.bin", OTHER), server.on("/mirror/a.bin", DATA)]
    assert fetch(Source(url, mirrors=mirrors, **PINS)).read() == DATA


def test_changed_upstream_is_refused_even_with_trust_local(server, fetch, cache):
    message = failure(fetch, Source(server.on("/a.zip", OTHER + b"!"), **PINS), trust_local=True)
    assert all(part in message for part in (sha256(DATA), sha256(OTHER + b"!"), "100,000", "100,001", "--trust-local"))
    assert kept(cache) == []


@pytest.mark.parametrize("pins", [{}, {"sha256": "0" * 64, "size": 5_000_000}])
@pytest.mark.parametrize("code", [200, 403])
@pytest.mark.parametrize("page", [PAGE, b'<?xml version="1.0"?>\n<Error><Code>Denied</Code></Error>', b"<form>Ok?"])
def test_web_page_in_place_of_the_file(server, fetch, cache, pins, code, page):
    url = server.on("/c.tar.gz", status(code, page, {"Content-Type": "text/html"}))
    message = failure(fetch, Source(url, **pins), mirror=server.url, trust_local=True)
    assert "web page" in message and "later" in message and "by hand" in message
    assert sha256(page) not in message and "pin" not in message
    assert kept(cache) == []


def test_markup_that_is_the_data(server, fetch):
    xml = b'<?xml version="1.0"?><mediawiki></mediawiki>'
    assert fetch(Source(server.on("/a.xml", xml))).read() == xml
    assert fetch(Source(server.on("/a.html", PAGE))).read() == PAGE
    assert fetch(Source(server.on("/a.txt", PAGE), sha256=sha256(PAGE))).read() == PAGE


def test_saved_web_page_is_not_trusted(fetch, cache):
    (cache / "a.tgz").write_bytes(PAGE)
    assert "Try later" in failure(fetch, Source(filename="a.tgz"), trust_local=True)


def test_short_reply_heals_on_the_next_run(server, fetch, cache):
    source = Source(server.on("/a", lambda request: request.send(DATA, stop_after=40_000)))
    assert "60,000 bytes" in failure(fetch, source)
    assert (kept(cache), len(server.requests)) == ([], 3)
    server.on("/a", DATA)
    assert fetch(source).read() == DATA


@pytest.mark.parametrize(
    "second",
    [DATA, status(200, DATA), status(416), status(206, DATA[10:], {"Content-Range": "bytes 10-99999/100000"})],
    ids=["honoured", "ignored", "refused", "elsewhere"],
)
def test_resume(server, fetch, second):
    assert fetch(Source(server.on("/a", cut(50_000), second, DATA))).read() == DATA
    assert server.requests[1].headers["Range"] == "bytes=50000-"


def test_resume_in_a_later_run_and_while_there_is_progress(server, fetch):
    source = Source(server.on("/a", cut(5_000), status(404), cut(10_000)), **PINS)
    failure(fetch, source)
    assert fetch(source).read() == DATA
    assert [request.headers["Range"] for request in server.requests[2:]] == [
        f"bytes={start}-" for start in range(5_000, 100_000, 10_000)
    ]


def test_two_versions_are_never_joined(server, fetch):
    assert fetch(Source(server.on("/etag", cut(500, OTHER), DATA))).read() == DATA
    for name, pins in (("/pinned", PINS), ("/unpinned", {})):
        url = server.on(name, lambda request: request.send(OTHER, stop_after=500), DATA)
        assert fetch(Source(url, **pins)).read() == DATA


def test_silence_times_out(server, fetch, monkeypatch):
    def stall(request):
        request.send(DATA, stop_after=50_000)
        server.closing.wait()

    monkeypatch.setattr(web, "TIMEOUT", 0.1)
    assert "silence (3 tries)" in failure(fetch, Source(server.on("/a", stall)))


def test_retry_after(server, fetch, monkeypatch):
    waits = []
    monkeypatch.setattr(Download, "_pause", lambda self, seconds: seconds and waits.append(seconds))
    assert fetch(Source(server.on("/a", status(429, headers={"Retry-After": 7}), DATA))).read() == DATA
    assert waits[0] == 7
    distant = status(503, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})
    assert "asks to try again in" in failure(fetch, Source(server.on("/b", distant)))


def test_reply_far_past_the_pinned_size_is_cut_off(server, fetch):
    assert "far more" in failure(fetch, Source(server.on("/a", DATA * 30), **PINS))


@pytest.mark.parametrize("pinned", [True, False])
@pytest.mark.parametrize(("name", "in_transit"), [("/x.tar.gz", False), ("/x.tar.gz", True), ("/y.txt", True)])
def test_content_encoding(server, fetch, pinned, name, in_transit):
    published = gzip.compress(DATA) if name.endswith(".gz") else DATA
    url = server.on(
        name, status(200, gzip.compress(published) if in_transit else published, {"Content-Encoding": "gzip"})
    )
    assert Path(fetch(Source(url, sha256=sha256(published) if pinned else None)).path).read_bytes() == published
    assert [request.headers["Accept-Encoding"] for request in server.requests] == ["identity"]


def test_proxy_variables(server, fetch, monkeypatch):
    with serve() as proxy:
        proxy.on("/a", b"by proxy")
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:hunter2@"))
        assert fetch(Source(server.url + "/a")).read() == b"by proxy"
        assert proxy.requests[0].headers["Proxy-Authorization"] and not server.requests
        proxy.on("/drop", lambda request: None)
        assert "hunter2" not in failure(fetch, Source(server.url.replace("//", "//me:hunter2@") + "/drop"))
        monkeypatch.setenv("http_proxy", "http://me:hunter2@127.0.0.1:port")
        assert "hunter2" not in failure(fetch, Source(server.url + "/c"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert fetch(Source(server.on("/b", b"direct"))).read() == b"direct"


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_tls(fetch, tmp_path, monkeypatch, variable):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with serve(tls=context) as server:
        source = Source(server.on("/a", DATA))
        assert "REQUESTS_CA_BUNDLE" in failure(fetch, source)
        monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
        assert fetch(source).read() == DATA


def test_google_drive(server, fetch, monkeypatch):
    html = {"Content-Type": "text/html"}
    form = b'<form action="/download"><input name="id" value="F1"><input name="confirm" value="t"></form>'
    pages = status(200, form, {**html, "Set-Cookie": "k=v"}), DATA, status(200, PAGE, html)
    monkeypatch.setattr(web, "DRIVE", server.on("/download", *pages))
    monkeypatch.setenv("https_proxy", server.url)  # Whatever goes wrong, nothing leaves the loopback.
    assert fetch(Source("https://drive.google.com/file/d/F1/view", filename="a")).read() == DATA
    assert server.paths == ["/download?id=F1&export=download", "/download?id=F1&confirm=t"]
    assert server.requests[1].headers["Cookie"] == "k=v"
    assert "quota" in failure(fetch, Source("https://drive.google.com/uc?export=download&id=F2"))


def test_file_placed_by_hand(server, fetch, cache):
    assert str(cache / "corpus.tgz") in failure(fetch, Source(filename="corpus.tgz"))
    source = Source(server.url + "/corpus.tgz", **PINS)
    (cache / "corpus.tgz").write_bytes(DATA)
    assert fetch(source).sha256 == sha256(DATA)
    (cache / "corpus.tgz").write_bytes(OTHER)
    assert all(part in failure(fetch, source) for part in (sha256(DATA), sha256(OTHER), "--trust-local"))
    assert fetch(source, trust_local=True).sha256 == sha256(OTHER)
    assert not server.requests


def test_offline(server, cache, tmp_path, monkeypatch):
    sources = {name: Source(server.on(f"/{name}", DATA), **PINS) for name in "abc"}
    Fetcher(cache).fetch(sources, dataset="demo")
    server.requests.clear()
    monkeypatch.setenv("SHARDWRIGHT_OFFLINE", "1")
    assert list(Fetcher(cache).fetch(sources, dataset="demo")) == ["a", "b", "c"]
    message = failure(Fetcher(tmp_path / "new", mirror=server.url).fetch, sources, dataset="demo")
    assert all(str(tmp_path / "new" / name) in message for name in "abc")
    assert Fetcher(tmp_path / "new", mirror=cache).fetch(sources, dataset="demo")["c"].read() == DATA
    assert not server.requests


def test_repacked_file_from_the_users_mirror(server, fetch, tmp_path):
    (tmp_path / "a b").write_bytes(OTHER)
    source = Source(server.url + "/a%20b", **PINS)
    with serve(tmp_path) as mirror:
        assert "--trust-local" in failure(fetch, source, mirror=mirror.url)
        assert fetch(source, mirror=mirror.url, trust_local=True).sha256 == sha256(OTHER)
    assert "--trust-local" in failure(fetch, source)
    assert not server.requests


def test_files_of_one_name_are_not_mixed_up(server, fetch, tmp_path):
    fetch(Source(server.on("/digits/train", OTHER)))
    for pins in ({}, PINS):
        assert "another URL" in failure(fetch, Source(server.on("/fashion/train", DATA), **pins), trust_local=True)
    renamed = Source(server.url + "/fashion/train", filename="fashion-train", **PINS)
    assert fetch(renamed, mirror=server.url + "/digits", trust_local=True).read() == DATA


def test_alternative_on_disk_is_used(server, fetch, cache, tmp_path):
    source = Source(server.url + "/binary", alternatives=[Source(server.url + "/python", **PINS)])
    (tmp_path / "python").write_bytes(DATA)
    assert fetch(source, mirror=tmp_path).path == str(cache / "python")
    assert Fetcher(cache).has(source) and fetch(source).read() == DATA and not server.requests


def test_several_at_once_and_all_failures_together(server, cache):
    both = threading.Barrier(2, timeout=10)

    def when_both_ask(request):
        both.wait()
        request.send(DATA)

    sources = {name: Source(server.on(f"/{name}", when_both_ask)) for name in "ab"}
    sources |= {name: Source(f"{server.url}/{name}") for name in ("gone", "lost")}
    message = failure(Fetcher(cache).fetch, sources, dataset="demo")
    assert "/gone" in message and "/lost" in message and kept(cache) == ["a", "b"]


def test_processes_fetch_once_and_import_little(server, cache):
    def slowly(request):
        time.sleep(0.5)
        request.send(DATA)

    code = (
        "import sys; before = set(sys.modules); from shardwright.registry.sources import maybe_download\n"
        "assert not {'requests', 'fsspec', 'tarfile', 'zipfile', 'isal'} & (set(sys.modules) - before)\n"
        "maybe_download(sys.argv[1], 'a', sys.argv[2])"
    )
    command = [sys.executable, "-c", code, cache, server.on("/a", slowly)]
    assert [child.wait() for child in [subprocess.Popen(command) for _ in range(3)]] == [0, 0, 0]
    assert server.paths == ["/a"] and (cache / "a").read_bytes() == DATA


def test_fsspec_url(fetch):
    storage.write("memory://downloads/a", DATA)
    assert fetch(Source("memory://downloads/a", **PINS)).read() == DATA
    assert "no such file" in failure(fetch, Source("memory://downloads/b"))


def test_maybe_download(server, cache, tmp_path):
    (tmp_path / "a b").write_bytes(DATA)
    for name, url in enumerate([server.on("/a", DATA), tmp_path / "a b", (tmp_path / "a b").as_uri()]):
        assert Path(maybe_download(cache, f"sub/{name}", url, **PINS)).read_bytes() == DATA
    assert "not the pinned file" in failure(maybe_download, cache, "sub/0", server.url + "/a", sha256="0" * 64)
    assert "no such file" in failure(maybe_download, cache, "b", tmp_path / "absent")


def test_source_declarations():
    assert Source("http://127.0.0.1/x/..%2F..%2Fa%3Ab.gz?q=1").filename == "_.._a_b.gz"
    source = Source(filename="a", splits="train")
    assert source.needed_by(["dev", "train"]) and not source.needed_by(["dev"])
    assert Source(filename="a").needed_by(["dev"]) and pickle.loads(pickle.dumps(source)) == source
    wrong = {}, {"url": "a.txt"}, {"filename": "../a"}, {"filename": "/a"}, {"path": []}, {"path": "a", "md5": "1"}
    for arguments in wrong:
        with pytest.raises(UsageError):
            Source(**arguments)


def test_a_cancelled_download_stops_and_leaves_no_file(server, cache):
    download = Download(Source(server.on("/a", DATA)), str(cache), None, False, False)
    download.cancelled.set()
    with pytest.raises(KeyboardInterrupt):
        download.run()
    assert not (cache / "a").exists()
