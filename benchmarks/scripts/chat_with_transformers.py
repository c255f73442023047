"""Render, tokenize and shuffle chats with transformers and Hugging Face datasets: FILE MODEL FOLDER."""

import os
import sys
from typing import Any

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "TOKENIZERS_PARALLELISM": "false"}
os.environ |= {"HF_DATASETS_OFFLINE": "1"}


def encode(batch: dict[str, Any], tokenizer: Any) -> dict[str, Any]:
    # No mask is asked for: this model's template has no generation tags, so it would be all zeros.
    return {"ids": tokenizer.apply_chat_template(batch["messages"], return_dict=False)}


if __name__ == "__main__":
    import datasets
    from transformers import PreTrainedTokenizerFast

    file, model, folder = sys.argv[1:]
    cores, given = len(os.sched_getaffinity(0)), {"tokenizer": PreTrainedTokenizerFast.from_pretrained(model)}
    data = datasets.Dataset.from_json(file, cache_dir=folder)
    data = data.map(encode, batched=True, remove_columns=["messages"], fn_kwargs=given, num_proc=cores)
    data.shuffle(seed=0).flatten_indices(num_proc=cores)
