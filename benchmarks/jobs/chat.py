"""50,000 chats to shuffled ids and loss masks, on both versions of tokenizers, beside transformers."""

import json
import os
from itertools import islice
from pathlib import Path

from benchmarks.harness import Bench, Unavailable
from benchmarks.jobs.text import write_reviews

CHATS = 50_000
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def run(bench: Bench) -> None:
    if not (folder := os.environ.get("SHARDWRIGHT_TEST_TRANSFORMERS")):
        raise Unavailable("it needs transformers: set SHARDWRIGHT_TEST_TRANSFORMERS to the folder that has it")
    older = ["env", f"PYTHONPATH={folder}"]  # transformers comes with tokenizers 0.23.
    model, chats = find_model(), write_chats(bench)
    theirs = bench.time([*older, *bench.script("chat_with_transformers.py", chats, model, bench.out)], once=True)
    ours = bench.shardwright("convert", chats, "--name", "chats", "--chat", "messages", "--vocab", model)
    job = f"{CHATS:,} chats ({chats.stat().st_size / 1e6:,.0f} MB) to ids and masks, on tokenizers 1.0"
    bench.report(job, bench.time(ours), "transformers in datasets, no masks", theirs)
    bench.report("the same on tokenizers 0.23", bench.time([*older, *ours], once=True), "the same", theirs)


def write_chats(bench: Bench) -> Path:
    """Cut each IMDB review into 2, 4 or 6 turns."""
    path = bench.scratch / "chats.jsonl"
    with open(write_reviews(bench, 1), encoding="utf-8") as reviews, open(path, "w", encoding="utf-8") as file:
        for number, line in enumerate(islice(reviews, CHATS)):
            words, count = json.loads(line)["text"].split(" "), 2 * (number % 3 + 1)
            turns = [words[len(words) * turn // count : len(words) * (turn + 1) // count] for turn in range(count)]
            messages = [{"role": ("user", "assistant")[n % 2], "content": " ".join(one)} for n, one in enumerate(turns)]
            file.write(json.dumps({"messages": messages}) + "\n")
    return path


def find_model() -> Path:
    from huggingface_hub import try_to_load_from_cache

    paths = [try_to_load_from_cache(MODEL, name) for name in ("tokenizer.json", "tokenizer_config.json")]
    if not all(isinstance(path, str) for path in paths):
        raise Unavailable(f"it needs a chat model: run `hf download {MODEL} tokenizer.json tokenizer_config.json`")
    return Path(str(paths[0])).parent
