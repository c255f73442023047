"""273 MB of JSON Lines to shuffled GPT-2 ids, plain and packed, beside Hugging Face datasets."""

import json
import tarfile
from pathlib import Path

from benchmarks.harness import Bench, Command, Unavailable

COPIES = 4


def run(bench: Bench) -> None:
    text, tokenizer = write_reviews(bench, COPIES), find_tokenizer()
    theirs = bench.time(bench.script("tokenize_with_datasets.py", text, tokenizer, bench.out), once=True)
    job = f"{text.stat().st_size / 1e6:,.0f} MB of JSON Lines to shuffled GPT-2 ids"
    bench.report(job, bench.time(tokenize(bench, text, tokenizer)), "datasets", theirs)
    packed = bench.time([*tokenize(bench, text, tokenizer), "--pack", "1024"])
    bench.report("the same with `--pack 1024`", packed, "datasets, not packing", theirs)


def tokenize(bench: Bench, text: Path, tokenizer: Path) -> Command:
    return bench.shardwright("convert", text, "--name", "reviews", "--tokenize", "text", "--vocab", tokenizer)


def write_reviews(bench: Bench, copies: int) -> Path:
    """Write IMDB's 50,000 labelled reviews as JSON Lines, so many times over."""
    lines = []
    with tarfile.open(bench.data("imdb") / "aclImdb_v1.tar.gz", "r|gz") as archive:
        for member in archive:
            if Path(member.name).parent.name in ("pos", "neg") and (review := archive.extractfile(member)):
                lines.append(json.dumps({"text": review.read().decode()}) + "\n")
    path = bench.scratch / f"reviews{copies}.jsonl"
    with open(path, "w", encoding="utf-8") as file:
        for _ in range(copies):
            file.writelines(lines)
    return path


def find_tokenizer() -> Path:
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache("openai-community/gpt2", "tokenizer.json")
    if not isinstance(path, str):
        raise Unavailable("it needs GPT-2's tokenizer: run `hf download openai-community/gpt2 tokenizer.json`")
    return Path(path)
