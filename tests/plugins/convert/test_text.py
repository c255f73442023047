import pytest

from shardwright.registry import Label

LINES = ["The café, at last.", '  "kept" as it is ', "a\rb\x0bc\x0cd\x85e\u2028f", "NA", "12"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\n \n\n"])
def test_only_lf_or_crlf_ends_a_line(convert, small_blocks, end, encoding):
    convert({"a.txt": end.join(LINES * 40).encode(encoding)})
    assert convert.column("text") == LINES * 40
    assert convert.skipped == ({"blank line": 398} if " " in end else {})


def test_old_mac_line_ends_are_rejected(convert):
    assert "CR-only" in convert.fails({"a.txt": "one\rtwo\r"})
    assert "CR-only" in convert.fails({"a.jsonl": '{"v": 1}\r{"v": 2}\r'})


def test_an_invalid_byte_affects_only_its_line(convert):
    files = {"a.txt": b"one\ncaf\xe9\nthree\n"}
    assert "a.txt, line 2" in convert.fails(files)
    assert convert(files, "--on-error", "skip") == [{"text": "one"}, {"text": "three"}]
    assert convert.skipped == {"bad row": 1}
    assert convert(files, "--encoding", "latin-1")[1] == {"text": "café"}


def test_text_that_may_be_a_table_is_rejected(convert):
    files = {"a.txt": "name,city\n" + "Ann,Rome\n" * 5}
    assert "--format csv or --format lines" in convert.fails(files)
    assert len(convert(files, "--format", "lines")) == 6
    assert len(convert({"a.txt": "Well, yes.\n" * 6})) == 6


def test_lone_crs_do_not_misalign_pairs(convert):
    convert.write({"a.en": "o\rne\ntwo\nthree", "a.de": "eins\r\nzwei\r\ndr\rei\r\n\r\n"})
    convert.run("a.en,a.de")
    assert [tuple(row.values()) for row in convert.rows()] == [("o\rne", "eins"), ("two", "zwei"), ("three", "dr\rei")]


def test_sides_of_different_lengths_publish_nothing(convert, tmp_path):
    convert.write({"a.en": "a\n" * 5, "a.de": "b\n" * 4})
    message = convert.fails({}, "a.en,a.de", "--on-error", "skip", "--data-dir", "out")
    assert "a.en has 5 lines" in message and "a.de has 4" in message
    assert not list(tmp_path.glob("out/mine*"))


def test_pairs_stay_aligned_over_parts_blanks_and_bad_lines(convert, small_blocks):
    left = [f"s{n}".encode() if n != 7 else b" " for n in range(300)]
    right = [f"t{n}{'.' * (n % 40)}".encode() if n != 200 else b"\xff" for n in range(300)]
    convert.write({"a.en": b"\n".join(left), "a.de": b"\n".join(right)})
    convert.run("a.en,a.de", "--on-error", "skip")
    pairs = [(row["inputs"][1:], row["targets"][1:].rstrip(".")) for row in convert.rows()]
    assert pairs == [(str(n), str(n)) for n in range(300) if n not in (7, 200)]
    assert convert.skipped == {"bad row": 1, "pair with a blank side": 1}
    assert convert.rejects[0]["file"].endswith("a.de") and convert.rejects[0]["line"] == 201


def test_globs_pair_by_name(convert):
    convert.write({"train.en": "a\n", "train.de": "b\n", "valid.en": "c\n", "valid.de": "d\n"})
    convert.run("*.en,*.de")
    assert (convert.rows(), convert.rows("dev")) == (
        [{"inputs": "a", "targets": "b"}],
        [{"inputs": "c", "targets": "d"}],
    )
    convert.write({"x.en": "e\n", "y.de": "f\n"})
    assert "do not pair up" in convert.fails({}, "*.en,*.de")


def test_a_folder_of_texts_for_each_class(convert):
    files = {"train/pos/1.txt": "Good.\r\nReally.\r\n", "train/neg/2.txt": "Bad.", "test/pos/3.txt": "Fine."}
    convert.write({f"reviews/{name}": text for name, text in files.items()} | {"reviews/README": "About"})
    convert.run("reviews")
    assert convert.rows()[1] == {"text": "Good.\nReally.", "label": "pos", "filename": "train/pos/1.txt"}
    assert convert.data.features["label"] == Label(["neg", "pos"])
    assert convert.column("label", "test") == ["pos"]
    convert.run("reviews", "--format", "lines")
    assert convert.rows()[1:] == [{"text": "Good.", "label": "pos"}, {"text": "Really.", "label": "pos"}]
    convert.write({"reviews/test/pos/0.txt": "A line.\n" * 10_000})
    assert "--format texts" in convert.fails({}, "reviews")


def test_byte_order_marks_of_concatenated_files_are_dropped(convert, small_blocks):
    joined = "\ufeffone\r\nt\ufeffwo\n" * 50
    assert [row["text"] for row in convert({"a.txt": joined})] == ["one", "t\ufeffwo"] * 50
    convert.write({"a.en": joined + "\ufeff", "a.de": "eins\nzwei\n" * 50 + "drei"})
    convert.run("a.en,a.de")
    assert convert.column("inputs") == ["one", "t\ufeffwo"] * 50
    assert convert.skipped == {"pair with a blank side": 1}
