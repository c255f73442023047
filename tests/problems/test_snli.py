import pytest

from shardwright import registry
from support.text import built, checked, rows, skipped

HEADER = "gold_label\ta\tb\tc\td\tsentence1\tsentence2\tcaptionID\tpairID\tlabel1\tlabel2\tlabel3\tlabel4\tlabel5\n"


def row(label, premise, hypothesis):
    return "\t".join([label, *"abcd", premise, hypothesis, "1", "2", label, "", "", "", ""]) + "\r\n"


def archive(text):
    return {f"snli_1.0/snli_1.0_{split}.txt": text for split in ("train", "dev", "test")}


ROWS = HEADER + row("entailment", '"A quote', "N/A") + row("-", "x", "y") + row("contradiction", "b", 'c"')


def test_quotes_are_text_and_unlabelled_rows_are_counted(tmp_path):
    data = checked("snli", tmp_path, {"snli_1.0.zip": archive(ROWS)})
    assert rows(data, "test") == [('"A quote', "N/A", "entailment"), ("b", 'c"', "contradiction")]
    assert [example["label"] for example in data.examples()] == [0, 2]
    assert skipped(data) == {"annotators disagreed": 1}


@pytest.mark.parametrize("name", ["stanford_nli", "stanford_nli_characters"])
def test_t2t_joins_the_sentences_and_orders_the_labels_differently(tmp_path, name):
    data = checked(name, tmp_path, {"SNLI.zip": archive(ROWS)})
    encode, examples = data.vocab("inputs").encode, list(data.examples())
    assert examples[1]["inputs"].tolist() == [*encode("b"), encode("$")[0], *encode('c"'), 1]
    assert [example["targets"] for example in examples] == [1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (row("neutral", "a", "b"), "header"),
        (HEADER + "neutral\tcut\n", r"\.txt, line 2, has 2 of"),
        (HEADER + row("neutrl", "a", "b"), "Did you mean neutral"),
    ],
)
def test_a_damaged_file_is_rejected(tmp_path, text, message):
    with pytest.raises(registry.DataError, match=message):
        built("snli", tmp_path, {"snli_1.0.zip": archive(text)})


def test_the_real_excerpt(shared, tmp_path):
    data = built("snli", tmp_path, {"snli_1.0.zip": shared / "data" / "snli" / "snli_1.0.zip"})
    assert data.splits == {"train": 15, "dev": 1289 - 16, "test": 1277 - 23}
    assert skipped(data, "test") == {"annotators disagreed": 23}
