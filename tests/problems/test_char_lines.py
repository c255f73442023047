import numpy as np
import pytest

from shardwright import registry
from shardwright.problems.char_lines import as_matrix
from shardwright.problems.lm1b import ROOT
from support.text import built, checked, rows, skipped


@pytest.fixture
def lines(tmp_path):
    """Builds from two files of train text and one that is held out."""
    for name, text in {"train/1.txt": "aaab cut\n\nba\n", "train/2.txt": "é a\r\n", "dev.txt": "az\nb\nb\n"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    paths = {"path": tmp_path / "train", "dev_path": tmp_path / "dev.txt", "seq_length": 4}
    return lambda **options: built(registry.get("char_lines", **paths | options), tmp_path)


def test_lines_are_truncated_and_padded_with_ids_by_frequency(lines):
    data = lines()
    characters = data.vocab("targets")
    assert characters.entries == ["<pad>", "<EOS>", "<unk>", "a", "b", " ", "é"]
    assert characters.ids["é"] == 6
    assert [example["targets"].tolist() for example in data.examples()] == [[3, 3, 3, 4], [4, 3, 0, 0], [6, 5, 3, 0]]
    assert as_matrix(data, "dev").tolist() == [[3, 2, 0, 0], [4, 0, 0, 0], [4, 0, 0, 0]]
    assert skipped(data) == {"blank line": 1}


def test_without_pad_only_the_matrix_is_padded(lines):
    data = lines(pad=False)
    assert [len(example["targets"]) for example in data.examples()] == [4, 2, 3]
    assert np.array_equal(as_matrix(data), as_matrix(lines()))


def test_n_examples_limits_each_split_and_the_vocabulary(lines):
    data = lines(n_examples=2)
    assert data.splits == {"train": 2, "dev": 2}
    assert data.vocab("targets").entries[3:] == ["a", "b"]
    assert rows(lines(n_examples=3))[-1] == ("é a",)


def test_vocab_size_limits_the_vocabulary(lines):
    assert rows(lines(vocab_size=4))[0] == ("aaa\ufffd",)


def test_tokenize_counts_words(lines):
    assert rows(lines(tokenize=True, seq_length=1)) == [("aaab",), ("ba",), ("é",)]
    assert np.count_nonzero(as_matrix(lines(tokenize=True)), axis=1).tolist() == [2, 1, 2]


def test_another_encoding_is_an_option(lines, tmp_path):
    (tmp_path / "old.txt").write_bytes("café\n".encode("cp1252"))
    with pytest.raises(registry.DataError, match=r"old\.txt, line 1.*encoding=cp1252"):
        lines(path=tmp_path / "old.txt")
    data = lines(path=tmp_path / "old.txt", dev_path=None, encoding="cp1252")
    assert (rows(data), data.splits) == ([("café",)], {"train": 1})


@pytest.mark.parametrize("options", [{"seq_length": 0}, {"n_examples": 0}, {"vocab_size": 3}, {"dev_path": "a.txt"}])
def test_invalid_options_are_named(options):
    with pytest.raises(registry.UsageError, match=next(iter(options))):
        registry.get("char_lines", **options)


def test_lm1b_is_the_default(tmp_path):
    archive = {
        f"{ROOT}/training-monolingual.tokenized.shuffled/news.en-00001-of-00100": "abc " * 10,
        f"{ROOT}/heldout-monolingual.tokenized.shuffled/news.en.heldout-00000-of-00050": "cab\n",
    }
    data = checked("char_lines", tmp_path, {f"{ROOT}.tar.gz": archive})
    assert (rows(data), rows(data, "dev")) == ([("abc " * 8,)], [("cab",)])


def test_the_real_excerpt(shared, tmp_path):
    data = built("char_lines", tmp_path, {f"{ROOT}.tar.gz": shared / "data" / "lm1b" / f"{ROOT}.tar.gz"})
    assert as_matrix(data).shape == as_matrix(data, "dev").shape == (15, 32)
    assert data.vocab("targets").entries[3] == " "
