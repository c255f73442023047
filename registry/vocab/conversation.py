"""Conversations as people store them, checked and put into the form that chat templates take."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from shardwright.registry.errors import DataError, short_repr

Message = Mapping[str, Any]

_ROLES = ("system", "developer", "user", "assistant", "tool", "ipython")
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "observation": "tool"}
_MAX_MESSAGES = 2000  # Each assistant turn's prompt is rendered, so the time grows with the square.


class Conversation(NamedTuple):
    """Messages with `role` and `content`, and the tools that the assistant may call."""

    messages: list[Message]
    tools: Any


def parse_conversation(value: Any) -> Conversation:
    """Check a list of messages, or a dict of `messages` and `tools`. Each may also be given as its JSON text."""
    value, tools = _load(value), None
    if isinstance(value, dict) and "messages" in value and value.keys() <= {"messages", "tools"}:
        value, tools = _load(value["messages"]), _load(value.get("tools") or None)
    if not isinstance(value, list | tuple):
        raise DataError(f"expected a list of messages, got {short_repr(value)}")
    if not isinstance(tools, list | tuple | None):
        raise DataError(f"expected a list of tools, got {short_repr(tools)}")
    if len(value) > _MAX_MESSAGES:
        raise DataError(f"there are {len(value):,} messages, and the limit is {_MAX_MESSAGES:,}")
    messages = [_parse_message(message, number) for number, message in enumerate(value, 1)]
    if not any(message["role"] == "assistant" and message.get("weight", 1) for message in messages):
        raise DataError("there is no assistant turn to train on")
    return Conversation(messages, tools or None)


def _load(value: Any) -> Any:
    try:  # A column of JSON text that is itself written as JSON is quoted twice.
        return _load(json.loads(value)) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def _parse_message(given: Any, number: int) -> Message:
    if not isinstance(given, dict):
        raise DataError(f"message {number} is {short_repr(given)}, not an object with a role and a content")
    message = {key: value for key, value in given.items() if value is not None}  # Parquet fills in absent keys.
    if "role" not in message and "from" in message:
        speaker = message.pop("from")
        message["role"] = _SHAREGPT_ROLES.get(str(speaker), speaker)
        if "value" in message:
            message["content"] = message.pop("value")
    role, content = message.get("role"), message.get("content")
    if role not in _ROLES:
        found = "no role" if role is None else f"the unknown role {short_repr(role)}"
        raise DataError(f"message {number} has {found}; the roles are {', '.join(_ROLES)}")
    if content is None and not message.get("tool_calls"):
        raise DataError(f"message {number} has no content")
    if not (content is None or isinstance(content, str) or role in ("tool", "ipython")):
        raise DataError(f"the content of message {number} is {short_repr(content)}, not a string")
    if message.get("weight", 1) not in (0, 1):
        raise DataError(f"the weight of message {number} is {short_repr(message['weight'])}, not 0 or 1")
    return message
