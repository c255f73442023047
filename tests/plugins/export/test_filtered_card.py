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


def test_the_card_tells_a_parent_from_a_test_set(tmp_path):
    parent, quiz = build_texts([words(20)], name="raw"), build_texts([words(20, 100)], name="quiz")
    parent.derive().generate_data(decontaminate="dataset:quiz", workers=1).export(tmp_path, to="parquet", workers=1)
    card = (tmp_path / "README.md").read_text()
    assert f"| made from the dataset | id |\n| --- | --- |\n| raw | {parent.id} |\n\n" in card
    assert f"| compared with the dataset | id |\n| --- | --- |\n| quiz | {quiz.id} |\n\n" in card
