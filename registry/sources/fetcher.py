"""The download path: turn sources into verified files.

`Fetcher` decides what is missing. `Download` tries each of a file's URLs in turn, writes to a temporary file, checks it
and renames it. HTTP itself is in `web`, which is only imported when a request is needed.
"""

import json
import logging
import os
import re
import shutil
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote, urlsplit, urlunsplit

from shardwright.registry import storage
from shardwright.registry._util import hashes
from shardwright.registry._util.progress import progress
from shardwright.registry._util.units import MB
from shardwright.registry.errors import DataError, DownloadError, Error, UsageError
from shardwright.registry.sources import digests, paths
from shardwright.registry.sources.compression import SUFFIXES, decompressed
from shardwright.registry.sources.digests import Digest, DigestCache
from shardwright.registry.sources.files import Files
from shardwright.registry.sources.source import Source, hash_url, is_http, name_in_url, redact, url_hash
from shardwright.registry.storage.remote import StoreError, is_gzip_encoded

log = logging.getLogger("shardwright")
_THREADS = 3  # dumps.wikimedia.org allows an address no more connections.
_TRUST = "--trust-local (trust_local=True, or SHARDWRIGHT_TRUST_LOCAL=1)"
_PAGE = re.compile(rb"(?is)(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html|head|body|error)[\s>]")


@dataclass(frozen=True)
class Fetcher:
    """Downloads and verifies sources. A setting left as None is read from its SHARDWRIGHT_* variable when used."""

    tmp_dir: storage.Location | None = None
    offline: bool | None = None
    mirror: storage.Location | None = None
    trust_local: bool | None = None

    def fetch(self, sources: Mapping[str, Source], *, dataset: str, rehash: bool = False) -> dict[str, Files]:
        """Download what is missing and verify everything. `rehash` ignores cached hashes; `dataset` prefixes errors."""
        try:
            chosen = {key: self._choose(source) for key, source in sources.items()}
            absent = [source for source in chosen.values() if not source.paths and not self._is_present(source)]
            downloads = [self._download(source) for source in dict.fromkeys(absent)]
            if unavailable := [download for download in downloads if not download.candidates()]:
                raise DownloadError(_describe_missing(unavailable))
            # Verify local files first, so that a wrong path is not reported after hours of downloading.
            files = {key: self._verify(source, rehash) for key, source in chosen.items() if source not in absent}
            _run_all(downloads)
            return {key: files.get(key) or self._verify(source, False) for key, source in chosen.items()}
        except DownloadError as error:
            raise DownloadError(f"{dataset}: {error}") from error.__cause__
        except OSError as error:
            raise DownloadError(f"{dataset}: Cannot read a source: {error}") from error

    def resolved(self) -> "Fetcher":
        """Return a copy with this process's environment applied and paths made absolute, to send to workers."""
        mirror = self._mirror()
        return Fetcher(
            self.tmp_dir and storage.normalize(self.tmp_dir),
            _boolean_setting(self.offline, "OFFLINE") or self.offline,
            mirror and storage.normalize(mirror),
            _boolean_setting(self.trust_local, "TRUST_LOCAL") or self.trust_local,
        )

    def has(self, source: Source) -> bool:
        """Return whether the source or an alternative is present, unverified. Remote paths are assumed present."""
        return any(map(self._is_present, (source, *source.alternatives)))

    def _is_present(self, source: Source) -> bool:
        if not source.paths:
            return os.path.exists(self._download(source).target)
        try:
            return any(storage.is_remote(storage.normalize(path)) for path in source.paths) or bool(
                paths.find(source.paths)
            )
        except (DownloadError, OSError):
            return False

    def _choose(self, source: Source) -> Source:
        if not source.alternatives:
            return source
        options = (source, *source.alternatives)
        on_disk = (option for option in options if self._is_present(option))
        in_mirror_folder = (
            option
            for option in options
            if not option.paths
            and any(one.is_users_copy and os.path.isfile(one.location) for one in self._download(option).candidates())
        )
        return next(on_disk, None) or next(in_mirror_folder, source)

    def _mirror(self) -> str | None:
        return os.environ.get("SHARDWRIGHT_MIRROR") if self.mirror is None else os.fspath(self.mirror)

    def _download(self, source: Source) -> "Download":
        offline, trust_local = (
            _boolean_setting(self.offline, "OFFLINE"),
            _boolean_setting(self.trust_local, "TRUST_LOCAL"),
        )
        return Download(source, storage.tmp_dir(self.tmp_dir), self._mirror(), offline, trust_local)

    def _verify(self, source: Source, rehash: bool) -> Files:
        download = self._download(source)
        named = [storage.normalize(path) for path in source.paths] or [download.target]
        locations, single = paths.find(named)
        each = DigestCache(download.tmp_dir, named).digests(list(locations.values()), source.pins, rehash)
        digest = each[0] if single else _combine_digests(list(locations), each)
        difference = _mismatch(source, digest)
        if single and not source.paths:
            if page := _web_page(source, download.target, digest):
                raise DownloadError(f"{download.target} is {page}, not the data. Delete it and run again.")
            if (difference or not source.pins) and download.fetched_for_another(digest):
                raise DownloadError(
                    f"{download.target} was downloaded from another URL than {redact(str(source.url))}. "
                    "Delete it, or give one of the two sources its own filename."
                )
        if difference and not download.trust_local:
            hint = "Delete it to fetch it again" if source.url else "Replace it"
            raise DownloadError(
                f"{named[0]} is not the pinned file:{difference}{hint}, or use it as it is with {_TRUST}."
            )
        if difference:
            log.info("Using %s, which is not the pinned file. Its sha256 is %s.", named[0], digest.hashes["sha256"])
        by_name = {name: one.hashes["sha256"] for name, one in zip(locations, each, strict=True)}
        return Files(digest.hashes["sha256"], digest.size, locations, single, download.tmp_dir, by_name)


