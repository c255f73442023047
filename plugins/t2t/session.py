"""The state of the running build, for T2T helpers whose signatures have no parameter for it."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from shardwright.plugins.t2t.tf1 import gfile
from shardwright.registry.plugin_api import Settings, storage
from shardwright.registry.sources import Fetcher


@dataclass(frozen=True, eq=False)
class Session:
    """The folders, flags and download settings of one build."""

    name: str = ""  # The prefix of the shards' file names.
    data_dir: str = ""  # Both folders are kept as typed, because user code may rely on a trailing slash.
    tmp_dir: str = ""
    fetcher: Fetcher = field(default_factory=Fetcher)
    seed: int = Settings.seed
    num_shards: int = 0
    max_cases: int = 0
    force: bool = False
    staging: str | None = None  # The staging folder, while a class writes its own shards.

    def settings(self, data_dir: str, tmp_dir: str) -> Settings:
        """Return the settings for a nested build that user code starts, with the same seed and download settings."""
        downloads = {name: getattr(self.fetcher, name) for name in ("offline", "mirror", "trust_local")}
        return Settings(data_dir=data_dir, tmp_dir=tmp_dir, seed=self.seed, **downloads)

    def make_folders(self) -> None:
        """Create `data_dir` and `tmp_dir`, which user code expects to exist."""
        gfile.MakeDirs(self.data_dir)
        gfile.MakeDirs(self.tmp_dir)

    def owns(self, path: str) -> bool:
        """Return whether `path` is one of this problem's shards. Flags must not affect other files that it writes."""
        folder, file = os.path.split(path)
        is_named = bool(self.name) and file.startswith(f"{self.name}-")
        return is_named and storage.normalize(folder) in (storage.normalize(self.data_dir), self.staging)

    def redirect(self, path: str) -> str:
        """Return the staging path for one of this problem's shards. Other paths are returned unchanged."""
        return storage.join(self.staging, os.path.basename(path)) if self.staging and self.owns(path) else path


_sessions = [Session()]


def current() -> Session:
    """Return the innermost active session, or a default one outside any build."""
    return _sessions[-1]


@contextmanager
def activate(session: Session) -> Iterator[None]:
    """Make `session` the current one within the block."""
    _sessions.append(session)
    try:
        yield
    finally:
        _sessions.remove(session)


def hash_json(value: object) -> str:
    """Return the SHA-256 of a JSON value. Task seeds and cached corpora depend on it, so it cannot change."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
