"""Downloading one file over HTTP, with timeouts, retries, resuming and Google Drive's confirmation page."""

import json
import logging
import os
import re
import ssl
from collections.abc import Callable
from contextlib import suppress
from html.parser import HTMLParser
from importlib.metadata import version as package_version
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

import requests
import urllib3

from shardwright.registry import storage
from shardwright.registry._util.progress import progress
from shardwright.registry._util.units import KB, MB
from shardwright.registry.errors import DownloadError, UsageError
from shardwright.registry.sources.source import drive_id, redact

log = logging.getLogger("shardwright")

TIMEOUT = 30.0  # Seconds of silence.
MAX_TRIES = 100
MAX_RETRY_AFTER = 120.0
# Waits 1, 2, 4 and 8 s; the first increment skips urllib3's immediate retry. `Transfer.run` drives it, not an adapter,
# so that failures while reading the body share the budget, and progress resets it.
RETRY = urllib3.Retry(total=5, backoff_factor=0.5, status_forcelist=(408, 425, 429, 500, 502, 503, 504)).increment()
DRIVE = "https://drive.usercontent.google.com/download"


class TransientError(Exception):
    """A failure that is worth retrying. `wait` is the delay that the server asked for, in seconds."""

    def __init__(self, reason: str, wait: float = 0) -> None:
        super().__init__(reason)
        self.wait = wait


class Transfer:
    """Downloads `url` to the file `partial`, resuming from whatever an earlier attempt left there.

    `pinned` means that a hash will catch mixed versions, so it is safe to resume without an ETag or Last-Modified.
    `pause` sleeps, and raises if the download has been cancelled.
    """

    def __init__(
        self, url: str, partial: str, title: str, pinned: bool, max_size: int | None, pause: Callable[[float], None]
    ) -> None:
        file_id = drive_id(url)
        self._url = f"{DRIVE}?{urlencode({'id': file_id, 'export': 'download', **_drive_key(url)})}" if file_id else url
        self._partial, self._state_file = partial, partial + ".json"
        self._title, self._pinned, self._max_size = title, pinned, max_size
        self._pause = pause
        self.resumed = False
        self.gzipped = False  # The server declared `Content-Encoding: gzip`. The file holds the bytes as sent.

    def run(self) -> None:
        """Download the file, retrying transient failures. An attempt that makes progress resets the backoff."""
        if self._is_finished():
            return
        retry, furthest = RETRY, self._length()
        with requests.Session() as session:
            session.headers.update({"Accept-Encoding": "identity", "User-Agent": _user_agent()})
            for tries in range(1, MAX_TRIES + 1):
                try:
                    self._attempt(session)
                    finished = {"size": self._length(), "gzipped": self.gzipped}
                    storage.write(self._state_file, json.dumps(finished).encode(), durable=False)
                    return
                except TransientError as failure:
                    if self._resume_point()[0] > furthest:
                        retry, furthest = RETRY, self._length()
                    if failure.wait > MAX_RETRY_AFTER:
                        message = f"{failure}; it asks to try again in {failure.wait:.0f} s or more"
                        raise DownloadError(message) from None
                    if not retry.total or tries == MAX_TRIES:
                        raise DownloadError(f"{failure} ({tries} tries)") from None
                    retry = retry.increment()
                    wait = max(retry.get_backoff_time(), failure.wait)
                    log.warning("%s: %s. Trying again in %.0f s.", self._title, failure, wait)
                    self._pause(wait)

    def _is_finished(self) -> bool:
        """Whether an earlier run received the whole file, and was stopped while checking it."""
        with suppress(OSError, ValueError):
            state = json.loads(storage.read(self._state_file))
            if isinstance(state, dict) and state["size"] == os.path.getsize(self._partial):
                self.resumed, self.gzipped = True, state["gzipped"]
                return True
            if isinstance(state, dict):
                storage.delete(self._partial)
        return False

    def _attempt(self, session: requests.Session) -> None:
        start, version = self._resume_point()
        headers = {"Range": f"bytes={start}-", **({"If-Range": version} if version else {})} if start else {}
        try:
            with self._get(session, headers) as response:
                self._receive(response, start, version)
        except (requests.exceptions.SSLError, requests.TooManyRedirects, ValueError) as error:
            if isinstance(_root_cause(error), ssl.SSLEOFError | ssl.SSLZeroReturnError):  # Dropped in the handshake.
                raise TransientError(_reason(error)) from None
            advice = "; to trust another authority, set REQUESTS_CA_BUNDLE" if "CERTIFICATE" in str(error) else ""
            raise DownloadError(_reason(error) + advice) from None
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            raise TransientError(_reason(error)) from None

    def _get(self, session: requests.Session, headers: dict[str, str]) -> requests.Response:
        variables = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
        authority = next(filter(None, map(os.environ.get, variables)), None)
        if authority and not os.path.exists(authority):
            if self._url.lower().startswith("https"):
                raise DownloadError(f"the CA bundle {authority}, which the environment names, does not exist")
            authority = None

        def get(url: str) -> requests.Response:
            return session.get(url, headers=headers, stream=True, timeout=TIMEOUT, verify=authority or True)

        response = get(self._url)
        is_page = "text/html" in response.headers.get("Content-Type", "")
        if response.ok and is_page and self._url.startswith(DRIVE) and "Content-Disposition" not in response.headers:
            with response:
                return get(_confirmation_url(response))
        return response

    def _receive(self, response: requests.Response, start: int, version: str | None) -> None:
        status, headers = response.status_code, response.headers
        self.gzipped = headers.get("Content-Encoding", "").lower() in ("gzip", "x-gzip")
        etag = headers.get("ETag", "")
        current = etag if etag and not etag.startswith("W/") else headers.get("Last-Modified")
        # A server may send less than the range that was asked for, so resuming needs the whole length.
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", headers.get("Content-Range", ""))
        total = response.raw.length_remaining  # Content-Length, unless chunked encoding overrides it.
        if status == 206 and span and int(span[1]) == start and version in (None, current or version):
            total = int(span[2])
            self.resumed = start > 0
        elif status in (206, 416):
            storage.delete(self._partial)
            raise TransientError("the server did not resume where the download had stopped")
        elif status == 200:
            start, self.resumed = 0, False
            storage.delete(self._partial)
            storage.write(self._state_file, json.dumps([current, not self.gzipped]).encode(), durable=False)
        else:
            reason = f"HTTP {status} {response.reason}"
            if re.search("html|xml", headers.get("Content-Type", "")):
                reason += ", with a web page instead of the file"
            if RETRY.is_retry("GET", status):
                raise TransientError(reason, _retry_after(headers.get("Retry-After", "")))
            if status == 403:
                reason += " (if the host asks clients for a contact address, give one in SHARDWRIGHT_USER_AGENT)"
            raise DownloadError(reason)
        with open(self._partial, "ab") as file, progress(self._title, total, "bytes") as advance:
            advance(start)
            # read1 returns what has arrived so far, so a stall loses no data.
            while block := response.raw.read1(256 * KB, decode_content=False):
                advance(file.write(block))
                self._pause(0)
                if self._max_size is not None and file.tell() > self._max_size:
                    break
            received = file.tell()
        if self._max_size is not None and received > self._max_size:
            storage.delete(self._partial)
            raise DownloadError(f"the server sent far more than the pinned size: over {self._max_size:,} bytes")
        if total is not None and received != total:
            raise TransientError(f"the connection closed after {received:,} of {total:,} bytes")

    def _length(self) -> int:
        return os.path.getsize(self._partial) if os.path.exists(self._partial) else 0

    def _resume_point(self) -> tuple[int, str | None]:
        """The offset to resume from, and the version of the file that the bytes so far belong to."""
        with suppress(OSError, ValueError):
            version, stable = json.loads(storage.read(self._state_file))
            if stable and (version or self._pinned):
                return self._length(), version
        return 0, None


