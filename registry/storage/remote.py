"""The fsspec backend of `storage`, for every location that is not a local path. `storage` documents the operations."""

import errno
import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, cast

from shardwright.registry.errors import Error, UsageError

INCOMPLETE = ".incomplete"
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
_READ_AHEAD = 2**23  # s3fs would fetch 50 MB for a look at a header.
_VERSION_FIELDS = ("ETag", "etag", "generation", "md5Hash", "LastModified", "last_modified", "mtime", "created")


class StoreError(Error, OSError):
    """A request that failed, even after the store library's own retries."""


def filesystem(url: str) -> Any:
    """Return the fsspec file system of a URL. Listings are not cached, since other processes write there too."""
    import fsspec

    protocol = url.partition("://")[0]
    try:
        system = fsspec.core.url_to_fs(url, **({"use_listings_cache": False} if protocol in _EXTRAS else {}))[0]
    except ImportError as error:
        hint = f"pip install 'shardwright[{_EXTRAS[protocol]}]'" if protocol in _EXTRAS else error
        raise Error(f"{redact(url)} needs a library that is not installed: {hint}") from error
    except ValueError as error:
        raise UsageError(f"{redact(url)} is not a location that fsspec knows: {error}") from error
    system.invalidate_cache()
    return system


@contextmanager
def _request(verb: str, url: str) -> Iterator[None]:
    """Translate the libraries' various exceptions, few of which name the file."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, FileNotFoundError) and verb != "write":  # On a write, it is the bucket that is missing.
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), redact(url)) from error
        reason = str(error).rstrip(".") or type(error).__name__
        if type(error).__name__ == "NoCredentialsError":
            reason += ". For a public bucket, set FSSPEC_S3_ANON=true"
        raise StoreError(redact(f"Cannot {verb} {url}: {reason}")) from error


def redact(text: str) -> str:
    """Mask the passwords and signatures of any URLs in the text."""
    text = re.sub(r"(?<=://)[^/\s]*@", "***@", text)
    return re.sub(r"(?i)([?&][\w-]*(?:signature|token|credential|sig|key)=)[^&\s]+", r"\1***", text)


def _renames(system: Any) -> bool:
    """Return whether the store can rename, as SFTP and HDFS can. Object stores write each file atomically instead."""
    import fsspec

    return not system.async_impl and type(system).mv is not fsspec.AbstractFileSystem.mv


def exists(url: str) -> bool:
    with _request("look for", url):
        return bool(filesystem(url).exists(url))


def is_folder(url: str) -> bool:
    with _request("look for", url):
        return bool(filesystem(url).isdir(url))


def size_and_version(url: str) -> tuple[int, str | None]:
    """Return a file's size, and a string that changes whenever the file does (None if the store has none)."""
    with _request("look for", url):
        info = filesystem(url).info(url)
    marks = [str(info[field]) for field in _VERSION_FIELDS if info.get(field)]
    return info["size"], f"{info['size']} {marks}" if marks else None


def size(url: str) -> int:
    with _request("look for", url):
        return int(filesystem(url).size(url))


def listing(url: str) -> dict[str, int | None]:
    with _request("list", url):
        system = filesystem(url)
        items = system.ls(url, detail=True)
    itself = system._strip_protocol(url).rstrip("/")
    found = {}
    for item in items:
        path = item["name"].rstrip("/")
        # Consoles mark a folder with an empty object. s3fs lists that as a file, and gcsfs as a folder in itself.
        if path != itself:
            found[path.rpartition("/")[2]] = None if item["type"] == "directory" else item["size"]
    return found


def read(url: str, start: int, stop: int | None) -> bytes:
    if start == stop:
        return b""
    with _request("read", url):
        try:
            span = {"start": start, "end": stop} if start or stop is not None else {}
            system = _without_decoding(url) if span and _is_gcs(url) else filesystem(url)
            return bytes(system.cat_file(url, **span))
        except Exception as error:
            # A range that starts past the end is refused: by s3fs with EINVAL, and by gcsfs with HTTP's own code.
            is_refused = getattr(error, "errno", None) == errno.EINVAL or getattr(error, "code", None) == 416
            if is_refused and start >= size(url):
                return b""
            raise


