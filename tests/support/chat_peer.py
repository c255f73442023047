"""Run beside transformers and tokenizers 0.23: read {NAME: [MODEL, CHATS]} as JSON, and print what each makes of it."""

import json
import sys

from shardwright.registry import Chat, HuggingFace
from shardwright.registry.vocab import load_encoder


def encode_with_shardwright(model, chats):
    """The ids and mask of each chat, and the ids of each message as a text whose control tokens stay text."""
    vocab, spelling = HuggingFace(model), load_encoder(HuggingFace(model, special_tokens="text"))
    columns = Chat(vocab).using(load_encoder(vocab)).encode("chat", chats)
    texts = [spelling.encode(message["content"]) for chat in chats for message in chat["messages"]]
    return {"ids": columns["chat/ids"].to_pylist(), "masks": columns["chat/loss_mask"].to_pylist(), "texts": texts}


def encode_with_transformers(model, chats):
    from transformers import PreTrainedTokenizerFast

    # AutoTokenizer would rebuild SmolLM2's tokenizer as GPT-2's, without the step that splits digits.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(model)
    encoded = [
        tokenizer.apply_chat_template(chat["messages"], tools=chat.get("tools"), return_assistant_tokens_mask=True)
        for chat in chats
    ]
    return {"ids": [one["input_ids"] for one in encoded], "masks": [one["assistant_masks"] for one in encoded]}


if __name__ == "__main__":
    import tokenizers

    assert tokenizers.__version__.startswith("0.23")
    sys.modules["torch"] = None  # transformers would spend seconds importing it.
    cases = json.load(sys.stdin).items()
    print(json.dumps({name: [encode_with_transformers(*one), encode_with_shardwright(*one)] for name, one in cases}))
