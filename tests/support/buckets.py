"""An S3 server on loopback (moto's) that can be told to drop connections, and the fixtures that use it."""

import contextlib
import gc
import os
import socket
import threading

import pytest

from shardwright.registry import storage


class S3:
    """`fault` is asked about each request's method and path, and answers None or when to drop its connection:
    "request" (after half of an upload), "reply" (it is carried out, and nothing is sent) or "body" (halfway through).
    """

    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import WSGIRequestHandler, make_server

        class Quiet(WSGIRequestHandler):
            def log(self, *args):
                pass

        self.fault, self.dropped = None, []
        self._app = DomainDispatcherApplication(create_backend_app)
        self._one_at_a_time = threading.Lock()  # moto's listings fail when a key goes meanwhile.
        self.server = make_server("127.0.0.1", 0, self._answer, threaded=True, request_handler=Quiet)
        self.environment = {
            **dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), f"http://127.0.0.1:{self.server.port}"),
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"), "made-up"),
            **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }

    def _answer(self, request, start_reply):
        import io

        method, size = request["REQUEST_METHOD"], int(request.get("CONTENT_LENGTH") or 0)
        when = self.fault and self.fault(method, request["PATH_INFO"])
        upload = request["wsgi.input"].read(size // 2 if when == "request" else size) if size else b""
        if when != "request":
            with self._one_at_a_time:
                reply = self._app(request | {"wsgi.input": io.BytesIO(upload)}, start_reply)
                body = b"".join(reply)
            if when != "reply":
                yield body[: len(body) // 2] if when else body
        if when:
            self.dropped.append((method, when))
            with contextlib.suppress(OSError):
                request["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
            raise ConnectionResetError


@pytest.fixture(scope="session")
def s3():
    server = S3()
    thread = threading.Thread(target=server.server.serve_forever, args=(0.01,), daemon=True)
    thread.start()
    yield server
    server.server.shutdown()
    thread.join()


@pytest.fixture
def bucket(s3, monkeypatch):
    """The URL of a new bucket. Mark the test `full`."""
    import s3fs

    monkeypatch.delenv("AWS_PROFILE", raising=False)
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    s3.fault, s3.dropped = None, []
    s3fs.S3FileSystem.clear_instance_cache()
    url = f"s3://test-{os.urandom(6).hex()}"
    storage.filesystem(url).mkdir(url)
    yield url
    s3.fault = None
    # Freeing a tf.data iterator waits for its reads, which would deadlock if fsspec's own thread did the collecting.
    gc.collect()
    storage.delete_folder(url)
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def in_memory():
    """A URL in fsspec's memory file system."""
    url = f"memory://test-{os.urandom(6).hex()}"
    yield url
    storage.delete_folder(url)


@pytest.fixture(params=["in_memory", pytest.param("bucket", marks=pytest.mark.full)])
def store(request):
    return request.getfixturevalue(request.param)


def stored(folder):
    """The bytes of each file directly in a folder, local or not."""
    folder = storage.normalize(folder)
    files = [name for name, size in storage.listing(folder).items() if size is not None]
    return {name: storage.read(storage.join(folder, name)) for name in files}
