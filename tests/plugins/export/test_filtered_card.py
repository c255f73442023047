from support.filtering import build_texts, words
from support.inspecting import run


def test_the_card_says_what_was_filtered_and_no_test_set_is_a_source(tmp_path):
    (tmp_path / "quiz.txt").write_text(words(20, 100))
    build_texts([words(20), words(20), words(20, 100)], near_dedupe="text", decontaminate=tmp_path / "quiz.txt")
    run("export", "toy", "--to", "parquet", "--output", tmp_path / "out")
    card = (tmp_path / "out" / "README.md").read_text()
    section = card.partition("## What was filtered")[2].partition("\n## ")[0]
    assert (
        "| 1 | NearDedupe | feature: text, similarity: 0.8" in section and "| 2 | Decontaminate | ngram: 13" in section
    )
    assert "| train | near-duplicate text | 1 |" in section and "| train | contaminated | 1 |" in section
    assert section.count("quiz.txt") == card.count("quiz.txt") == 1
