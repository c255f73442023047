import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwright.plugins.convert import JsonLines
from shardwright.registry import Chat, HuggingFace
from support.chat_models import LLAMA, conversations, write_model
from support.servers import serve

pytestmark = pytest.mark.full

HELLO = [{"role": "user", "content": "the cat"}, {"role": "assistant", "content": "sat"}]
CHAT = ("--chat", "messages", "--vocab", "model")
TEXT = ("--tokenize", "text", "--vocab", "model")


@pytest.fixture(autouse=True)
def model(convert):
    return write_model(Path("model"), "llama")


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def pieces(convert, name="text"):
    return [convert.data.vocab(name).decode_list(example[name]) for example in convert.data.examples()]


def test_every_format_gives_the_same_chats_with_their_tools(convert, small_blocks):
    chats = list(conversations("llama", 12))
    wanted = convert({"a.jsonl": lines(*chats)}, *CHAT)
    assert [("Tools: " in row["messages"]["ids"], *row) for row in wanted] == [
        ("tools" in c, "messages") for c in chats
    ]
    assert 0 < sum("tools" in chat for chat in chats) < len(chats)
    as_text = [{key: json.dumps(value) for key, value in chat.items()} for chat in chats]
    writer = csv.DictWriter(table := io.StringIO(), ["messages", "tools"])
    writer.writeheader()
    writer.writerows(as_text)
    pq.write_table(pa.Table.from_pylist([{"tools": None} | chat for chat in chats]), parquet := io.BytesIO())
    for files, *flags in (
        ({"b.jsonl": lines(*as_text)},),
        ({"c.csv": table.getvalue()},),
        ({"d.json": json.dumps(chats, indent=1)}, "--nested"),
        ({"e.jsonl": lines(*(chat | {"id": 1} for chat in chats))}, "--columns", "messages"),
        ({"f.parquet": parquet.getvalue()},),
    ):
        assert convert(files, *CHAT, *flags) == wanted, list(files)
    assert JsonLines(paths="a.jsonl", chat=["messages"], vocab="model").generate_data(workers=1).splits == {"train": 12}


def test_two_columns_of_chats_and_the_last_turn(convert):
    row = {"chosen": HELLO * 2, "rejected": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "no"}]}
    convert({"a.jsonl": lines(row)}, "--chat", "chosen,rejected", "--vocab", "model", "--train-on", "last")
    example, vocab = convert.data["train"][0], convert.data.vocab("chosen")
    trained = [vocab.decode(chat["ids"][chat["loss_mask"]]) for chat in example.values()]
    assert trained == ["sat<|eot_id|>", "no<|eot_id|>"]


def test_bad_chats_are_bad_rows(convert, small_blocks):
    write_model(Path("gemma"), "gemma")
    bad = {
        "the unknown role 'bot'": [{"role": "bot", "content": "a"}],
        "no assistant turn": HELLO[:1],
        "Speakers must take turns": [HELLO[0], *HELLO],
        "expected a list of messages": "hello",
        "has no value": None,
    }
    flags = ("--chat", "messages", "--vocab", "gemma")
    for reason, chat in bad.items():
        error = convert.fails({"a.jsonl": lines({"messages": HELLO}, {"messages": chat})}, *flags)
        assert "a.jsonl, line 2: 'messages'" in error and reason in error
    rows = [{"messages": chat} for wrong in bad.values() for chat in (HELLO, wrong)]
    assert len(convert({"a.jsonl": lines(*rows)}, *flags, "--on-error", "skip")) == len(bad)
    assert [reject["line"] for reject in convert.rejects] == [2, 4, 6, 8, 10]


def test_the_build_keeps_the_model_and_sees_it_change(convert, model):
    files = {"a.jsonl": lines({"messages": HELLO})}
    convert(files, *CHAT)
    (model / "README.md").write_text("Not a file of the tokenizer.")
    convert(files, *CHAT)
    assert "is current" in convert.out
    write_model(model, "llama", "Hi." + LLAMA)
    (row,) = convert(files, *CHAT)
    assert row["messages"]["ids"].startswith("Hi.")
    shutil.rmtree(model)
    assert convert.rows() == [row]
    kept = shutil.copy(Path(convert.data.data_dir, "vocab.mine.tokenizer.zip"), "kept.zip")
    assert convert(files, "--chat", "messages", "--vocab", kept) == [row]


