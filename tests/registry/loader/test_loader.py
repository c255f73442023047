"""The loader on one split: ranks, epochs, steps, state, values and storage."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright import registry
from shardwright.registry import DataError, Loader, UsageError
from support.builds import problem_of
from support.loading import build_numbers, make_ranks, valid_numbers


def add_noise(example, rng):
    return example | {"noise": rng.random()}


@settings(max_examples=15)
@given(st.integers(1, 4), st.integers(1, 30), st.integers(1, 3), st.integers(0, 99), st.sampled_from([None, 1, 2]))
def test_ranks_share_the_same_global_batches(sources, world_size, rows, epochs, seed, window):
    options = {"batch_size": world_size * rows, "epochs": epochs, "seed": seed, "shuffle_window": window}
    whole = list(Loader(sources["b"], **options))
    ranks = make_ranks(sources["b"], world_size, **options)
    steps = list(zip(*ranks, strict=True))
    assert [valid_numbers(*step) for step in steps] == [valid_numbers(batch) for batch in whole]
    assert {len(batch["n"]) for step in steps for batch in step} == {rows}
    assert {len(rank) for rank in ranks} == {len(steps)}
    assert (np.sort(np.reshape(valid_numbers(*whole), (epochs, 37))) == np.arange(1000, 1037)).all()


def test_without_shuffling_the_order_is_the_splits(sources):
    view = sources["a"][10:30]
    assert valid_numbers(*Loader(view, 8, shuffle=False, epochs=2)) == [example["n"] for example in view] * 2


def test_the_seed_sets_the_order(sources):
    first, again, other = (valid_numbers(*Loader(sources["a"], 50, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_the_remainder_can_be_dropped(sources):
    loader = Loader(sources["b"], 10, remainder="drop")
    batches = list(loader)
    assert len(loader) == len(batches) == 3 and "valid" not in batches[0]
    assert valid_numbers(*batches) == valid_numbers(*Loader(sources["b"], 10))[:30]


def test_any_step_can_be_read_directly(sources):
    loader = Loader(sources["b"], 6, epochs=2, rank=1, world_size=2, map=add_noise)
    batches = list(loader)
    np.testing.assert_equal([loader[step] for step in range(len(loader))], batches)
    np.testing.assert_equal(loader[-1], batches[-1])
    assert sources["b"].take(loader.indices(4))["n"].tolist() == batches[4]["n"].tolist()
    with pytest.raises(IndexError, match="no step 13 in a run of 13"):
        loader[13]


def test_an_endless_run_reaches_a_late_step_at_once(sources):
    loader = Loader(sources["b"], 37, epochs=None)
    assert sorted(loader[10**14]["n"]) == list(range(1000, 1037))
    with pytest.raises(UsageError, match="no length"):
        len(loader)


@settings(max_examples=15)
@given(st.integers(0, 11), st.integers(1, 3), st.integers(1, 9))
def test_a_state_resumes_under_another_world_and_batch_size(sources, stop, world_size, rows):
    options = {"epochs": 2, "seed": 5, "map": add_noise}
    whole = list(Loader(sources["b"], 74, **options))
    first = Loader(sources["b"], 7, **options)
    batches = list(islice(first, stop))
    ranks = make_ranks(sources["b"], world_size, first.state_dict(), batch_size=world_size * rows, **options)
    assert ranks[0].step == stop
    rest = list(zip(*ranks, strict=True))
    batches += [batch for step in rest for batch in step]
    assert valid_numbers(*batches) == valid_numbers(*whole)
    assert [noise for batch in batches for noise in batch["noise"][batch["valid"]]] == list(whole[0]["noise"])
    assert len(set(whole[0]["noise"])) == 74
    assert len(ranks[0]) == ranks[0].step == stop + len(rest)
    assert ranks[0].epochs_used == {"b": 2}
    np.testing.assert_equal([ranks[0][step] for step in range(stop, len(ranks[0]))], [step[0] for step in rest])


def test_steps_before_a_loaded_state_are_known_only_under_the_same_settings(sources):
    first = Loader(sources["a"], 4)
    batches = list(islice(first, 5))
    (same,), (other,) = (make_ranks(sources["a"], 1, first.state_dict(), batch_size=size) for size in (4, 6))
    np.testing.assert_equal(same[2], batches[2])
    with pytest.raises(IndexError, match="other settings before step 5"):
        other[2]


def test_a_finished_loader_starts_again_but_a_finished_state_does_not(sources, caplog):
    loader = Loader(sources["c"], 3)
    assert valid_numbers(*loader) == valid_numbers(*loader) != []
    assert "same order" in caplog.text
    loader.load_state_dict(loader.state_dict())
    assert list(loader) == []


def test_the_state_of_a_recent_step_is_available(sources):
    loader = Loader(sources["a"], 3)
    states = [loader.state_dict() for _ in islice(loader, 6)]
    assert loader.state_dict(step=4) == states[3]
    with pytest.raises(UsageError, match="steps 0 to 6, not 7"):
        loader.state_dict(step=7)


def test_a_loop_does_not_outlive_its_state(sources):
    loader = Loader(sources["a"], 3)
    start = loader.state_dict()
    with pytest.raises(UsageError, match="Start a new loop"):
        for _ in loader:
            loader.load_state_dict(start)
    assert loader.state_dict() == start


def test_a_state_from_other_data_is_refused_unless_restarted(sources, tmp_path):
    first = Loader(sources["b"], 4)
    next(iter(first))
    rebuilt = build_numbers(tmp_path, "b", 37, first=5)["train"]
    for view in (rebuilt, sources["b"][1:], sources["a"]):
        loader = Loader(view, 4)
        with pytest.raises(UsageError, match=r"another build.*restart=\['[ab]'\]"):
            loader.load_state_dict(first.state_dict())
        loader.load_state_dict(first.state_dict(), restart=[view.dataset.name])
        assert loader.step == 1
        assert valid_numbers(*loader) == valid_numbers(*Loader(view, 4))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 3}, "Pass seed=3"),
        ({"shuffle_window": 2}, "Pass shuffle_window=2"),
        ({"format": 2}, "newer Shardwright"),
        ({"step": -1}, "step must be a whole number"),
        ({"sources": {"c": {}}}, "'id' is missing"),
        ({"sources": 3}, "Cannot load this state"),
    ],
)
def test_a_wrong_state_is_refused_and_changes_nothing(sources, change, message):
    loader = Loader(sources["c"], 2)
    next(iter(loader))
    state = loader.state_dict()
    with pytest.raises(UsageError, match=message):
        loader.load_state_dict(state | change)
    assert loader.state_dict() == state == json.loads(json.dumps(state))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 10, "rank": 0, "world_size": 4}, "4 ranks cannot share.*such as 12"),
        ({"rank": 1}, "both rank and world_size"),
        ({"rank": 2, "world_size": 2}, "from 0 to 1"),
        ({"batch_size": None}, "either batch_size or batch_tokens"),
        ({"batch_tokens": 9}, "either batch_size or batch_tokens"),
        ({"length_of": "ids"}, "only to batch_tokens"),
        ({"shuffle": 1000}, "True or False"),
        ({"shuffle": False, "shuffle_window": 2}, "needs shuffle=True"),
        ({"epochs": 0}, "epochs must be"),
        ({"remainder": "keep"}, '"pad" or "drop"'),
        ({"cache_size": "1GB"}, "cache=FOLDER"),
        ({"fields": ["id"]}, "Did you mean ids"),
        ({"map": 3}, "map must be a function"),
    ],
)
def test_bad_arguments_are_explained(sources, options, message):
    with pytest.raises(UsageError, match=message):
        Loader(sources["c"], **{"batch_size": 2} | options)


def test_only_a_split_with_examples_can_be_loaded(sources):
    with pytest.raises(UsageError, match=r'data\["train"\]'):
        Loader(sources["c"].dataset, 2)
    with pytest.raises(UsageError, match="no examples"):
        Loader(sources["c"][:0], 2)


def test_fields_padding_and_lengths(sources):
    loader = Loader(sources["a"], 16, fields=["ids"], padding={"ids": -100}, lengths=True)
    batch = loader[0]
    assert batch.keys() == {"ids", "ids/length", "valid"}
    for row, length, index in zip(batch["ids"], batch["ids/length"], loader.indices(0), strict=True):
        assert row[:length].tolist() == sources["a"][index]["ids"].tolist()
        assert (row[length:] == -100).all()
    assert (batch["ids"] == -100).any()


def test_the_vocabulary_is_read_only_for_padding():
    texts = [{"text": text} for text in ("ab", "ba", "abab")]
    built = problem_of(texts, features={"text": registry.Text(registry.Characters())}).generate_data(shuffle=False)
    assert Loader(built["train"], 3, shuffle=False)[0]["text"][0, -1] == built.vocab("text").pad_id
    (file,) = built.manifest.vocabularies
    Path(built.locate(file)).unlink()
    view = registry.load("toy")["train"]
    assert Loader(view[:2], 2)[0]["text"].shape == (2, 3)
    with pytest.raises(DataError, match=r"vocabulary .* is missing"):
        Loader(view, 3)[0]


def test_images_are_resized_before_the_map():
    images = [{"image": np.full((5 + n, 9, 3), n, np.uint8)} for n in range(4)]
    data = problem_of(images, features={"image": registry.Image()}).generate_data()
    loader = Loader(data["train"], 4, image_size=(6, 8), map=lambda example, top=2: {"image": example["image"][:top]})
    assert loader[0]["image"].shape == (4, 2, 8, 3)
    assert sorted(loader[0]["image"][:, 0, 0, 0]) == [0, 1, 2, 3]


def test_a_value_named_valid_is_not_overwritten(sources):
    with pytest.raises(UsageError, match="Rename it with map="):
        Loader(sources["c"], 2, map=lambda example: {"valid": example["n"]})[0]


def test_compressed_shards_need_a_cache(sources, tmp_path):
    view = build_numbers(tmp_path / "data", "b", 37, 1000, compression="gzip")["train"]
    with pytest.raises(UsageError, match="cache="):
        Loader(view, 4)
    assert valid_numbers(*Loader(view, 4, cache=tmp_path / "cache")) == valid_numbers(*Loader(sources["b"], 4))


def test_a_bucket_gives_the_same_batches_with_or_without_a_cache(in_memory, tmp_path):
    local, remote = (build_numbers(folder, "d", 400, shards=8)["train"] for folder in (tmp_path / "data", in_memory))
    expected = valid_numbers(*Loader(local, 32, shuffle_window=2))
    assert valid_numbers(*Loader(remote, 32, shuffle_window=2)) == expected
    limit = sum(Path(file).stat().st_size for file in local.dataset.files("train")) // 2
    assert valid_numbers(*Loader(remote, 32, shuffle_window=2, cache=tmp_path / "cache", cache_size=limit)) == expected
    assert 0 < sum(file.stat().st_size for file in (tmp_path / "cache").rglob("*") if file.is_file()) <= limit


def test_a_damaged_record_names_its_file_and_offset(tmp_path):
    data = build_numbers(tmp_path, "d", 9, shards=1)
    shard = Path(data.files("train")[0])
    content = bytearray(shard.read_bytes())
    content[14] ^= 1
    shard.write_bytes(content)
    loader = Loader(data["train"], 9)
    with pytest.raises(DataError, match=f"{shard.name}, offset 0"):
        list(loader)
    assert loader.step == 0
