"""The filters that drop duplicates: exact ones, and near ones by MinHash."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from numbers import Real
from typing import Any

from shardwright.registry._util.canonical import canonicalize
from shardwright.registry._util.lazy import np
from shardwright.registry.errors import UsageError, short_repr
from shardwright.registry.features import Batch
from shardwright.registry.filters.base import Filter
from shardwright.registry.filters.words import as_texts, column_values, hash_runs, hash_words, scramble, slices_of
from shardwright.registry.records.columns import Array

_HASHES = 128  # The estimate of a similarity then has a standard deviation of at most 0.045.
_SHINGLE_WORDS = 5
_LEAST_SIMILARITY = 0.3  # Below it a band is one hash, which any common phrase can decide.
_RECALL = 0.9  # The least chance that a pair with just the given similarity shares a band.


class Dedupe(Filter):
    """Keeps the first of the examples whose `feature` is equal, and drops a train example that another split has.

    An example whose value is missing or empty stays.
    """

    feature: str

    def __init__(self, feature: str) -> None:
        self.feature = _check_name(feature)

    @property
    def reason(self) -> str:
        """Such as "duplicate url"."""
        return f"duplicate {self.feature}"

    def sign(self, batch: Batch) -> tuple[Array, Array]:
        """Return the two halves of a 128-bit digest of each value."""
        contents = list(map(_to_bytes, column_values(batch, self.feature)))
        digests = _digest(contents)
        return digests[:, :1] * np.fromiter(map(bool, contents), bool)[:, None], digests[:, 1:]


class NearDedupe(Filter):
    """Drops an example whose text is near an earlier one's, and a train example that is near one of another split.

    `similarity` is the Jaccard similarity of the texts' sets of word 5-grams. Shorter texts must be equal. An
    example whose text is missing or empty stays.
    """

    feature: str
    similarity: float
    needs_text = True

    def __init__(self, feature: str, similarity: float = 0.8) -> None:
        if isinstance(similarity, bool) or not isinstance(similarity, Real) or not _LEAST_SIMILARITY <= similarity <= 1:
            raise UsageError(f"similarity must be from {_LEAST_SIMILARITY} to 1, not {short_repr(similarity)}.")
        self.feature, self.similarity = _check_name(feature), float(similarity)
        # The widest bands that are good enough, since those propose the fewest pairs in vain.
        self.bands = next(
            bands for bands in range(1, _HASHES) if 1 - (1 - self.similarity ** (_HASHES // bands)) ** bands >= _RECALL
        )

    @property
    def reason(self) -> str:
        """Such as "near-duplicate text"."""
        return f"near-duplicate {self.feature}"

    def sign(self, batch: Batch) -> tuple[Array, Array]:
        """Return a hash of each band of each text's MinHash, and one byte of each of its minima."""
        texts, width = as_texts(column_values(batch, self.feature)), _HASHES // self.bands
        keys, signatures = np.empty((len(texts), self.bands), np.uint64), np.empty((len(texts), _HASHES), np.uint8)
        for rows in slices_of(texts, most=512):
            minima = scramble(_minhash(texts[rows]))
            keys[rows] = minima[: self.bands * width].reshape(self.bands, width, -1).sum(axis=1).T
            signatures[rows] = minima.astype(np.uint8).T
        keys[[not text for text in texts]] = 0
        return keys, signatures

    def confirm(self, signatures: Array, others: Array) -> Array:
        """Return whether the share of equal minima, which estimates the similarity, is high enough."""
        matches: Array = (signatures == others).sum(axis=1) >= self.similarity * _HASHES
        return matches


def _check_name(feature: str) -> str:
    if not feature or not isinstance(feature, str):
        raise UsageError(f"Duplicates are found by the name of one feature, not by {short_repr(feature)}.")
    return feature


def _minhash(texts: list[str]) -> Array:
    """Return the least of each text's shingles under each permutation, with a column for each text."""
    shingles, offsets = hash_runs(hash_words(texts), _SHINGLE_WORDS)
    multipliers = scramble(np.arange(1, _HASHES + 1, dtype=np.uint64)) | np.uint64(1)
    is_short = np.diff(offsets) == 0
    whole = _digest(_to_bytes(texts[row]) for row in np.flatnonzero(is_short).tolist())[:, 0]
    shingles = np.insert(shingles, offsets[:-1][is_short], whole)  # A short text is its own only shingle.
    starts = offsets[:-1] + np.cumsum(is_short) - is_short
    minima, permuted = np.empty((_HASHES, len(texts)), np.uint64), np.empty_like(shingles)
    for multiplier, row in zip(multipliers, minima, strict=True):
        np.minimum.reduceat(np.multiply(shingles, multiplier, out=permuted), starts, out=row)
    return minima


def _to_bytes(value: Any) -> bytes:
    """Spell a value so that equal ones are spelt alike. A missing or empty one has no bytes."""
    if isinstance(value, str):
        return value.encode(errors="surrogatepass")
    if value is None or (isinstance(value, bytes | list | tuple) and not value):
        return b""
    return b"\xff" + ascii(canonicalize(value)).encode()  # No text begins with that byte.


def _digest(contents: Iterable[bytes]) -> Array:
    joined = b"".join([hashlib.sha256(content).digest()[:16] for content in contents])
    return np.frombuffer(joined, "<u8").reshape(-1, 2)
