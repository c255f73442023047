"""Pre-trained word vectors (GloVe and word2vec), loaded whole or as a matrix with a row for each vocabulary id."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import BinaryIO, NamedTuple

from shardwright.registry import storage
from shardwright.registry._util.lazy import np
from shardwright.registry._util.progress import progress
from shardwright.registry._util.units import MB
from shardwright.registry.errors import DataError, UsageError, join_truncated, short_repr, whole_number
from shardwright.registry.records.columns import Array
from shardwright.registry.sources import Fetcher, Source
from shardwright.registry.vocab.base import Encoder, Vocab
from shardwright.registry.vocab.files import load_encoder, vocab_for_file

# Pennington, Socher and Manning (2014), https://nlp.stanford.edu/projects/glove/; PDDL 1.0.
NAMED_VECTORS = {
    "glove.6B": Source(
        "https://nlp.stanford.edu/data/glove.6B.zip",
        mirrors=["https://downloads.cs.stanford.edu/nlp/data/glove.6B.zip"],
        sha256="617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
        size=862_182_613,
    )
}
_BLOCK = 4 * MB  # Also the longest row.
_LONGEST_WORD = 10_000
_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")

Row = tuple[str, bytes, int]  # A word, its values as the file has them, and its line or place in the file.


class Embeddings(Mapping[str, Array]):
    """A mapping from word to vector. `words` and `vectors` are in file order; a repeated word maps to its first row."""

    def __init__(self, words: list[str], vectors: Array) -> None:
        self.words, self.vectors = words, vectors
        self._rows: dict[str, int] = {}
        for row, word in enumerate(words):
            self._rows.setdefault(word, row)

    def __getitem__(self, word: str) -> Array:
        vector: Array = self.vectors[self._rows[word]]
        return vector

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


class EmbeddingMatrix(NamedTuple):
    """The result of `embedding_matrix`."""

    matrix: Array  # float32, a row for each id.
    coverage: float  # The share of the ids that got a vector, not counting padding, EOS and the unknown token.


def load_embeddings(
    path: storage.Location | Source,
    *,
    dim: int | None = None,
    member: str | None = None,
    header: bool | None = None,
    fetcher: Fetcher | None = None,
) -> Embeddings:
    """Load all vectors from a file, URL or name such as "glove.6B". In an archive, `dim` or `member` picks the file."""
    words: list[str] = []
    values = bytearray()  # It grows in place, where joining arrays would need the memory twice.
    with (
        _open_vectors(path, dim, member, header, fetcher) as file,
        progress("Reading vectors", unit="words") as advance,
    ):
        for batch, vectors in file.batches():
            words += batch
            values += vectors.astype(np.float32, copy=False).tobytes()
            advance(len(batch))
    return Embeddings(words, np.frombuffer(values, np.float32).reshape(len(words), file.dim))


def embedding_matrix(
    vocab: Encoder | Vocab | storage.Location,
    path: storage.Location | Source,
    *,
    missing: str = "random",
    seed: int = 0,
    lowercase: bool = False,
    dim: int | None = None,
    member: str | None = None,
    header: bool | None = None,
    fetcher: Fetcher | None = None,
) -> EmbeddingMatrix:
    """Build a matrix with a vector for each id, streaming the file. `lowercase` falls back to a word's lower case.

    Rows of `missing` words are "zeros", or "random" with the spread of the others; padding's is always zeros.
    """
    if missing not in ("random", "zeros"):
        raise UsageError(f"missing must be 'random' or 'zeros', not {short_repr(missing)}.")
    seed = whole_number("seed", seed, least=0)
    if not isinstance(vocab, Encoder):
        vocab = load_encoder(vocab if isinstance(vocab, Vocab) else vocab_for_file(vocab))
    words = vocab.words()
    ids_of = defaultdict(list)
    for id_, word in enumerate(words):
        for spelling in {word, word.lower() if lowercase else word} - {""}:
            ids_of[spelling].append(id_)

    match = np.zeros(len(words), np.int8)  # 0 for none, 1 for the lower case, 2 for the word itself.
    with _open_vectors(path, dim, member, header, fetcher) as file:
        matrix = np.zeros((len(words), file.dim), np.float32)
        for batch, vectors in file.batches(ids_of.__contains__):
            for word, vector in zip(batch, vectors, strict=True):
                for id_ in ids_of.pop(word, ()):
                    if (quality := 1 + (words[id_] == word)) > match[id_]:
                        matrix[id_], match[id_] = vector, quality

    found = match > 0
    if missing == "random":
        spread = matrix[found].std() if found.any() else 1
        empty = ~found & (np.arange(len(words)) != vocab.pad_id)
        matrix[empty] = np.random.RandomState(seed % 2**32).standard_normal((empty.sum(), file.dim)) * spread
    special = [id_ for id_ in (vocab.pad_id, vocab.eos_id, vocab.unknown_id) if id_ is not None]
    counted = found[~np.isin(np.arange(len(words)), special)]
    return EmbeddingMatrix(matrix, float(counted.mean()) if counted.size else 0.0)


@contextmanager
def _open_vectors(
    path: storage.Location | Source, dim: int | None, member: str | None, header: bool | None, fetcher: Fetcher | None
) -> Iterator[VectorFile]:
    source = path if isinstance(path, Source) else _source(os.fspath(path))
    files = (fetcher or Fetcher()).fetch({"vectors": source}, dataset="Word vectors")["vectors"]
    if member is None and len(names := files.names("**")) > 1:
        fitting = [name for name in names if dim and re.search(rf"(?<!\d){dim}d\b", name)]
        if len(fitting) != 1:
            raise UsageError(
                f"There are several files to choose from: {join_truncated(names)}. Give `dim` or `member`."
            )
        member = fitting[0]
    with files.open(member) as file:
        yield VectorFile(file, files.paths[0] + (f" ({member})" if member else ""), dim, header)


def _source(given: str) -> Source:
    if given in NAMED_VECTORS:
        return NAMED_VECTORS[given]
    return Source(given) if given.lower().startswith(("http://", "https://")) else Source(path=given)


class VectorFile:
    """Streams word vectors, detecting the format. `header` overrides whether line 1 is `<count> <dim>`."""

    def __init__(self, file: BinaryIO, origin: str, dim: int | None = None, header: bool | None = None) -> None:
        self._file, self._origin = file, origin
        self._start = file.read(_BLOCK).removeprefix(b"\xef\xbb\xbf").lstrip(b"\r\n")
        first, _, rest = self._start.partition(b"\n")
        stated = re.fullmatch(rb"\s*(\d{1,12})[ \t]+(\d{1,6})\s*", first) if header is not False else None
        if header and not stated:
            raise DataError(
                f"{origin} begins with {short_repr(first)}, which is not a header of the form '<count> <dim>'."
            )
        self._count = int(stated[1]) if stated else None
        if stated:
            self._start, self.dim = rest, int(stated[2])
            self._binary = bool(_CONTROL.search(rest, 0, 4 * self.dim + 20)) or not _values_in(rest.split(b"\n", 1)[0])
        else:
            self.dim, self._binary = _values_in(first), False
        if not self.dim:
            raise DataError(f"{origin} is not GloVe or word2vec vectors in UTF-8: it begins with {short_repr(first)}.")
        if dim not in (None, self.dim):
            raise DataError(f"{origin} has vectors of {self.dim} values, not {dim}.")

    def batches(self, wanted: Callable[[str], bool] | None = None) -> Iterator[tuple[list[str], Array]]:
        """Yield words with their float32 rows. Only wanted rows are parsed, since parsing is most of the work."""
        rows = (row for row in self._rows() if wanted is None or wanted(row[0]))
        while batch := list(islice(rows, 1 + MB // self.dim)):
            yield [word for word, _, _ in batch], self._parse(batch)

    def _rows(self) -> Iterator[Row]:
        count = 0
        for row in self._binary_rows() if self._binary else self._text_rows():
            count += 1
            yield row
        if self._count not in (None, count):
            raise DataError(
                f"{self._origin} has {count:,} vectors, but its header says {self._count:,}. It may be truncated. "
                "If its first line is itself a vector, pass header=False (--no-header)."
            )

    def _text_rows(self) -> Iterator[Row]:
        for number, line in enumerate(self._lines(), 1 if self._count is None else 2):
            word, _, values = line.rstrip().partition(b" ")
            if not values or values.count(b" ") + 1 != self.dim or b"  " in values or b"\t" in line:
                if not (fields := line.split()):
                    continue
                # A word may hold spaces, but one that ends in a number is more likely a row with too many values.
                if (found := _values_in(line)) != self.dim:
                    raise DataError(f"{self._origin}, line {number}: expected {self.dim} values, but found {found}.")
                word, values = b" ".join(fields[: -self.dim]), b" ".join(fields[-self.dim :])
            yield word.decode(errors="replace"), values, number

    def _lines(self) -> Iterator[bytes]:
        data = self._start
        while True:
            *lines, rest = data.split(b"\n")
            yield from lines
            if len(rest) > _BLOCK:
                raise DataError(f"{self._origin} has a line of more than 4 MB, so it does not hold word vectors.")
            if not (block := self._file.read(_BLOCK)):
                yield rest
                return
            data = rest + block

    def _binary_rows(self) -> Iterator[Row]:
        data, at, width, number = self._start, 0, 4 * self.dim, 0
        while True:
            space = data.find(b" ", at, at + _LONGEST_WORD)
            if 0 <= space < len(data) - width:
                number += 1
                # word2vec can cut a long word in the middle of a character.
                yield data[at:space].lstrip(b"\n").decode(errors="replace"), data[space + 1 : space + 1 + width], number
                at = space + 1 + width
            elif len(data) - at <= _LONGEST_WORD + width and (block := self._file.read(_BLOCK)):
                data, at = data[at:] + block, 0
            elif data[at:].strip():
                raise DataError(f"{self._origin} is truncated or corrupt after {number:,} vectors. Fetch it again.")
            else:
                return

    def _parse(self, rows: list[Row]) -> Array:
        raw = [values for _, values, _ in rows]
        try:
            vectors = (
                np.frombuffer(b"".join(raw), "<f4").reshape(len(rows), self.dim)
                if self._binary
                else np.loadtxt(raw, np.float32, comments=None, delimiter=" ", ndmin=2, encoding="latin-1")
            )
            bad = [rows[index] for index in np.flatnonzero(~np.isfinite(vectors).all(axis=1))[:1]]
        except ValueError:
            bad = [next((row for row in rows if not all(map(_NUMBER.fullmatch, row[1].split(b" ")))), rows[0])]
        for word, _, number in bad:
            where = f"{self._origin}, {'vector' if self._binary else 'line'} {number}"
            raise DataError(f"{where}: {short_repr(word)} has a value that is not a finite number.")
        return vectors


def _values_in(line: bytes) -> int:
    """Count the numbers at the end of a line, not including its first field."""
    fields = line.split()[:0:-1]
    return next((count for count, field in enumerate(fields) if not _NUMBER.fullmatch(field)), len(fields))
