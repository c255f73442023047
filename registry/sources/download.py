"""Bring one source into tmp_dir: try each place in turn, check what comes, then rename."""

import json
import logging
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote, urlsplit, urlunsplit

from shardwright.registry import storage
from shardwright.registry._util import hashes
from shardwright.registry._util.progress import progress
from shardwright.registry._util.units import MB
from shardwright.registry.errors import DataError, DownloadError, Error
from shardwright.registry.sources import checks, digests
from shardwright.registry.sources.compression import decompressed
from shardwright.registry.sources.source import Source, is_http, name_in_url, redact
from shardwright.registry.storage.remote import StoreError

log = logging.getLogger("shardwright")
TRUST = "--trust-local (trust_local=True, or SHARDWRIGHT_TRUST_LOCAL=1)"


class Place(NamedTuple):
    location: str
    users_own: bool = False  # A file here counts as one placed by hand.


class _Refused(DownloadError):
    """The user's own copy is not the pinned file. That is for them to settle, so no other place is tried."""


@dataclass(frozen=True)
class Download:
    source: Source
    tmp_dir: str
    mirror: str | None
    offline: bool
    trust_local: bool

    @property
    def target(self) -> str:
        return os.path.join(self.tmp_dir, *str(self.source.filename).split("/"))

    def places(self) -> list[Place]:
        """Where the file may be had, best first."""
        source, places = self.source, []
        if self.mirror:
            places.append(Place(_under(self.mirror, str(source.filename)), users_own=True))
            # Another dataset's file may have the same upstream name, so only its hash can vouch for this one.
            if source.url and source.pins and name_in_url(source.url) != source.filename:
                places.append(Place(_under(self.mirror, name_in_url(source.url))))
            places = [place for place in places if storage.is_remote(place.location) or os.path.isfile(place.location)]
        places += [Place(_local_or_url(url)) for url in (source.url, *source.mirrors) if url]
        return [place for place in places if not (self.offline and storage.is_remote(place.location))]

    def run(self) -> None:
        with storage.locked(self._state("locks", ".lock"), f"downloading {self.source.filename}"):
            if os.path.exists(self.target):
                return
            failures, places = [], self.places()
            for place in places:
                try:
                    self._take(place)
                    return
                except _Refused:
                    raise
                except (DownloadError, StoreError) as error:
                    failures.append(f"\n  {redact(place.location)}: {error}")
                    if place is not places[-1]:  # Else the error says it at once.
                        log.info("Could not get %s: %s", redact(place.location), error)
                except OSError as error:
                    raise DownloadError(
                        f"Cannot save {self.target}: {error}. Make room, or change --tmp-dir."
                    ) from error
        raise DownloadError(
            f"Cannot fetch {self.source.filename}.{''.join(failures)}\n"
            f"Try again later, name another place with --mirror, or get the file by hand and save it as {self.target}"
        )

    def fetched_for_another(self, digest: digests.Digest) -> bool:
        """Whether the file in tmp_dir was downloaded for another URL that gives the same name."""
        with suppress(OSError, ValueError):
            owner, sha256 = json.loads(storage.read(self._state("origins", ".json")))
            return bool(self.source.url and sha256 == digest.hashes["sha256"] and owner not in (None, self._owner()))
        return False

    def _owner(self) -> str | None:
        if self.source.url is None:
            return None
        url = redact(self.source.url)
        if "=***" in url:  # A signed URL changes each time that it is issued.
            url = url.partition("?")[0]
        return hashes.sha256(os.fsencode(url))

    def _take(self, place: Place) -> None:
        partial = self._state("partial", f"-{hashes.sha256(os.fsencode(place.location))[:8]}{storage.INCOMPLETE}")
        os.makedirs(os.path.dirname(partial), exist_ok=True)
        log.info("Fetching %s", redact(place.location))
        digest, resumed = self._transfer(place, partial)
        try:
            if resumed and checks.mismatch(self.source, digest):  # The halves may be of different versions.
                storage.delete(partial)
                digest, _ = self._transfer(place, partial)
            self._judge(place, partial, digest)
            with open(partial, "rb+") as file:
                os.fsync(file.fileno())
            storage.write(
                self._state("origins", ".json"), json.dumps([self._owner(), digest.hashes["sha256"]]).encode()
            )
            os.makedirs(os.path.dirname(self.target), exist_ok=True)
            os.replace(partial, self.target)
        finally:
            storage.delete(partial)
        digests.DigestCache(self.tmp_dir, [self.target]).remember(self.target, digest)
        folder, mine = os.path.split(self._state("partial", ""))
        for name in os.listdir(folder):  # What other places left unfinished.
            if name.startswith(mine):
                storage.delete(os.path.join(folder, name))

    def _transfer(self, place: Place, partial: str) -> tuple[digests.Digest, bool]:
        """The digest of what came, and whether it was resumed."""
        source = self.source
        if not is_http(place.location):
            _copy(place.location, partial, str(source.filename))
            return digests.compute(partial, source.pins), False
        from shardwright.registry.sources.web import Transfer

        most = None if source.size is None or place.users_own else 2 * source.size + MB
        transfer = Transfer(place.location, partial, str(source.filename), bool(source.pins), most)
        transfer.run()
        digest = digests.compute(partial, source.pins)
        if transfer.gzipped and (not source.pins or checks.mismatch(source, digest)):
            names = (str(source.filename), name_in_url(place.location))
            _undo_transit_gzip(partial, is_gzip=any(name.lower().endswith((".gz", ".tgz")) for name in names))
            digest = digests.compute(partial, source.pins)
        return digest, transfer.resumed

    def _judge(self, place: Place, partial: str, digest: digests.Digest) -> None:
        if page := checks.web_page(self.source, partial, digest):
            raise DownloadError(f"{page} came in place of the file; the host may be busy, or want a login or consent")
        if not digest.size and self.source.size != 0 and not self.source.pins:
            raise DownloadError("the file is empty")
        difference = checks.mismatch(self.source, digest)
        if difference and not place.users_own:
            raise DownloadError(
                f"it is not the pinned file:{difference}If the publisher has changed it and you trust the new one, "
                f"pin its hash and size in the Source, or save it by hand and pass {TRUST}."
            )
        if difference and not self.trust_local:
            raise _Refused(
                f"{redact(place.location)} is not the pinned file:{difference}To use it anyway, pass {TRUST}."
            )

    def _state(self, kind: str, suffix: str) -> str:
        name = hashes.sha256(os.fsencode(str(self.source.filename).lower()))[:24]
        return os.path.join(self.tmp_dir, ".shardwright", kind, name + suffix)


def _local_or_url(url: str) -> str:
    return url if is_http(url) else storage.normalize(url)  # To a web server, a final slash matters.


def _under(mirror: str, name: str) -> str:
    if is_http(mirror):
        parts = urlsplit(mirror)
        return urlunsplit(parts._replace(path=f"{parts.path.rstrip('/')}/{quote(name)}"))
    return storage.join(storage.normalize(mirror), name)


def _copy(location: str, partial: str, title: str) -> None:
    try:
        size, reader = storage.size(location), storage.open_read(location)
    except (OSError, Error) as error:
        raise DownloadError("no such file" if isinstance(error, FileNotFoundError) else redact(str(error))) from error
    try:
        with reader, open(partial, "wb") as writer, progress(title, size, "bytes") as advance:
            while block := reader.read(4 * MB):
                advance(writer.write(block))
            if writer.tell() != size:
                raise DownloadError(f"{writer.tell():,} bytes came, of {size:,}")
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
