"""Replies that HTTP allows and few servers give, what real hosts ask of a client, and Ctrl-C."""

import gzip
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time

import pytest
import trustme

from shardwright.registry import DownloadError, UsageError
from shardwright.registry.sources import Fetcher, Source, digests, web
from shardwright.registry.sources.source import drive_id
from support.servers import serve

DATA = bytes(range(256)) * 4


def test_a_range_of_unknown_total_is_not_taken_for_the_rest(server, fetch):
    url = server.on(
        "/a",
        lambda request: request.send_file(DATA, stop_after=100),
        lambda request: request.send(DATA[100:200], 206, {"Content-Range": "bytes 100-199/*"}),
        DATA,
    )
    assert fetch(Source(url)).read() == DATA


def test_chunked_encoding_overrides_the_length(server, fetch):
    headers = {"Transfer-Encoding": "chunked", "Content-Length": 99}
    url = server.on("/a", lambda request: request.send(b"4\r\ndata\r\n0\r\n\r\n", headers=headers))
    assert fetch(Source(url)).read() == b"data"


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the time zone cannot be set")
@pytest.mark.parametrize("date", ["%a %b %d %H:%M:%S %Y", "%a, %d %b %Y %H:%M:%S GMT"])
def test_retry_after_is_in_gmt(date):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "EST5")
            time.tzset()
            assert web._retry_after(time.strftime(date, time.gmtime(time.time() + 3000))) == pytest.approx(
                3000, abs=600
            )
    finally:
        time.tzset()


def test_a_connection_that_drops_in_the_tls_handshake_is_tried_again(fetch, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    with serve(tls=context) as server:

        def drop_once():
            del server.get_request
            connection, _ = socket.socket.accept(server.socket)
            with connection:
                connection.recv(2**16)
            raise ConnectionAbortedError

        server.get_request = drop_once
        assert fetch(Source(server.on("/a", DATA))).read() == DATA


def test_a_host_that_allows_three_connections(server, cache):
    slots, three = threading.Semaphore(3), threading.Barrier(3, timeout=30)

    def limited(request):
        if not slots.acquire(blocking=False):
            return request.send(status=403)
        three.wait()
        server.closing.wait(0.1)  # Time for a fourth to arrive.
        slots.release()
        return request.send(DATA)

    sources = {name: Source(server.on(f"/{name}", limited)) for name in "abcdef"}
    assert [files.read() for files in Fetcher(cache).fetch(sources, dataset="demo").values()] == [DATA] * 6


def test_the_user_agent(server, fetch, monkeypatch):
    monkeypatch.delenv("SHARDWRIGHT_USER_AGENT", raising=False)
    source = Source(server.on("/a", lambda request: request.send(status=403), DATA))
    with pytest.raises(DownloadError, match=r"403.*SHARDWRIGHT_USER_AGENT"):
        fetch(source)
    monkeypatch.setenv("SHARDWRIGHT_USER_AGENT", "lab\nCookie: x")
    with pytest.raises(UsageError, match="one line"):
        fetch(source)
    monkeypatch.setenv("SHARDWRIGHT_USER_AGENT", "lab/1.0 (me@example.org)")
    fetch(source)
    default, given = (request.headers["User-Agent"] for request in server.requests)
    assert re.fullmatch(r"shardwright/\d\S+ \(.+\) requests/\S+", default) and given == "lab/1.0 (me@example.org)"


@pytest.fixture
def drive(server, monkeypatch):
    monkeypatch.setattr(web, "DRIVE", server.url + "/download")
    monkeypatch.setenv("https_proxy", server.url)  # Whatever goes wrong, nothing leaves the loopback.
    return server


@pytest.mark.parametrize("path", ["file/d/F/view?", "file/u/0/d/F/view?", "a/x.org/file/d/F?", "u/1/uc?id=F&"])
def test_a_drive_link_keeps_its_resource_key(drive, fetch, path):
    form = b'<form action="/download"><input name="id" value="F"><input name="confirm" value="t"></form>'
    drive.on("/download", lambda request: request.send(form, headers={"Content-Type": "text/html"}), DATA)
    assert fetch(Source(f"https://drive.google.com/{path}resourcekey=0-k&usp=sharing")).read() == DATA
    assert drive.paths == ["/download?id=F&export=download&resourcekey=0-k", "/download?resourcekey=0-k&id=F&confirm=t"]


def test_drive_links_with_resource_keys_are_told_apart(drive, fetch):
    drive.on("/download", DATA)
    fetch(Source("https://drive.google.com/uc?id=F&resourcekey=k", filename="a"))
    with pytest.raises(DownloadError, match="another URL"):
        fetch(Source("https://drive.google.com/uc?id=G&resourcekey=k", filename="a"))


def test_a_sheets_export_is_an_ordinary_url():
    assert drive_id("https://docs.google.com/spreadsheets/u/0/d/F/export?format=csv&id=F&gid=7") is None
    assert drive_id("https://docs.google.com/uc?export=download&id=F") == "F"


def test_a_download_stays_valid_when_its_url_becomes_a_mirror(server, fetch):
    fetch(Source(old := server.on("/old/a", DATA)))
    assert fetch(Source(server.url + "/new/a", mirrors=[old])).read() == DATA and server.paths == ["/old/a"]


@pytest.mark.parametrize(("module", "step"), [(digests, "compute"), (os, "fsync")])
@pytest.mark.parametrize("gzipped", [False, True])
def test_ctrl_c_while_a_finished_download_is_checked(server, fetch, monkeypatch, module, step, gzipped):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    body, headers = (gzip.compress(DATA), {"Content-Encoding": "gzip"}) if gzipped else (DATA, {})
    source = Source(server.on("/a", lambda request: request.send(body, headers=headers)))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(module, step, interrupt)
        fetch(source)
    with open(fetch(source).path, "rb") as file:
        assert file.read() == DATA and len(server.requests) == 1


@pytest.mark.skipif(os.name == "nt", reason="SIGINT cannot be sent")
def test_ctrl_c_does_not_wait_for_silent_servers(server, cache):
    asked = threading.Barrier(3, timeout=60)

    def stall(request):
        asked.wait()
        server.closing.wait()

    code = (
        "import sys; from shardwright.registry.sources import Fetcher, Source, web\n"
        "web.TIMEOUT = None\n"
        "Fetcher(sys.argv[1]).fetch({url: Source(url) for url in sys.argv[2:]}, dataset='demo')"
    )
    command = [sys.executable, "-c", code, cache, server.on("/a", stall), server.on("/b", stall)]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as child:
        try:
            asked.wait()
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[1].count(b"KeyboardInterrupt") == 1
        finally:
            child.kill()
