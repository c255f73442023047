"""Chats beside real transformers, which runs in another process since it needs an older tokenizers."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from shardwright.registry import HuggingFace
from shardwright.registry.vocab import load_encoder
from support import chat_peer
from support.chat_models import STYLES, conversations, write_model

MODELS = [*STYLES, "smollm2"]
PLAIN = 80  # The chats after these have control tokens in their messages, which transformers parses.


@pytest.fixture(scope="module")
def cases(smollm2, tmp_path_factory):
    cases = {}
    for name in MODELS:
        folder = smollm2 if name == "smollm2" else write_model(tmp_path_factory.mktemp(name), name)
        controls = STYLES.get(name, STYLES["tagged"])[2]
        chats = list(conversations(name, PLAIN + 10))
        for number, chat in enumerate(chats[PLAIN:]):
            chat["messages"][-1 - number % 2]["content"] += f" 2024{controls[number % len(controls)]} the cat"
        chats[0]["messages"][-1]["content"] += "In  2024, 1234 cats.\n\n\t"
        cases[name] = [str(folder), chats]
    return cases


@pytest.fixture(scope="module")
def results(cases, with_transformers):
    """By model: what transformers makes, what we make on tokenizers 0.23, and what we make here."""
    environment = os.environ | with_transformers
    command = [sys.executable, "-c", f"import runpy; runpy.run_path({chat_peer.__file__!r}, run_name='__main__')"]
    there = json.loads(subprocess.check_output(command, input=json.dumps(cases).encode(), env=environment))
    return {name: [*there[name], chat_peer.encode_with_shardwright(*cases[name])] for name in cases}


@pytest.mark.parametrize("name", MODELS)
def test_the_ids_equal_those_of_transformers(results, name):
    theirs, _, ours = results[name]
    assert ours["ids"][:PLAIN] == theirs["ids"][:PLAIN]
    assert all(a != b for a, b in zip(ours["ids"][PLAIN:], theirs["ids"][PLAIN:], strict=True))


def test_the_mask_equals_that_of_transformers_where_a_template_has_generation_tags(results):
    theirs, _, ours = results["tagged"]
    assert ours["masks"][:PLAIN] == theirs["masks"][:PLAIN]


@pytest.mark.parametrize("name", MODELS)
def test_both_versions_of_tokenizers_give_the_same_ids_and_masks(results, name):
    _, older, newer = results[name]
    assert newer == older


def test_a_stock_template_gets_a_mask_of_just_the_assistants_words(cases, results):
    (model, chats), (theirs, _, ours) = cases["smollm2"], results["smollm2"]
    assert not any(map(any, theirs["masks"]))
    encoder = load_encoder(HuggingFace(model))
    for chat, ids, mask in zip(chats, ours["ids"], ours["masks"], strict=True):
        answers = [turn["content"] + "<|im_end|>" for turn in chat["messages"] if turn["role"] == "assistant"]
        runs = np.flatnonzero(np.diff(mask, prepend=0, append=0)).reshape(-1, 2)
        for (start, end), answer in zip(runs, answers, strict=True):
            # The header's line break may share a token with the white space that begins an answer.
            assert encoder.decode(ids[start:end]) in (answer, "\n" + answer if answer[0].isspace() else answer)


def test_only_a_large_job_on_the_older_tokenizers_hears_of_the_newer(tmp_path, with_transformers):
    script = (
        "import logging, sys; from shardwright.registry.vocab import HuggingFace, load_encoder\n"
        "logging.basicConfig(stream=sys.stdout, level='INFO'); vocab = HuggingFace(sys.argv[1])\n"
        "for size in (10**6, 10**9): vocab.announce(load_encoder(vocab), size)"
    )
    command = [sys.executable, "-c", script, write_model(tmp_path, "llama")]
    said = [subprocess.check_output(command, env=os.environ | added) for added in (with_transformers, {})]
    assert [output.count(b"--upgrade tokenizers") for output in said] == [1, 0]
