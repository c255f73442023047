"""Tiny chat models' folders, with templates of our own in the common styles, and seeded conversations for them."""

import json
import random
from itertools import pairwise

WORDS = [
    "the",
    "cat",
    "sat",
    "on",
    "mat",
    "yes",
    "no",
    "café",
    "cafe\u0301",
    "猫",
    "🙂",
    "2+2",
    "a\nb",
    "[INST]",
    "user",
]

LLAMA = r"""{{- bos_token }}
{%- if tools %}
    {{- '<|start_header_id|>system<|end_header_id|>\n\nTools: ' + tools | tojson + '<|eot_id|>' }}
{%- endif %}
{%- for turn in messages %}
    {{- '<|start_header_id|>' + turn.role + '<|end_header_id|>\n\n' }}
    {%- if turn.tool_calls is defined %}
        {{- turn.tool_calls[0].function | tojson }}
    {%- elif turn.role == 'tool' %}
        {{- turn.content | tojson }}
    {%- else %}
        {{- turn.content | trim }}
    {%- endif %}
    {{- '<|eot_id|>' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' }}{% endif %}"""

GEMMA = r"""{{ bos_token }}{% set has_system = messages[0].role == 'system' %}
{% for turn in (messages[1:] if has_system else messages) %}
{% if (turn.role == 'user') != loop.index is odd %}{{ raise_exception('Speakers must take turns.') }}{% endif %}
<start_of_turn>{{ 'model' if turn.role == 'assistant' else 'user' }}
{{ messages[0].content + '\n\n' if has_system and loop.first }}{{ turn.content | trim }}<end_of_turn>
{% endfor %}
{% if add_generation_prompt %}<start_of_turn>model
{% endif %}"""

# The system prompt moves to the last question, and no header opens an answer.
MISTRAL = r"""{{- bos_token }}{% set last = messages | selectattr('role', 'eq', 'user') | list | last %}
{%- for turn in messages if turn.role != 'system' %}
    {%- if turn.role == 'assistant' %}{{ ' ' + turn.content | trim + eos_token }}
    {%- else %}
        {{- '[INST] ' }}
        {%- if turn is sameas last and messages[0].role == 'system' %}{{ messages[0].content + '\n\n' }}{% endif %}
        {{- turn.content + ' [/INST]' }}
    {%- endif %}
{%- endfor %}"""

