"""Exact and near duplicates."""

import random
import re
import tarfile
from collections import Counter, defaultdict
from itertools import combinations

import numpy as np
import pytest

from shardwright.registry import Batch, Dedupe, NearDedupe, Text
from support.builds import column, problem_of
from support.filtering import build_texts, dropped, texts_of, words


def matches(one, left, right):
    (keys, signatures), (other_keys, others) = (one.sign(Batch({"text": texts})) for texts in (left, right))
    return (keys == other_keys).any(axis=1) & one.confirm(signatures, others)


def shingles(text):
    found = re.findall(r"[^\W_]+", text.casefold())
    return set(zip(*(found[start:] for start in range(5)), strict=False))


def jaccard(left, right):
    return len(left & right) / len(left | right)


def draw_pairs(similarity, count=500):
    """Each pair has 100 shingles in all, and shares the given part of them."""
    draw, own = random.Random(similarity), 100 - round(100 * similarity)
    texts = [[f"{draw.getrandbits(32):x}" for _ in range(104)] for _ in range(count)]
    left, right = [" ".join(t[: 104 - own // 2]) for t in texts], [" ".join(t[own - own // 2 :]) for t in texts]
    assert jaccard(shingles(left[0]), shingles(right[0])) == pytest.approx(similarity)
    return left, right


@pytest.mark.parametrize("similarity", [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
def test_pairs_well_above_the_similarity_match_and_those_well_below_do_not(similarity):
    one = NearDedupe("text", similarity)
    assert matches(one, *draw_pairs(similarity + 0.1)).mean() >= 0.95
    assert matches(one, *draw_pairs(similarity - 0.15)).mean() <= 0.02


def test_the_first_stays_and_train_gives_way_to_other_splits():
    a, b, c = words(200), words(200, 1000), words(200, 2000)
    data = build_texts(
        {"train": [a, b + " end", a.upper() + "!", c], "dev": [b, "so " + b], "test": [b]}, near_dedupe="text"
    )
    assert [texts_of(data, split) for split in data.splits] == [[a, c], [b], [b]]
    assert data.manifest.splits["train"].skipped == {"near-duplicate text": 1, "near-duplicate text (also in dev)": 1}
    pairs = [(row["split"], row["example"], row["match"]["split"], row["match"]["example"]) for row in dropped(data)]
    assert pairs == [("train", 1, "dev", 0), ("train", 2, "train", 0), ("dev", 1, "dev", 0)]
    assert dropped(data)[1]["value"] == a.upper()[:120] and dropped(data)[1]["match"]["value"] == a[:120]


def test_short_texts_are_compared_exactly_and_empty_ones_not_at_all():
    texts = ["Thank you", "thank you", "Thank you!", "", "", "?", "!"]
    assert texts_of(build_texts([*texts, "Thank you", "?"], near_dedupe="text")) == texts


def test_scripts_without_spaces_go_by_characters():
    text = "".join(chr(0x4E00 + n) for n in range(300))
    texts = [text, text[:150] + "猫" + text[150:], text[::-1]]
    assert texts_of(build_texts(texts, near_dedupe="text")) == texts[::2]


def test_keys_are_equal_whatever_type_carries_them():
    keys = [1, 1.0, np.int32(1), "1", b"1", [1, 2], (1, 2), np.array([1, 2]), None, None, "", "", 0, 0]
    problem = problem_of([{"text": str(n), "key": key} for n, key in enumerate(keys)], features={"text": Text()})
    data = problem.generate_data(dedupe_key="key", shuffle=False, workers=1)
    assert list(map(int, texts_of(data))) == [0, 3, 4, 5, 8, 9, 10, 11, 12]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("setting", [{"dedupe": True}, {"dedupe_key": "n"}], ids=str)
def test_many_blocks_and_ranges_keep_what_a_set_would(seed, setting):
    draw = random.Random(seed)
    parts = {
        s: [draw.choices(range(1500), k=n) for _ in range(3)] for s, n in (("dev", 50), ("train", 700), ("test", 40))
    }

    def generator(self, split, context):
        return ({"n": n} for n in parts[split][context.part])

    problem = problem_of(parts, parts=lambda *_: range(3), generator=generator)
    data = problem.generate_data(shuffle=False, workers=1, memory="1MB", **setting)
    firsts = {split: list(dict.fromkeys(n for part in own for n in part)) for split, own in parts.items()}
    firsts["train"] = [n for n in firsts["train"] if n not in firsts["dev"] + firsts["test"]]
    assert {split: column(data, split) for split in parts} == firsts


def test_copies_take_one_comparison_each():
    compared = []

    class Counting(NearDedupe):
        def confirm(self, signatures, others):
            compared.append(len(signatures))
            return super().confirm(signatures, others)

    def generator(self, split, context):
        yield Batch({"text": [words(9)] * 500})

    problem = problem_of([], parts=lambda *_: range(8), generator=generator, example_filters=[Counting("text")])
    assert problem.generate_data(workers=1, memory="1MB").splits == {"train": 1}
    assert sum(compared) == 3999


def test_a_filter_sees_only_what_the_one_before_kept():
    examples = [{"text": "a", "url": "u"}, {"text": "b", "url": "u"}, {"text": "b", "url": "v"}]
    problem = problem_of(examples, example_filters=[Dedupe("url"), Dedupe("text")])
    assert column(problem.generate_data(shuffle=False, workers=1), feature="url") == ["u", "v"]


def test_real_reviews_agree_with_exact_similarities(shared):
    with tarfile.open(shared / "data/imdb/aclImdb_v1.tar.gz", "r|gz") as archive:
        members = (member for member in archive if re.match(r"aclImdb/test/neg/.", member.name))
        texts = [archive.extractfile(next(members)).read().decode() for _ in range(12_500)]
    holders = defaultdict(list)
    sizes = []
    for number, own in enumerate(map(shingles, texts)):
        sizes.append(len(own))
        for shingle in own:
            holders[hash(shingle)].append(number)
    shared_counts = Counter(pair for numbers in holders.values() for pair in combinations(numbers, 2))
    exact = {(a, b): count / (sizes[a] + sizes[b] - count) for (a, b), count in shared_counts.items() if count > 1}

    found = {row["example"]: row["match"]["example"] for row in dropped(build_texts(texts, near_dedupe="text"))}
    clear = {later for (_, later), similarity in exact.items() if similarity >= 0.9}
    assert len(clear) > 100 and sum(texts[later] != texts[earlier] for later, earlier in found.items()) > 5
    assert clear <= found.keys()
    assert min(exact[earlier, later] for later, earlier in found.items()) > 0.65
