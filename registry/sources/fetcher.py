"""Turn sources into verified files."""

import json
import logging
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shardwright.registry import storage
from shardwright.registry._util import hashes
from shardwright.registry.errors import DownloadError, UsageError
from shardwright.registry.sources import checks, paths
from shardwright.registry.sources.digests import Digest, DigestCache
from shardwright.registry.sources.download import TRUST, Download
from shardwright.registry.sources.files import Files
from shardwright.registry.sources.source import Source, redact

log = logging.getLogger("shardwright")
_THREADS = 4


@dataclass(frozen=True)
class Fetcher:
    """How to get sources. A setting that is None is read from its SHARDWRIGHT_* variable where it is used."""

    tmp_dir: storage.Location | None = None
    offline: bool | None = None
    mirror: storage.Location | None = None
    trust_local: bool | None = None

    def fetch(self, sources: Mapping[str, Source], *, dataset: str, rehash: bool = False) -> dict[str, Files]:
        """Download what is missing, and verify everything. `rehash` ignores the remembered hashes."""
        try:
            chosen = {key: self._choose(source) for key, source in sources.items()}
            absent = [source for source in chosen.values() if not source.paths and not self._present(source)]
            downloads = [self._download(source) for source in dict.fromkeys(absent)]
            if unavailable := [download for download in downloads if not download.places()]:
                raise DownloadError(_wanted(unavailable))
            # What is here comes first, so that a wrong path is not reported after hours of downloading.
            files = {key: self._verified(source, rehash) for key, source in chosen.items() if source not in absent}
            _run(downloads)
            return {key: files.get(key) or self._verified(source, False) for key, source in chosen.items()}
        except DownloadError as error:
            raise DownloadError(f"{dataset}: {error}") from error.__cause__
        except OSError as error:
            raise DownloadError(f"{dataset}: Cannot read a source: {error}") from error

    def resolved(self) -> "Fetcher":
        """With what this process's variables and working folder say. What is unset, a worker takes from its own."""
        mirror = self._mirror()
        return Fetcher(
            self.tmp_dir and storage.normalize(self.tmp_dir),
            _switch(self.offline, "OFFLINE") or self.offline,
            mirror and storage.normalize(mirror),
            _switch(self.trust_local, "TRUST_LOCAL") or self.trust_local,
        )

    def has(self, source: Source) -> bool:
        """Whether the source or an alternative is there, unverified. A remote path is taken to be."""
        return any(map(self._present, (source, *source.alternatives)))

    def _present(self, source: Source) -> bool:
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
        editions = (source, *source.alternatives)
        on_disk = (edition for edition in editions if self._present(edition))
        in_mirror_folder = (
            edition
            for edition in editions
            if not edition.paths
            and any(place.users_own and os.path.isfile(place.location) for place in self._download(edition).places())
        )
        return next(on_disk, None) or next(in_mirror_folder, source)

    def _mirror(self) -> str | None:
        return os.environ.get("SHARDWRIGHT_MIRROR") if self.mirror is None else os.fspath(self.mirror)

    def _download(self, source: Source) -> Download:
        offline, trust_local = _switch(self.offline, "OFFLINE"), _switch(self.trust_local, "TRUST_LOCAL")
        return Download(source, storage.tmp_dir(self.tmp_dir), self._mirror(), offline, trust_local)

    def _verified(self, source: Source, rehash: bool) -> Files:
        download = self._download(source)
        named = [storage.normalize(path) for path in source.paths] or [download.target]
        locations, single = paths.find(named)
        each = DigestCache(download.tmp_dir, named).digests(list(locations.values()), source.pins, rehash)
        digest = each[0] if single else _combined(list(locations), each)
        difference = checks.mismatch(source, digest)
        if single and not source.paths:
            if page := checks.web_page(source, download.target, digest):
                raise DownloadError(f"{download.target} is {page}, not the data. Delete it and run again.")
            if (difference or not source.pins) and download.fetched_for_another(digest):
                raise DownloadError(
                    f"{download.target} was downloaded from another URL than {redact(str(source.url))}. "
                    "Delete it, or give one of the two sources its own filename."
                )
        if difference and not download.trust_local:
            cure = "Delete it to fetch it again" if source.url else "Replace it"
            raise DownloadError(
                f"{named[0]} is not the pinned file:{difference}{cure}, or use it as it is with {TRUST}."
            )
        if difference:
            log.info("Using %s, which is not the pinned file. Its sha256 is %s.", named[0], digest.hashes["sha256"])
        return Files(digest.hashes["sha256"], digest.size, locations, single, download.tmp_dir)


def maybe_download(
    directory: storage.Location,
    filename: str,
    url: storage.Location,
    *,
    sha256: str | None = None,
    size: int | None = None,
) -> str:
    """The path of `filename` in `directory`, fetched from `url` (or copied from a local path) unless it is there."""
    # As a mirror, the URL makes no claim on the name: whatever file has that name is the one that is meant.
    source = Source(filename=filename, mirrors=[os.fspath(url)], sha256=sha256, size=size)
    fetcher = Fetcher(directory)
    if source.pins or size is not None or not fetcher.has(source):
        fetcher.fetch({filename: source}, dataset="maybe_download")
    return os.path.join(storage.tmp_dir(directory), filename)


def _switch(given: bool | None, name: str) -> bool:
    if given is not None:
        return given
    value = os.environ.get(f"SHARDWRIGHT_{name}", "").strip().lower()
    if value not in ("", "0", "false", "no", "off", "1", "true", "yes", "on"):
        raise UsageError(f"SHARDWRIGHT_{name} must be 1 or 0, not {value!r}.")
    return value in ("1", "true", "yes", "on")


def _combined(names: list[str], each: list[Digest]) -> Digest:
    listing = json.dumps([[name, digest.hashes["sha256"]] for name, digest in zip(names, each, strict=True)])
    return Digest(sum(digest.size for digest in each), {"sha256": hashes.sha256(listing.encode())})


def _wanted(downloads: Sequence[Download]) -> str:
    lines = []
    for download in downloads:
        url = next(filter(None, (download.source.url, *download.source.mirrors)), None)
        lines.append(f"\n  {download.target}  ({f'from {redact(url)}' if url else 'to be supplied by hand'})")
        lines += [f"\n    or {other.filename or other.path}" for other in download.source.alternatives]
    why = ", and offline mode forbids downloads" if downloads[0].offline else ""
    mirror = f" (not in the mirror {redact(downloads[0].mirror)})" if downloads[0].mirror else ""
    return f"These files are missing{mirror}{why}. Save each under exactly this path:{''.join(lines)}"


def _run(downloads: Sequence[Download]) -> None:
    """Run a few at once. One's failure does not stop the others, and all failures are reported together."""
    if len(downloads) == 1:
        downloads[0].run()
        return
    pending = list(enumerate(downloads))[::-1]
    failures: dict[int, Exception] = {}

    def work() -> None:
        while True:
            try:
                number, download = pending.pop()
            except IndexError:
                return
            try:
                download.run()
            except Exception as error:
                failures[number] = error

    # Daemons, because an executor's threads would make Ctrl-C wait for the downloads.
    threads = [threading.Thread(target=work, daemon=True) for _ in downloads[:_THREADS]]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        pending.clear()
    errors = [failures[number] for number in sorted(failures)]
    for error in errors:
        if not isinstance(error, DownloadError):
            raise error
    if errors:
        more = f"\n{len(errors) - 5} more files failed." if len(errors) > 5 else ""
        raise DownloadError("\n".join(map(str, errors[:5])) + more)