def _user_agent() -> str:
    """Hosts such as Wikimedia refuse a generic name, and ask for a way to reach whoever runs the client."""
    given = os.environ.get("SHARDWRIGHT_USER_AGENT", "").strip()
    if not (given.isascii() and given.isprintable()):
        raise UsageError(f"SHARDWRIGHT_USER_AGENT must be one line of ASCII text, not {given!r}.")
    return given or f"shardwright/{package_version('shardwright')} (dataset builder) requests/{requests.__version__}"


def _drive_key(url: str) -> dict[str, str]:
    """The `resourcekey` of a Drive link, without which files that were shared before 2021 are refused."""
    return {name: value for name, value in parse_qsl(urlsplit(url).query) if name == "resourcekey"}


class _FormParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.action = ""
        self.fields: dict[str, str] = {}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "form" and not self.action:
            self.action = given.get("action", "")
        elif tag == "input" and given.get("name"):
            self.fields[given["name"]] = given.get("value", "")


def _confirmation_url(page: requests.Response) -> str:
    """The URL behind the "Download anyway" button that Drive shows for a large file."""
    form = _FormParser()
    form.feed(page.raw.read(MB, decode_content=True).decode(errors="replace"))
    action = urljoin(page.url, form.action)
    if ("confirm" in form.fields or "confirm=" in action) and urlsplit(action)[:2] == urlsplit(page.url)[:2]:
        return action + ("&" if "?" in action else "?") + urlencode(_drive_key(page.url) | form.fields)
    for name, value in page.cookies.items():
        if name.startswith("download_warning"):
            return f"{page.url}&{urlencode({'confirm': value})}"
    raise DownloadError("Google Drive sent a web page: the file is over its quota for today, or is not public")


def _retry_after(value: str) -> float:
    with suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return RETRY.parse_retry_after(value)
    return 0


def _root_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error


def _reason(error: BaseException) -> str:
    """Describe an error by its root cause, which is the most specific."""
    through = "through the proxy: " if isinstance(error, requests.exceptions.ProxyError) else ""
    if isinstance(error, requests.exceptions.InvalidURL | urllib3.exceptions.LocationParseError):
        return "the URL, or the proxy's, is malformed"  # The library's message would show any password in it.
    error = _root_cause(error)
    if isinstance(error, TimeoutError):
        return f"{through}timed out after {TIMEOUT:g} s of silence"
    if isinstance(error, urllib3.exceptions.IncompleteRead):
        return f"the connection closed with {error.expected:,} bytes still to come"
    return through + redact(str(error) or type(error).__name__)