def maybe_download(
    directory: storage.Location,
    filename: str,
    url: storage.Location,
    *,
    sha256: str | None = None,
    size: int | None = None,
) -> str:
    """Return the path of `filename` in `directory`, first fetching it from `url` (or a local path) if it is missing."""
    # Passing the URL as a mirror skips the origin check, so any existing file of that name is accepted.
    source = Source(filename=filename, mirrors=[os.fspath(url)], sha256=sha256, size=size)
    fetcher = Fetcher(directory)
    if source.pins or size is not None or not fetcher.has(source):
        fetcher.fetch({filename: source}, dataset="maybe_download")
    return os.path.join(storage.tmp_dir(directory), filename)


def _boolean_setting(given: bool | None, name: str) -> bool:
    if given is not None:
        return given
    value = os.environ.get(f"SHARDWRIGHT_{name}", "").strip().lower()
    if value not in ("", "0", "false", "no", "off", "1", "true", "yes", "on"):
        raise UsageError(f"SHARDWRIGHT_{name} must be 1 or 0, not {value!r}.")
    return value in ("1", "true", "yes", "on")


def _combine_digests(names: list[str], each: list[Digest]) -> Digest:
    listing = json.dumps([[name, digest.hashes["sha256"]] for name, digest in zip(names, each, strict=True)])
    return Digest(sum(digest.size for digest in each), {"sha256": hashes.sha256(listing.encode())})


def _describe_missing(downloads: Sequence["Download"]) -> str:
    lines = []
    for download in downloads:
        url = next(filter(None, (download.source.url, *download.source.mirrors)), None)
        lines.append(f"\n  {download.target}  ({f'from {redact(url)}' if url else 'to be supplied by hand'})")
        lines += [f"\n    or {other.filename or other.path}" for other in download.source.alternatives]
    why = ", and offline mode forbids downloads" if downloads[0].offline else ""
    mirror = f" (not in the mirror {redact(downloads[0].mirror)})" if downloads[0].mirror else ""
    return f"These files are missing{mirror}{why}. Save each under exactly this path:{''.join(lines)}"


def _run_all(downloads: Sequence["Download"]) -> None:
    """Run several downloads at a time. A failure does not stop the others, and all failures are reported together."""
    if len(downloads) <= 1:
        for download in downloads:
            download.run()
        return
    waiting = deque(enumerate(downloads))
    failures: dict[int, BaseException] = {}

    def work() -> None:
        with suppress(IndexError):
            while True:
                number, download = waiting.popleft()
                try:
                    download.run()
                except BaseException as error:
                    failures[number] = error

    # Daemons, since after Ctrl-C Python waits for an executor's threads, and one may be blocked on a silent server.
    threads = [threading.Thread(target=work, daemon=True) for _ in range(_THREADS)]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        waiting.clear()
        for download in downloads:
            download.cancelled.set()
    errors = [failures[number] for number in sorted(failures)]
    for error in errors:
        if not isinstance(error, DownloadError):
            raise error
    if errors:
        more = f"\n{len(errors) - 5} more files failed." if len(errors) > 5 else ""
        raise DownloadError("\n".join(map(str, errors[:5])) + more)


class _Candidate(NamedTuple):
    """A location that a file may be fetched from."""

    location: str
    is_users_copy: bool = False  # A file here counts as one placed by hand.


class _PinMismatch(DownloadError):
    """The user's own copy is not the pinned file. Only they can resolve that, so no other location is tried."""


