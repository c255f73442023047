"""Leases, which serve as locks on stores that have none.

A process writes a claim, and holds the lease if a listing then shows no other claim. That needs only a store whose
listings show every finished write. The holder keeps rewriting a heartbeat, and a claim whose heartbeat stops is
deleted by a waiting process. A paused holder can therefore lose its lease, and must check `is_lost` before it commits.
"""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from shardwright.registry.storage import remote

log = logging.getLogger("shardwright")
BEAT, EXPIRY = 5.0, 60.0  # Seconds, by each process's own clock.
_CLAIM, _HEARTBEAT = ".claim", ".heartbeat"
_held: dict[tuple[str, int], str] = {}  # By location and thread, the stem of the holder's files.


@contextmanager
def leased(location: str, purpose: str) -> Iterator[None]:
    """Hold the lease at `location`, waiting for any other holder."""
    key, own = (location, threading.get_ident()), f"{location}.{os.urandom(8).hex()}"
    released = threading.Event()
    heart = threading.Thread(target=_beat, args=(own, released), daemon=True)
    _wait_until_free(location, purpose)
    try:
        while not _claim(location, own):
            time.sleep(BEAT * os.urandom(1)[0] / 1024)  # Jitter, so that rivals do not collide again.
            _wait_until_free(location, purpose)
        heart.start()
        _held[key] = own
        yield
    finally:
        released.set()
        if _held.pop(key, None):
            heart.join()
        with suppress(OSError):  # The store is out of reach, and the claim will expire.
            _remove(own)


def is_lost(location: str) -> bool:
    """Return whether this thread's claim was deleted by a process that took it for dead."""
    own = _held.get((location, threading.get_ident()))
    return own is not None and not remote.exists(own + _CLAIM)


def _claim(location: str, own: str) -> bool:
    _write(own + _CLAIM)
    if _claims(location) == [own]:
        return True
    remote.delete(own + _CLAIM)
    return False


def _wait_until_free(location: str, purpose: str) -> None:
    latest: dict[str, tuple[bytes, float]] = {}  # Each claim's heartbeat, and when that last changed.
    while claims := _claims(location):
        if not latest:
            log.info(
                "Waiting for another process that is %s. If it has died, this one will continue in %d s.",
                purpose,
                EXPIRY,
            )
        for other in claims:
            beat, asked = b"", time.monotonic()  # Before the request: a slow reply is not a slow holder.
            with suppress(FileNotFoundError):
                beat = remote.read(other + _HEARTBEAT, 0, None)
            if other not in latest or latest[other][0] != beat:
                latest[other] = beat, time.monotonic()
            elif asked - latest[other][1] > EXPIRY:
                _remove(other)
        time.sleep(BEAT / 5)


def _claims(location: str) -> list[str]:
    folder, _, name = location.rpartition("/")
    try:
        files = remote.listing(folder)
    except FileNotFoundError:
        return []
    return [f"{folder}/{f.removesuffix(_CLAIM)}" for f in files if f.startswith(name + ".") and f.endswith(_CLAIM)]


def _beat(own: str, released: threading.Event) -> None:
    """Keep rewriting the heartbeat. It is a separate file, so that writing it never restores a deleted claim."""
    while not released.wait(BEAT):
        with suppress(OSError):
            _write(own + _HEARTBEAT)


def _write(url: str) -> None:
    with remote.writing(url) as file:
        file.write(os.urandom(8).hex().encode())


def _remove(stem: str) -> None:
    remote.delete(stem + _CLAIM)
    remote.delete(stem + _HEARTBEAT)
