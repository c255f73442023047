"""Tokenize and shuffle JSON Lines with Hugging Face datasets: FILE TOKENIZER FOLDER."""

import functools
import os
import sys
from typing import Any

os.environ |= {"HF_DATASETS_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "TOKENIZERS_PARALLELISM": "false"}


@functools.cache
def load_tokenizer(path: str) -> Any:
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(path)
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def encode(batch: dict[str, list[str]], path: str) -> dict[str, list[list[int]]]:
    tokenizer = load_tokenizer(path)
    eos = tokenizer.token_to_id("<|endoftext|>")
    return {"ids": [[*tokenizer.encode(text, add_special_tokens=False).ids, eos] for text in batch["text"]]}


if __name__ == "__main__":
    import datasets

    file, path, folder = sys.argv[1:]
    cores = len(os.sched_getaffinity(0))
    data = datasets.Dataset.from_json(file, cache_dir=folder)
    data = data.map(encode, batched=True, remove_columns=["text"], fn_kwargs={"path": path}, num_proc=cores)
    data.shuffle(seed=0).flatten_indices(num_proc=cores)
