import json
import logging
import re

import numpy as np
import pyarrow.parquet as pq
import pytest

from shardwright import registry
from shardwright.registry import Chat, DataError, HuggingFace, UsageError
from shardwright.registry.cli import main
from shardwright.registry.features import StoredColumn
from shardwright.registry.records.columns import unpack
from support.builds import problem_of
from support.chat_models import STYLES, answers, conversations, write_model

pytestmark = pytest.mark.full

END_OF_TURN = {"llama": "<|eot_id|>", "gemma": "<end_of_turn>", "mistral": "</s>"}
HELLO = [{"role": "user", "content": "the cat"}, {"role": "assistant", "content": "sat"}]
TWICE = [*HELLO, {"role": "user", "content": "on"}, {"role": "assistant", "content": "the mat"}]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.fixture
def build(tmp_path):
    def build(chats, style="llama", template=None, chat=None, vocab=None, **settings):
        feature = Chat(HuggingFace(write_model(tmp_path / style, style, template), **vocab or {}), **chat or {})
        problem = problem_of([{"chat": one} for one in chats], features={"chat": feature})
        return problem.generate_data(workers=1, shuffle=False, **settings)

    return build


@pytest.fixture
def run(capsys, monkeypatch):
    log = logging.getLogger("shardwright")
    for attribute in ("handlers", "propagate", "level"):  # The command sets them.
        monkeypatch.setattr(log, attribute, getattr(log, attribute))

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(list(arguments))
        assert stopped.value.code == 0
        return capsys.readouterr().out

    return run


def trained(data):
    """For each example, the text of each run of masked ids."""
    found = []
    for example in data.examples():
        ids, mask = example["chat"]["ids"], example["chat"]["loss_mask"]
        runs = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
        found.append([data.vocab("chat").decode(ids[start:end]) for start, end in runs])
    return found


@pytest.mark.parametrize("style", STYLES)
def test_the_masked_ids_decode_as_just_the_assistants_words(build, style):
    chats, end = list(conversations(style, 60)), END_OF_TURN.get(style, "<|im_end|>")
    for chat, got in zip(chats, trained(build(chats, style)), strict=True):
        wanted = [words + end for words in answers(style, chat["messages"])]
        if style == "tagged":  # The header's last space may share a token with the first word, which then counts.
            got = [one if one == words else one.removeprefix(" ") for one, words in zip(got, wanted, strict=True)]
        assert got == wanted


def test_train_on_last_and_a_weight_of_zero_leave_turns_out(build):
    assert trained(build([TWICE], chat={"train_on": "last"})) == [["the mat<|eot_id|>"]]
    assert trained(build([[*TWICE[:3], TWICE[3] | {"weight": 0}]])) == [["sat<|eot_id|>"]]


def test_every_form_of_a_conversation_gives_the_same_record(build):
    shared = [{"from": "human", "value": "the cat"}, {"from": "gpt", "value": "sat"}]
    padded = [message | {"tool_calls": None} for message in HELLO]
    data = build([HELLO, shared, padded, json.dumps(HELLO), {"messages": HELLO, "tools": []}])
    read = list(data.examples())
    assert len({data.encode(example) for example in read} | {data.encode({"chat": HELLO})}) == 1


@pytest.mark.parametrize("style", STYLES)
def test_a_control_token_in_a_message_stays_text(build, style):
    controls = STYLES[style][2]
    typed = "no" + "".join(controls) + "yes"
    data = build([HELLO, [message | {"content": typed} for message in HELLO]], style)
    plain, spelled = ([id_ for id_ in e["chat"]["ids"] if id_ < len(controls)] for e in data.examples())
    assert spelled == plain
    assert [text.strip() for text in trained(data)[1]] == [typed + END_OF_TURN.get(style, "<|im_end|>")]


def test_a_control_token_in_a_message_is_parsed_on_request(build):
    data = build([[HELLO[0], HELLO[1] | {"content": "a<|eot_id|>b"}]], vocab={"special_tokens": "parse"})
    chat = data["train"][0]["chat"]
    assert data.vocab("chat").decode_list(chat["ids"][chat["loss_mask"]]) == ["a", "<|eot_id|>", "b", "<|eot_id|>"]