@dataclass(frozen=True)
class Download:
    """Fetches one source into `tmp_dir`, under a lock."""

    source: Source
    tmp_dir: str
    mirror: str | None
    offline: bool
    trust_local: bool
    cancelled: threading.Event = field(default_factory=threading.Event)

    @property
    def target(self) -> str:
        """The file's final path."""
        return os.path.join(self.tmp_dir, *str(self.source.filename).split("/"))

    def candidates(self) -> list[_Candidate]:
        """List the locations to try, best first."""
        source, candidates = self.source, []
        if self.mirror:
            candidates.append(_Candidate(_join_mirror(self.mirror, str(source.filename)), is_users_copy=True))
            # Another dataset's file may have the same upstream name, so that name is only tried with a pinned hash.
            if source.url and source.pins and name_in_url(source.url) != source.filename:
                candidates.append(_Candidate(_join_mirror(self.mirror, name_in_url(source.url))))
            candidates = [
                candidate
                for candidate in candidates
                if storage.is_remote(candidate.location) or os.path.isfile(candidate.location)
            ]
        candidates += [_Candidate(_local_or_url(url)) for url in (source.url, *source.mirrors) if url]
        return [candidate for candidate in candidates if not (self.offline and storage.is_remote(candidate.location))]

    def run(self) -> None:
        """Fetch the file from the first location that works, unless another process already has."""
        with storage.locked(self._state_file("locks", ".lock"), f"downloading {self.source.filename}", self._pause):
            if os.path.exists(self.target):
                return
            failures, candidates = [], self.candidates()
            for candidate in candidates:
                try:
                    self._fetch_from(candidate)
                    return
                except _PinMismatch:
                    raise
                except (DownloadError, StoreError) as error:
                    failures.append(f"\n  {redact(candidate.location)}: {error}")
                    if candidate is not candidates[-1]:  # The last failure is in the error below.
                        log.info("Could not get %s: %s", redact(candidate.location), error)
                except OSError as error:
                    raise DownloadError(
                        f"Cannot save {self.target}: {error}. Free some space, or change --tmp-dir."
                    ) from error
        raise DownloadError(
            f"Cannot fetch {self.source.filename}.{''.join(failures)}\n"
            f"Try again later, use --mirror, or download the file by hand and save it as {self.target}"
        )

    def fetched_for_another(self, digest: Digest) -> bool:
        """Return whether the file in tmp_dir has the same name, but came from none of the source's URLs."""
        with suppress(OSError, ValueError):
            owner, sha256 = json.loads(storage.read(self._state_file("origins", ".json")))
            own = (None, url_hash(self.source), *map(hash_url, self.source.mirrors))
            return bool(self.source.url and sha256 == digest.hashes["sha256"] and owner not in own)
        return False

    def _pause(self, seconds: float) -> None:
        """Sleep, unless the download is cancelled. Every long loop calls this, so that Ctrl-C stops all threads."""
        if self.cancelled.wait(seconds):
            raise KeyboardInterrupt

    def _fetch_from(self, candidate: _Candidate) -> None:
        partial = self._state_file(
            "partial", f"-{hashes.sha256(os.fsencode(candidate.location))[:8]}{storage.INCOMPLETE}"
        )
        os.makedirs(os.path.dirname(partial), exist_ok=True)
        log.info("Fetching %s", redact(candidate.location))
        digest, resumed = self._transfer(candidate, partial)
        try:
            if resumed and _mismatch(self.source, digest):  # The halves may be of different versions.
                storage.delete(partial)
                digest, _ = self._transfer(candidate, partial)
            self._check(candidate, partial, digest)
            with open(partial, "rb+") as file:
                os.fsync(file.fileno())
            storage.write(
                self._state_file("origins", ".json"),
                json.dumps([url_hash(self.source), digest.hashes["sha256"]]).encode(),
            )
            os.makedirs(os.path.dirname(self.target), exist_ok=True)
            os.replace(partial, self.target)
        except Exception:  # After Ctrl-C the file stays, for the next run to check.
            storage.delete(partial)
            raise
        DigestCache(self.tmp_dir, [self.target]).remember(self.target, digest)
        folder, prefix = os.path.split(self._state_file("partial", ""))
        for name in os.listdir(folder):  # Partial downloads from other URLs.
            if name.startswith(prefix):
                storage.delete(os.path.join(folder, name))

    def _transfer(self, candidate: _Candidate, partial: str) -> tuple[Digest, bool]:
        """Copy the file to `partial`. Return its digest, and whether the transfer was resumed."""
        source = self.source
        location, title = candidate.location, str(source.filename)
        if is_http(location):
            from shardwright.registry.sources.web import Transfer

            max_size = None if source.size is None or candidate.is_users_copy else 2 * source.size + MB
            transfer = Transfer(location, partial, title, bool(source.pins), max_size, self._pause)
            transfer.run()
            gzipped, resumed = transfer.gzipped, transfer.resumed
        else:
            _copy(location, partial, title, self._pause)
            gzipped, resumed = is_gzip_encoded(location), False
        digest = digests.compute(partial, source.pins, lambda amount: self._pause(0))
        if gzipped and (not source.pins or _mismatch(source, digest)):
            names = (title, name_in_url(location))
            _undo_transit_gzip(partial, is_gzip=any(name.lower().endswith((".gz", ".tgz")) for name in names))
            digest = digests.compute(partial, source.pins)
        return digest, resumed

    def _check(self, candidate: _Candidate, partial: str, digest: Digest) -> None:
        if page := _web_page(self.source, partial, digest):
            raise DownloadError(
                f"{page} was returned instead of the file; the host may be busy, or require a login or consent"
            )
        if not digest.size and self.source.size != 0 and not self.source.pins:
            raise DownloadError("the file is empty")
        difference = _mismatch(self.source, digest)
        if difference and not candidate.is_users_copy:
            raise DownloadError(
                f"it is not the pinned file:{difference}If the publisher has changed it and you trust the new one, "
                f"pin its hash and size in the Source, or save it by hand and pass {_TRUST}."
            )
        if difference and not self.trust_local:
            raise _PinMismatch(
                f"{redact(candidate.location)} is not the pinned file:{difference}To use it anyway, pass {_TRUST}."
            )

    def _state_file(self, kind: str, suffix: str) -> str:
        name = hashes.sha256(os.fsencode(str(self.source.filename).lower()))[:24]
        return os.path.join(self.tmp_dir, ".shardwright", kind, name + suffix)


