"""What version 0.2 stored keeps opening. The files in format_2/ are never written again."""

from pathlib import Path

import numpy as np
import pytest

from shardwright import registry
from support.inspecting import run

FOLDER = Path(__file__).with_name("format_2")
TEXTS = ["The cat sat on the mat.", "Ein Café für die Katze", "猫 sat"]
IDS = {"episodes": "140fa7744dae354c", "long": "7339aa450bd16c69", "chats": "462a4a5023db089e"}


def episode(n):
    steps = {"camera": [[[[step] * 3]] for step in range(n)], "action": [[step, 0.5] for step in range(n)]}
    return {
        "text": TEXTS[n],
        "mask": [[0, n]],
        "depth": [[[1000 * n], [1]]],
        "episode": {"id": f"e{n}", "steps": steps},
    }


def plain(value):
    return {key: plain(part) for key, part in value.items()} if isinstance(value, dict) else np.asarray(value).tolist()


def values(data, examples):
    return [plain(example) | {"text": data.decode(example)["text"]} for example in examples]


@pytest.mark.parametrize(
    ("name", "count"), [("episodes", 3), ("episodes@run42", 3), ("episodes@140fa774", 3), ("long:1.0.0", 2)]
)
def test_every_value_reads_back(name, count):
    data, wanted = registry.load(name, FOLDER), [episode(n) for n in range(count)]
    assert data.id == IDS[data.name]
    assert values(data, data.examples()) == wanted
    assert values(data, [data["train"][n] for n in range(count)]) == wanted


@pytest.mark.parametrize("name", ["episodes", "long", pytest.param("chats", marks=pytest.mark.full)])
def test_the_commands_open_it(name, tmp_path):
    run("verify", name, "--data-dir", FOLDER)
    run("copy", name, tmp_path, "--data-dir", FOLDER)
    assert run("diff", FOLDER, tmp_path, name, "--json").json["same"]
    assert registry.load(name, tmp_path).id == IDS[name]


def test_it_remembers_its_parent_and_what_was_filtered():
    assert [parent["id"] for parent in run("info", "long", "--data-dir", FOLDER, "--json").json["ancestors"]] == [
        IDS["episodes"]
    ]
    assert registry.load("episodes", FOLDER).manifest.splits["train"].skipped == {"duplicate text": 1}


@pytest.mark.full
def test_packed_chats_read_back_with_no_model_at_hand():
    data = registry.load("chats", FOLDER)
    for text, example in zip(TEXTS, data["train"], strict=True):
        row = example["messages"]
        half = len(row["ids"]) // 2
        assert data.vocab("messages").decode(row["ids"][row["loss_mask"] == 1]) == f"{text}<|eot_id|>" * 2
        assert row["segment_ids"].tolist() == [1] * half + [2] * half
        assert row["positions"].tolist() == [*range(half)] * 2