def open_read(url: str) -> BinaryIO:
    with _request("read", url):
        file = filesystem(url).open(url, "rb", block_size=_READ_AHEAD)
        if _is_gcs(url) and file.details.get("contentEncoding") == "gzip":
            from fsspec.spec import AbstractBufferedFile

            with file:
                size = file.size
            file = AbstractBufferedFile(_without_decoding(url), url, block_size=_READ_AHEAD, size=size)
        return cast(BinaryIO, io.BufferedReader(_Reader(url, file)))


def is_gzip_encoded(url: str) -> bool:
    """Return whether Google Cloud Storage keeps a file gzipped, as after `gcloud storage cp -Z`."""
    with _request("look for", url):
        return _is_gcs(url) and filesystem(url).info(url).get("contentEncoding") == "gzip"


def _is_gcs(url: str) -> bool:
    return _EXTRAS.get(url.partition("://")[0]) == "gcs"


def _without_decoding(url: str) -> Any:
    """gcsfs undoes `Content-Encoding: gzip`, yet counts in stored bytes, and so would cut such a file short."""
    system = filesystem(url)
    session = {**system.session_kwargs, "auto_decompress": False}
    return type(system)(**{**system.storage_options, "session_kwargs": session})


class _Reader(io.RawIOBase):
    def __init__(self, url: str, file: Any) -> None:
        self.name, self._file = url, file

    def readinto(self, buffer: Any) -> int:
        with _request("read", self.name):
            content = self._file.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        with _request("read", self.name):
            return bytes(self._file.read())

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(offset, whence)
        return self.tell()

    def tell(self) -> int:
        return int(self._file.tell())

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()


@contextmanager
def writing(url: str) -> Iterator[BinaryIO]:
    """Upload through a local file, because a streamed upload is committed even when an exception interrupts it."""
    with tempfile.TemporaryDirectory(prefix="shardwright-") as folder:
        with open(local := os.path.join(folder, "upload"), "wb") as file:
            yield file
        with _request("write", url):
            system = filesystem(url)
            if not system.async_impl:  # On an object store, this would create a bucket.
                system.makedirs(url.rpartition("/")[0], exist_ok=True)
            if _renames(system):
                system.put_file(local, temporary := f"{url}.{os.urandom(4).hex()}{INCOMPLETE}")
                system.mv(temporary, url)
            else:
                system.put_file(local, url)


def copy_in_store(source: str, target: str) -> bool:
    """Have an object store copy a file without downloading it. Return False for a store that cannot."""
    with _request("copy", source):
        system = filesystem(source)
        return bool(system.async_impl) and _try_copy(system, source, target)


def _try_copy(system: Any, source: str, target: str) -> bool:
    try:
        system.cp_file(source, target)
    except NotImplementedError:  # Google's zonal buckets.
        return False
    return True


def move(source: str, target: str) -> None:
    with _request("move", source):
        system = filesystem(source)
        if _renames(system):
            system.mv(source, target)
            return
        if not _try_copy(system, source, target):
            with open_read(source) as reader, writing(target) as writer:
                shutil.copyfileobj(reader, writer, _READ_AHEAD)
        delete(source)


def delete(url: str) -> None:
    with suppress(FileNotFoundError), _request("delete", url):
        filesystem(url).rm_file(url)


def delete_folder(url: str) -> None:
    with suppress(FileNotFoundError), _request("delete", url):
        system = filesystem(url)
        if set(url) & set("*?["):  # `rm` would take it for a pattern, and delete whatever matches.
            for path in system.find(url):
                system.rm_file(path)
        else:
            system.rm(url, recursive=True)