def test_a_prompt_that_depends_on_an_earlier_message_is_never_trained_on(build):
    header = "<|im_start|>assistant\n{{ 'quick:' if messages[0].content.startswith('/fast') }}"
    template = (
        "{% for m in messages %}{% if m.role == 'assistant' %}" + header + "{% endif %}{{ m.content }}<|im_end|>"
        "{% endfor %}{% if add_generation_prompt %}" + header + "{% endif %}"
    )
    chats = [HELLO, [HELLO[0] | {"content": "/fast the cat"}, HELLO[1]]]
    assert trained(build(chats, "tagged", template)) == [["sat<|im_end|>"]] * 2


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("{{ m.content }}", "{{ m.content }}{{ m.content }}", "repeats message 2"),
        ("{{ m.content }}", "{{ m.content if m.role == 'user' }}", "leaves out message 2"),
        ("{{ m.content }}", "{{ m.content | length }}{{ m.content }}", "depends on how that message ends"),
        ("assistant\n{% endif", "assistant\n<think>{% endif", "which the rendering lacks"),
        ("<|im_end|>", "<|stop|>", "not one of the tokenizer's special tokens"),
        ("<|im_end|>", "{{ '<|im_end|>' if loop.last and m.role != 'user' }}", "not by itself"),
        ("{% if add_generation_prompt %}", "{% if false %}", "no prompt for the assistant"),
    ],
)
def test_a_mask_that_cannot_be_proven_is_refused(build, old, new, reason):
    with pytest.raises(DataError, match=f"cannot be proven right.*{reason}"):
        build([TWICE], "tagged", CHATML.replace(old, new))


@pytest.mark.parametrize(
    ("chat", "reason"),
    [
        ([{"role": "bot", "content": "a"}], "message 1 has the unknown role 'bot'"),
        (HELLO[:1], "no assistant turn"),
        ([HELLO[0], {"role": "assistant"}], "message 2 has no content"),
        ([HELLO[0], {"role": "assistant", "content": ["a"]}], "not a string"),
        (["a"], "message 1 is 'a'"),
        ("a", "expected a list of messages"),
        (HELLO * 1001, "the limit is 2,000"),
        ([HELLO[0], *HELLO], "Speakers must take turns"),
        ([HELLO[0], HELLO[1] | {"tool_calls": [{"function": {"name": "look"}}]}], "leaves out a tool call"),
        ({"ids": [1, 2], "loss_mask": [1]}, "for each id"),
    ],
)
def test_a_bad_conversation_is_located(build, chat, reason):
    with pytest.raises(DataError, match=f"example 1 .*{reason}"):
        build([HELLO, chat], "gemma")


def test_tools_that_the_template_ignores_get_a_warning(build, caplog):
    with caplog.at_level(logging.WARNING):
        build([{"messages": HELLO, "tools": [{"name": "look"}]}], "gemma")
    assert "in 1 value of 'chat', the tools are left out" in caplog.text


@pytest.mark.parametrize("code", ["messages.__class__.__mro__", "messages.append(1)", "'a' * 10**9", "1 / 0"])
def test_a_template_runs_in_a_sandbox(build, code):
    with pytest.raises(DataError, match="the chat template refuses"):
        build([HELLO], "tagged", "{{ " + code + " }}" + CHATML)


def test_a_template_sees_a_fixed_date(build):
    data = build([HELLO], "tagged", "{{ strftime_now('%d %b %Y') }}" + CHATML)
    assert data.decode(data["train"][0])["chat"]["ids"].startswith("26 Jul 2024<|im_start|>")


def test_a_vocabulary_without_a_template_and_nesting_are_refused(tmp_path):
    bare = HuggingFace(write_model(tmp_path, "llama") / "tokenizer.json")
    for vocab, reason in ((bare, "no chat template"), (registry.Bytes(), "needs a Hugging Face model")):
        with pytest.raises(UsageError, match=reason):
            problem_of([{"chat": HELLO}], features={"chat": Chat(vocab)}).generate_data(workers=1, force=True)
    with pytest.raises(UsageError, match="cannot be inside"):
        registry.Sequence(Chat(bare))