def test_a_model_on_the_hub_comes_from_the_cache_when_offline(convert, smollm2):
    files, name = {"a.jsonl": lines({"messages": HELLO})}, "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
    wanted = convert(files, "--chat", "messages", "--vocab", smollm2)
    for model in (name, f"{name}@{smollm2.name}"):
        assert convert(files, "--chat", "messages", "--vocab", model, "--offline") == wanted
    assert "without --offline" in convert.fails(files, "--chat", "messages", "--vocab", f"{name}@absent", "--offline")


def test_a_new_process_asks_the_hub_and_warns_when_it_is_down(convert, model, tmp_path):
    commit = "a" * 40
    shutil.copytree(model, tmp_path / "hub/models--our--model/snapshots" / commit)
    tree = [{"type": "file", "path": file.name, "size": file.stat().st_size, "oid": commit} for file in model.iterdir()]
    wanted = convert({"a.jsonl": lines({"messages": HELLO})}, *CHAT)
    command = [sys.executable, "-m", "shardwright.registry.cli", "convert", "a.jsonl", "--name", "mine"]
    with serve() as hub:
        env = os.environ | {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
        env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "0"}
        hub.on(f"/api/models/our/model/tree/{commit}", json.dumps(tree).encode())
        for reply, is_down in (
            (json.dumps({"id": "our/model", "sha": commit}).encode(), False),
            (lambda request: request.send(status=503), True),
        ):
            hub.on("/api/models/our/model", reply)
            flags = ["--chat", "messages", "--vocab", "hf:our/model", "--no-shuffle", "--workers", "1"]
            result = subprocess.run([*command, *flags], env=env, capture_output=True, text=True, check=False)
            assert result.returncode == 0, result.stderr
            assert ("Could not reach the Hub" in result.stderr) == is_down
            assert convert.rows() == wanted


def test_a_name_on_the_hub_without_its_prefix(convert):
    assert "--vocab hf:our/model" in convert.fails({"a.txt": "cat\n"}, "--tokenize", "text", "--vocab", "our/model")


def test_a_template_for_tools_in_a_file_of_its_own(convert, model):
    (model / "chat_template.jinja").write_text(LLAMA)
    (model / "additional_chat_templates").mkdir()
    (model / "additional_chat_templates/tool_use.jinja").write_text(LLAMA.replace("Tools: ", "Call these: "))
    rows = convert({"a.jsonl": lines({"messages": HELLO, "tools": [{"name": "f"}]}, {"messages": HELLO})}, *CHAT)
    assert ["Call these: " in row["messages"]["ids"] for row in rows] == [True, False]


def test_chats_that_were_stored_as_json_can_be_tokenized_later(convert):
    files = {"a.jsonl": lines({"messages": HELLO}, {"messages": HELLO * 2})}
    wanted = convert(files, *CHAT)
    convert(files, "--type", "messages=json")
    convert.run("dataset:mine", *CHAT, code=2)
    assert "--type messages=json, and use data.derive(features=" in convert.err
    later = convert.data.derive(features={"messages": Chat(HuggingFace("model"))}).generate_data(workers=1)
    assert [later.decode(row)["messages"]["ids"] for row in later.examples()] == [r["messages"]["ids"] for r in wanted]


def test_a_models_folder_gives_the_eos_and_a_bare_file_warns_of_it(convert, smollm2):
    files = {"a.jsonl": lines({"text": "cat"})}
    convert(files, "--tokenize", "text", "--vocab", smollm2)
    assert pieces(convert) == [["cat", "<|im_end|>"]] and "is '<|im_end|>' (id 2)" in convert.err
    convert(files, "--tokenize", "text", "--vocab", smollm2 / "tokenizer.json")
    assert pieces(convert) == [["cat", "<|endoftext|>"]] and "names the EOS '<|im_end|>'" in convert.err


