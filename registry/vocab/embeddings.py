"""Pre-trained word vectors, whole or as a matrix with a row for each id of a vocabulary."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from shardwright.registry import storage
from shardwright.registry._util.lazy import np
from shardwright.registry._util.progress import progress
from shardwright.registry.errors import UsageError, join_truncated, short_repr, whole_number
from shardwright.registry.records.columns import Array
from shardwright.registry.sources import Fetcher, Source
from shardwright.registry.vocab.base import Encoder, Vocab
from shardwright.registry.vocab.files import load_encoder, vocab_for_file
from shardwright.registry.vocab.vectors import VectorFile

# Pennington, Socher and Manning (2014), https://nlp.stanford.edu/projects/glove/; PDDL 1.0.
NAMED_VECTORS = {
    "glove.6B": Source(
        "https://nlp.stanford.edu/data/glove.6B.zip",
        mirrors=["https://downloads.cs.stanford.edu/nlp/data/glove.6B.zip"],
        sha256="617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
        size=862_182_613,
    )
}


class Embeddings(Mapping[str, Array]):
    """Word → vector. `words` and the rows of `vectors` are in the file's order; of two equal words the first counts."""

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
    """All the vectors of a file, a URL or a name such as "glove.6B". `dim` or `member` chooses in an archive."""
    words: list[str] = []
    values = bytearray()  # It grows in place, where joining arrays would need the memory twice.
    with _opened(path, dim, member, header, fetcher) as file, progress("Reading vectors", unit="words") as advance:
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
    """A row for each id, read as a stream. With `lowercase`, a word with no vector takes that of its lower case.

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
    with _opened(path, dim, member, header, fetcher) as file:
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
def _opened(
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