# Only the last answer keeps its reasoning.
REWRITING = r"""{%- for turn in messages %}
    {{- '<|im_start|>' + turn.role + '\n' }}
    {%- set words = turn.content or '' %}
    {{- words if loop.last or turn.role != 'assistant' else words.split('</think>')[-1].lstrip() }}
    {%- for call in turn.tool_calls %}{{ '\n' if words }}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}
    {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""

TAGGED = r"""{% for turn in messages %}<|im_start|>{{ turn.role }}: {% if turn.role == 'assistant' %}
{% generation %}{{ turn.content }}<|im_end|>{% endgeneration %}{% else %}{{ turn.content }}<|im_end|>{% endif %}
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant: {% endif %}"""

CHATML = ["<|im_start|>", "<|im_end|>"]
# For each style: its template, its kind of tokenizer, and its control tokens, of which BOS is first and EOS second.
STYLES = {
    "llama": (LLAMA, "bytes", ["<|begin_of_text|>", "<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"]),
    "gemma": (GEMMA, "pieces", ["<bos>", "<eos>", "<start_of_turn>", "<end_of_turn>"]),
    "mistral": (MISTRAL, "pieces after a space", ["<s>", "</s>"]),
    "rewriting": (REWRITING, "normalized bytes", CHATML),
    "tagged": (TAGGED, "bytes", CHATML),
}


def write_model(folder, style, template=None):
    own, kind, controls = STYLES[style]
    folder.mkdir(parents=True, exist_ok=True)
    config = {"bos_token": controls[0], "eos_token": {"content": controls[1], "__type": "AddedToken"}}
    config |= {"tokenizer_class": "PreTrainedTokenizerFast"}
    if style == "llama":  # As older folders have it.
        config["chat_template"] = template or own
    else:
        (folder / "chat_template.jinja").write_text(template or own, encoding="utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps(config), encoding="utf-8")
    (folder / "tokenizer.json").write_text(json.dumps(_tokenizer(kind, controls)), encoding="utf-8")
    return folder


def _tokenizer(kind, controls):
    if "bytes" in kind:
        space, printable = "Ġ", [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
        alphabet = [*map(chr, printable), *map(chr, range(0x100, 0x200 - len(printable)))]
        step = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
        steps = {"pre_tokenizer": step, "decoder": step, "normalizer": {"type": "NFC"} if "norm" in kind else None}
    else:
        space = "▁"
        alphabet = [*(f"<0x{byte:02X}>" for byte in range(256)), space, *map(chr, range(0x21, 0x7F))]
        scheme = "first" if "after a space" in kind else "never"
        decoders = [{"type": "Replace", "pattern": {"String": space}, "content": " "}, {"type": "ByteFallback"}]
        steps = {
            "pre_tokenizer": {"type": "Metaspace", "replacement": space, "prepend_scheme": scheme, "split": False},
            "decoder": {"type": "Sequence", "decoders": [*decoders, {"type": "Fuse"}]},
        }
    words = [word for plain in WORDS[:7] for word in (space + plain, plain)]
    prefixes = ([word[: end + 1] for end in range(len(word))] for word in words)
    merges = list(dict.fromkeys((left, whole[-1]) for each in prefixes for left, whole in pairwise(each)))
    ids = {token: id_ for id_, token in enumerate(dict.fromkeys([*controls, *alphabet, *map("".join, merges)]))}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "version": "1.0",
        "added_tokens": [{"id": ids[token], "content": token, "special": True, **flags} for token in controls],
        "model": {"type": "BPE", "vocab": ids, "merges": merges, "byte_fallback": "bytes" not in kind},
        **steps,
    }


def conversations(style, count, seed=0):
    """Each has `messages`, and some have `tools`. The words repeat, so that searching for an answer would mislead."""
    draw = random.Random(f"{style} {seed}")

    def say(role, start=""):
        words = " ".join(draw.choices(WORDS, k=draw.randrange(1, 6)))
        return {"role": role, "content": start + draw.choice(["", "", " "]) + words + draw.choice(["", "", "\n"])}

    for _ in range(count):
        chat = {"messages": [say("system")] * draw.randrange(2)}
        for _ in range(draw.randrange(1, 4)):
            chat["messages"].append(say("user"))
            if style in ("llama", "rewriting") and draw.random() < 0.3:
                call = {"type": "function", "function": {"name": "look", "arguments": {"for": draw.choice(WORDS)}}}
                chat["messages"] += [{"role": "assistant", "content": "", "tool_calls": [call]}, say("tool")]
                chat["tools"] = [{"type": "function", "function": {"name": "look", "description": "Look <it> up."}}]
            chat["messages"].append(say("assistant", "<think>hm</think>" if style == "rewriting" else ""))
        yield chat


def answers(style, messages):
    """What each assistant turn should decode as, worked out from the messages alone."""
    for turn in (turn for turn in messages if turn["role"] == "assistant"):
        words = turn["content"]
        call = json.dumps(turn["tool_calls"][0]["function"], ensure_ascii=False) if "tool_calls" in turn else ""
        if style == "rewriting":
            words = words if turn is messages[-1] else words.split("</think>")[-1].lstrip()
            yield words.replace("e\u0301", "é") + (call and f"<tool_call>{call}</tool_call>").replace("e\u0301", "é")
        else:
            yield call or {"llama": words.strip(), "gemma": words.strip(), "mistral": " " + words.strip()}.get(
                style, words
            )