def test_eos_and_bos(convert):
    files = {"a.jsonl": lines({"text": "cat"})}
    assert "--eos" in convert.fails(files, "--tokenize", "text", "--vocab", "model/tokenizer.json")
    for flags, wanted in (
        ((), ["cat", "<|eot_id|>"]),
        (("--bos",), ["<|begin_of_text|>", "cat", "<|eot_id|>"]),
        (("--bos", "<|eot_id|>", "--eos", "<|end_header_id|>"), ["<|eot_id|>", "cat", "<|end_header_id|>"]),
    ):
        assert convert(files, *TEXT, *flags) == [{"text": "cat"}]
        assert pieces(convert) == [wanted]


@pytest.mark.parametrize(("choice", "count"), [(None, 3), ("parse", 3), ("text", 1)])
def test_a_control_token_in_a_text_is_counted_or_kept_as_text(convert, choice, count):
    rows = [{"text": "a<|eot_id|>b<|eot_id|>c"}, {"text": "cat"}]
    assert convert({"a.jsonl": lines(*rows)}, *TEXT, *(("--special-tokens", choice) if choice else ())) == rows
    assert pieces(convert)[0].count("<|eot_id|>") == count
    assert ("in 1 value of 'text', the text spells a control token" in convert.err) == (choice is None)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--tokenize", "messages"), "holds conversations. Pass --chat messages --vocab MODEL"),
        (("--chat", "messages"), "--chat needs a tokenizer and a chat template"),
        (("--chat", "messages", "--vocab", "model/tokenizer.json", "--on-error", "skip"), "has no chat template"),
        (("--chat", "mesages", "--vocab", "model"), "'mesages' is missing"),
        (("--chat", "messages", "--vocab", "."), "has no tokenizer.json"),
        ((*CHAT, "--tokenize", "messages"), "both --chat and --tokenize"),
        ((*CHAT, "--bos"), "template places the BOS"),
        ((*TEXT, "--train-on", "last"), "--train-on needs a conversation"),
        ((*TEXT, "--eos", "<no>"), "has no token '<no>'"),
        (("--tokenize", "text", "--eos", "</s>"), "--eos </s> needs"),
        (("--tokenize", "text", "--special-tokens", "text"), "--special-tokens text needs"),
        (("--bos",), "--bos"),
    ],
)
def test_a_flag_that_cannot_work_says_why(convert, flags, message):
    assert message in convert.fails({"a.jsonl": lines({"messages": HELLO, "text": "cat"})}, *flags)


def test_a_system_prompt_beside_the_messages_gets_a_warning(convert):
    convert({"a.jsonl": lines({"messages": HELLO, "system": "Be brief."})}, *CHAT)
    assert "'system' is not part of the conversations" in convert.err


def test_a_dataset_is_tokenized_with_a_model(convert, model):
    convert.write({"a.jsonl": lines({"text": "cat"})})
    convert.run("a.jsonl", "--name", "plain")
    convert.run("dataset:plain", *TEXT, "--bos")
    assert pieces(convert) == [["<|begin_of_text|>", "cat", "<|eot_id|>"]]
    (model / "tokenizer_config.json").write_text('{"eos_token": "<|end_header_id|>"}')
    convert.run("dataset:plain", *TEXT, "--bos")
    assert pieces(convert) == [["<|begin_of_text|>", "cat", "<|end_header_id|>"]]


def test_an_incremental_build_checks_its_files_again_with_a_new_template(convert, model):
    flags = ("chats", *CHAT, "--incremental", "--on-error", "skip")
    convert.write({"chats/a.jsonl": lines({"messages": HELLO}, {"messages": HELLO * 2}, {"messages": []})})
    convert.run(*flags)
    convert.write({"chats/b.jsonl": lines({"messages": HELLO})})
    convert.run(*flags)
    assert len(convert.rows()) == 3
    write_model(model, "llama", "Hi.{{ raise_exception('Too long.') if messages | length > 2 }}" + LLAMA)
    convert.run(*flags)
    assert [row["messages"]["ids"][:3] for row in convert.rows()] == ["Hi."] * 2
    assert len(convert.rejects) == 2
