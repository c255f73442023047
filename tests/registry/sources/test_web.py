"""Replies that HTTP allows and few servers give."""

import socket
import ssl
import time

import pytest
import trustme

from shardwright.registry.sources import Source, web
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
