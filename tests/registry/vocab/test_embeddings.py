import gzip
import zipfile

import numpy as np
import pytest

from shardwright.registry.errors import DataError, DownloadError, UsageError
from shardwright.registry.sources import Fetcher
from shardwright.registry.vocab import SubwordEncoder, Tokens, embedding_matrix, embeddings, load_embeddings

TEXT = 'red 1 2 3\n" 4 -5e-1 6\né\u00a0x 7 8 9\n'.encode()
WORDS, ROWS = ["red", '"', "é\u00a0x"], [[1, 2, 3], [4, -0.5, 6], [7, 8, 9]]


def binary(words, rows, end=b""):
    body = [word.encode() + b" " + np.array(row, "<f4").tobytes() + end for word, row in zip(words, rows, strict=True)]
    return f"{len(rows)} {len(rows[0])}\n".encode() + b"".join(body)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="vectors"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT[:-1],
        TEXT.replace(b" ", b"\t"),
        b"3 3\n" + TEXT.replace(b"\n", b" \n"),
        b"\xef\xbb\xbf3 3\r\n" + TEXT.replace(b"\n", b"\r\n") + b"\r\n",
        binary(WORDS, ROWS),
        binary(WORDS, ROWS, b"\n"),
    ],
)
def test_every_format_gives_the_same_vectors(saved, content, pack):
    loaded = load_embeddings(saved(pack(content)))
    assert (loaded.words, loaded.vectors.tolist(), loaded.vectors.dtype) == (WORDS, ROWS, np.float32)
    assert loaded["red"].tolist() == [1, 2, 3]


def test_rows_may_cross_blocks_and_hold_spaces_and_newlines(saved, monkeypatch):
    monkeypatch.setattr(embeddings, "_BLOCK", 100)
    rows = np.frombuffer(bytes(np.random.default_rng(0).choice([10, 32, 49, 63], 2400).tolist()), "<f4").reshape(-1, 3)
    words = [f"w{number}" for number in range(len(rows))]
    text = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in zip(words, rows, strict=True))
    for content in (binary(words, rows), text.encode()):
        loaded = load_embeddings(saved(content))
        assert (loaded.words, loaded.vectors.tolist()) == (words, rows.tolist())


def test_a_word_may_hold_spaces_and_the_header_can_be_overridden(saved):
    assert load_embeddings(saved(b"a 1 2\n. . . 3 4\n")).words == ["a", ". . ."]
    assert load_embeddings(saved(b"7 1\nb 2\n"), header=False).words == ["7", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"4 3\n" + TEXT, "has 3 vectors, but its header says 4"),
        (b"3 2\n" + TEXT, "line 2: expected 2 values, but found 3"),
        (TEXT + b"short 1 2\n", "line 4: expected 3 values, but found 2"),
        (TEXT + b"bad 1 x 3\n", "line 4: 'bad'"),
        (TEXT + b"big 1 1e99 3\n", "line 4: 'big'"),
        (binary(WORDS, ROWS)[:-3], "truncated or corrupt after 2 vectors"),
        (b"just some words\n", "is not GloVe or word2vec"),
        (b"", "is not GloVe or word2vec"),
    ],
)
def test_damage_is_named(saved, content, message):
    with pytest.raises(DataError, match=message):
        load_embeddings(saved(content))


def test_the_named_source_is_an_archive_to_choose_in(tmp_path):
    with pytest.raises(DownloadError, match=r"glove\.6B\.zip"):
        load_embeddings("glove.6B", fetcher=Fetcher(tmp_path, offline=True))
    with zipfile.ZipFile(tmp_path / "glove.6B.zip", "w") as archive:
        archive.writestr("glove.6B.3d.txt", TEXT)
        archive.writestr("glove.6B.2d.txt", "red 1 2\n")
    fetcher = Fetcher(tmp_path, offline=True, trust_local=True)
    assert load_embeddings("glove.6B", dim=3, fetcher=fetcher).words == WORDS
    assert load_embeddings(tmp_path / "glove.6B.zip", member="*2d.txt").words == ["red"]
    with pytest.raises(UsageError, match=r"glove\.6B\.2d\.txt"):
        load_embeddings("glove.6B", fetcher=fetcher)


def test_the_matrix_has_a_row_for_each_id(saved):
    vocab, path = Tokens(path=saved(b"red\nRed\nBlue\ngreen\n", "v")), saved(b"red 1 2\nblue 3 4\nBlue 5 6\nred 7 8\n")
    matrix, coverage = embedding_matrix(vocab, path, missing="zeros")
    assert (matrix.tolist(), coverage) == ([[0, 0], [0, 0], [1, 2], [0, 0], [5, 6], [0, 0], [0, 0]], 0.5)
    matrix, coverage = embedding_matrix(vocab, path, lowercase=True)
    assert (matrix[2:5].tolist(), coverage, matrix.dtype) == ([[1, 2], [1, 2], [5, 6]], 0.75, np.float32)
    assert not matrix[0].any() and matrix[1:].all()
    assert np.array_equal(matrix, embedding_matrix(vocab.path, path, lowercase=True).matrix)
    assert not np.array_equal(matrix, embedding_matrix(vocab, path, lowercase=True, seed=1).matrix)


def test_only_subwords_that_end_a_word_get_its_vector(saved):
    encoder = SubwordEncoder(["<pad>_", "<EOS>_", "red_", "red"])
    assert embedding_matrix(encoder, saved(TEXT), missing="zeros").matrix[2:].tolist() == [[1, 2, 3], [0, 0, 0]]


def test_real_files(shared):
    glove = load_embeddings(shared / "data/glove/glove.6B.zip")
    assert glove.vectors.shape == (76, 50)
    assert glove["the"][:2].tolist() == pytest.approx([0.418, 0.24968])
    word2vec = load_embeddings(shared / "data/word2vec/euclidean_vectors.bin")
    assert word2vec.vectors.shape == (2747, 10)
    assert "the" in word2vec
