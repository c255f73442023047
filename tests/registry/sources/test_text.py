import io
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.registry.errors import DataError, UsageError
from shardwright.registry.sources import as_utf8, is_sequential, read_lines, read_text


class Dribble(io.BytesIO):
    """Puts a block's edge everywhere."""

    def read(self, size):
        return super().read(3)


def plain_lines(text):
    lines = text.split("\n")
    return [line.removesuffix("\r") for line in (lines if lines[-1] else lines[:-1])]


@given(
    st.text("a\r\n\x85\u2028é猫😀", min_size=70).map("\n".__add__),
    st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]),
)
def test_equal_to_a_reference_implementation(text, encoding):
    for kind in (io.BytesIO, Dribble):
        assert list(read_lines(kind(text.encode()), "f")) == plain_lines(text)
        assert list(read_lines(kind(f"\ufeff{text}".encode(encoding)), "f", "latin-1")) == plain_lines(text)


def test_only_lf_ends_a_line(saved):
    assert list(saved(b"a\rb\r\n\nc\r").lines()) == ["a\rb", "", "c"]
    assert list(saved(b"").lines()) == list(saved(b"\xef\xbb\xbf").lines()) == []


@pytest.mark.parametrize("ending", [b" au lait\n", b""])
def test_bad_bytes_name_the_file_line_and_option(saved, ending):
    files = saved("猫\n".encode() * 100_000 + b"caf\xe9" + ending, "menu.txt")
    with pytest.raises(DataError, match=r"menu\.txt, line 100001: 0xE9 .*encoding=cp1252"):
        list(files.lines())
    assert list(files.lines(encoding="cp1252"))[-1].startswith("café")


def test_wrong_encodings(saved):
    files = saved("hello\n".encode("utf-16-le"))
    with pytest.raises(DataError, match="encoding=utf-16-le"):
        list(files.lines())
    assert list(files.lines(encoding="utf-16-le")) == ["hello"]
    for encoding in ("utf-9", "hex"):
        with pytest.raises(UsageError, match="not a text encoding"):
            list(files.lines(encoding=encoding))


def test_a_file_of_old_mac_lines_is_not_taken_for_one_line(saved):
    with pytest.raises(DataError, match="CR alone"):
        list(saved(b"one\rtwo\r").lines())


def some_text(seed, alphabet):
    rng = random.Random(seed)
    return "id,text\n" + "".join(rng.choices(alphabet, k=rng.choice([5, 200, 40_000])))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("alphabet", ["0123,.\n", "café au lait\r\n", "猫が好き, a cat\n", "a😁 b,c\n"])
def test_every_utf_becomes_utf8_with_or_without_a_bom(encoding, alphabet):
    for seed in range(6):
        text = some_text(seed, alphabet)
        for bom in ("", "\ufeff"):
            file = as_utf8(io.BytesIO((bom + text).encode(encoding)), "f")
            assert file.read() == text.encode()
            assert is_sequential(file) == (encoding != "utf-8")


@pytest.mark.parametrize("alphabet", ["abcdefghij ,\n\0", "café au lait\n"])
def test_stray_nuls_and_latin_1_are_not_mistaken_for_utf16(alphabet):
    for content in [
        b"a\0b\n",
        b"a\0b\0c\0d\0e\0\0f",
        *(some_text(seed, alphabet).encode("latin-1") for seed in range(30)),
    ]:
        assert as_utf8(io.BytesIO(content), "f").read() == content
        if content.isascii():
            assert read_text(io.BytesIO(content), "f") == content.decode()
        else:
            line = content[: content.index(b"\xe9")].count(b"\n") + 1
            with pytest.raises(DataError, match=f"line {line}: 0xE9"):
                read_text(io.BytesIO(content), "f")


def test_undecodable_bytes_stay_invalid_in_their_own_row():
    assert as_utf8(io.BytesIO(b"\xe9\n\x81\nb\n"), "f", "cp1252").read() == "é\n".encode() + b"\xff\nb\n"
    damaged = "ab\ncd\n".encode("utf-16-le") * 5 + b"\x00\xd8a\x00\n\x00"  # A lone surrogate, and no BOM.
    assert as_utf8(io.BytesIO(damaged), "f").read() == b"ab\ncd\n" * 5 + b"\xffa\n"