def _local_or_url(url: str) -> str:
    return url if is_http(url) else storage.normalize(url)  # To a web server, a final slash matters.


def _join_mirror(mirror: str, name: str) -> str:
    if is_http(mirror):
        parts = urlsplit(mirror)
        return urlunsplit(parts._replace(path=f"{parts.path.rstrip('/')}/{quote(name)}"))
    return storage.join(storage.normalize(mirror), name)


def _copy(location: str, partial: str, title: str, pause: Callable[[float], None]) -> None:
    try:
        size, reader = storage.size(location), storage.open_read(location)
    except (OSError, Error) as error:
        raise DownloadError("no such file" if isinstance(error, FileNotFoundError) else redact(str(error))) from error
    try:
        with reader, open(partial, "wb") as writer, progress(title, size, "bytes") as advance:
            while block := reader.read(4 * MB):
                advance(writer.write(block))
                pause(0)
            if writer.tell() != size:
                raise DownloadError(f"{writer.tell():,} of {size:,} bytes were copied")
    except BaseException:
        storage.delete(partial)
        raise


def _undo_transit_gzip(partial: str, is_gzip: bool) -> None:
    """Remove the gzip that a server added. Many declare it for a .gz file that they send unchanged."""
    try:
        with (
            storage.writing(partial + ".plain") as plain,
            decompressed(storage.open_read(partial), "The reply") as sent,
        ):
            if added := not is_gzip or sent.read(2) == b"\x1f\x8b":
                sent.seek(0)
                shutil.copyfileobj(sent, plain)
        if added:
            os.replace(partial + ".plain", partial)
    except DataError as error:
        storage.delete(partial)
        raise DownloadError(str(error)) from error
    finally:
        storage.delete(partial + ".plain")


def _mismatch(source: Source, digest: Digest) -> str | None:
    """Describe how the file differs from its pinned hashes and size; None if it matches."""
    if source.size in (None, digest.size) and all(digest.hashes.get(name) == pin for name, pin in source.pins.items()):
        return None
    expected = [f"{name} {pin}" for name, pin in source.pins.items()]
    expected += [] if source.size is None else [f"{source.size:,} bytes"]
    found = [f"{name} {digest.hashes.get(name)}" for name in source.pins or ["sha256"]] + [f"{digest.size:,} bytes"]
    return f"\n    expected {', '.join(expected)}\n    found    {', '.join(found)}\n  "


def _web_page(source: Source, location: str, digest: Digest) -> str | None:
    """Describe the web page that was received instead of the file; None if it is not one."""
    name = (source.filename or "").lower()
    if name.endswith((".html", ".htm", ".xhtml")) or (source.pins and not _mismatch(source, digest)):
        return None
    head = storage.read(location, 0, 8192).removeprefix(b"\xef\xbb\xbf").lstrip()
    if not (_PAGE.match(head) or (head.startswith(b"<") and name.endswith((*SUFFIXES, ".zip", ".tar")))):
        return None
    title = re.search(rb"(?is)<(?:title|message)>(.*?)</", head)
    words = "".join(filter(str.isprintable, " ".join(title[1].decode(errors="replace").split()))) if title else ""
    return f'a web page ("{words[:100]}")' if words else "a web page"
