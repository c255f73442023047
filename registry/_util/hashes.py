"""SHA-256 of bytes, files and JSON values."""

import hashlib
import json

from shardwright.registry import storage


def sha256(content: bytes) -> str:
    """Hash bytes, as hex."""
    return hashlib.sha256(content).hexdigest()


def file_sha256(location: str) -> str:
    """Hash a file's content, as hex."""
    digest = hashlib.sha256()
    with storage.open_read(location) as file:
        while block := file.read(2**22):
            digest.update(block)
    return digest.hexdigest()


def json_sha256(value: object) -> str:
    """Hash a JSON value, ignoring the order of keys."""
    return sha256(json.dumps(value, sort_keys=True).encode())