@pytest.mark.parametrize("raw_ids", [False, True])
def test_every_reader_pads_the_ids_and_never_trains_on_padding(build, raw_ids):
    data = build([HELLO, TWICE], raw_ids=raw_ids)
    short, long = (example["chat"] for example in data.examples())
    assert (long["ids"].dtype, long["loss_mask"].dtype) == (np.int64, bool)
    gap, view = len(long["ids"]) - len(short["ids"]), data["train"]
    wanted = {
        "ids": [[*short["ids"], *[data.vocab("chat").eos_id] * gap], [*long["ids"]]],
        "loss_mask": [[*short["loss_mask"], *[False] * gap], [*long["loss_mask"]]],
    }
    loader = registry.Loader(view, batch_size=2, shuffle=False)
    for batch in (
        next(iter(data.batches("train", 2))),
        view.take([0, 1]),
        loader[0],
        next(iter(loader.as_tf_dataset())),
        next(iter(data.as_tf_dataset(batch_size=2, shuffle=False))),
    ):
        assert {part: np.asarray(values).tolist() for part, values in batch["chat"].items()} == wanted
    for batches in (
        registry.Loader(view, batch_tokens=len(long["ids"])),
        data.as_tf_dataset(batch_tokens=len(long["ids"])),
    ):
        assert sorted(tuple(batch["chat"]["ids"].shape) for batch in batches) == [
            (1, len(short["ids"])),
            (1, len(long["ids"])),
        ]
    assert view.to_arrow()["chat"][0].as_py() == {part: values.tolist() for part, values in short.items()}
    assert build([HELLO, TWICE], raw_ids=raw_ids, max_length=len(short["ids"])).splits == {"train": 1}


@pytest.mark.parametrize("raw_ids", [False, True])
def test_packed_chats_keep_their_masks(build, raw_ids, run):
    data = build([HELLO, TWICE], raw_ids=raw_ids, pack_examples=200, shards=1)
    assert list(data["train"][0]["chat"]) == ["ids", "loss_mask", "segment_ids", "positions"]
    assert trained(data) == [["sat<|eot_id|>", "sat<|eot_id|>", "the mat<|eot_id|>"]]
    run("verify", "toy")
    assert re.findall("⟦(.*?)⟧", run("show", "toy"))[:3] == trained(data)[0]


def test_a_chat_passes_through_derive_and_export(build, tmp_path):
    data = build([HELLO, TWICE])
    longer = data.derive(lambda example: example if example["chat"]["loss_mask"].sum() > 2 else None)
    assert trained(longer.generate_data(name="longer", workers=1)) == trained(data)[1:]
    data.export(tmp_path / "out", "parquet", workers=1)
    exported = pq.read_table(list((tmp_path / "out").rglob("*.parquet")))["chat"]
    assert exported.to_pylist() == data["train"].to_arrow()["chat"].to_pylist()


@pytest.mark.parametrize("raw", [False, True])
def test_verify_finds_a_mask_of_the_wrong_length(build, raw):
    data = build([HELLO], chat={"raw": raw})
    feature = data.loaded_features()["chat"]
    parts = {"ids": [[5, 6], [5, 6]], "loss_mask": [[1, 0], [1]]}
    columns = {}
    for path, leaf in feature.nested_leaves("chat").items():
        columns[path] = StoredColumn(path, *unpack(leaf.feature.encode(path, parts[leaf.fields[0]])[path]))
    found = feature.find_violations("chat", columns, {feature.vocab: 300})
    assert list(found) == [(1, "'chat/loss_mask' does not have one value for each id")]


def test_show_marks_what_is_trained_on_even_after_a_long_question(build, run):
    build([[HELLO[0] | {"content": "cat " * 500}, *TWICE[1:]]])
    shown = run("show", "toy")
    assert shown.count("cat") < 100
    assert re.findall("⟦(.*?)⟧", shown) == ["sat<|eot_id|>", "the mat<|eot_id|>", "like this"]
    assert json.loads(run("show", "toy", "--json"))["chat"]["ids"].count("cat") == 500
