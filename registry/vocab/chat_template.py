"""Rendering a conversation with a model's chat template, and finding the assistant's turns in the result.

Few templates say where those turns are, so the conversation is rendered twice: as it is, and with an *anchor* at the
end of each message. If the two agree but for the anchors, each anchor shows where its message ended up, however the
template rewrote it. A turn then runs from the end of the prompt that the model would get for it to its end-of-turn
token. Whatever does not fit that is refused.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from jinja2 import TemplateError, ext, nodes, runtime, sandbox

from shardwright.registry.errors import DataError, UsageError
from shardwright.registry.vocab.conversation import Message

# Unicode sets these aside for a program's internal use, so no text should have them.
_ANCHOR, _ANCHOR_END, _TYPED = "\ufdd0", "\ufdd1", "\ufdd2"
_ANCHORS = re.compile(f"{_ANCHOR}(\\d+){_ANCHOR_END}")  # Without an alternative, the search is much faster.
_MARKS = re.compile(f"{_ANCHORS.pattern}|{_TYPED}")
_TODAY = datetime(2024, 7, 26)  # The date that Llama 3's templates give when they have no clock.
_LONGEST_PRODUCT = 2**20
_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_ATTRIBUTES = frozenset({"first", "last", "index", "index0"})
_PROBE = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]


class Rendering(NamedTuple):
    """A conversation as one text. Positions count characters."""

    text: str
    turns: list[tuple[int, int]]  # The start and end of each assistant turn, but for those of weight 0.
    typed: list[int]  # Where a control token comes from a message, and not from the template.


class _Marked(NamedTuple):
    text: str  # Without the marks.
    anchors: dict[int, list[int]]  # By the number of the message.
    typed: list[int]


class Unprovable(DataError):
    """The assistant's turns cannot be found for certain."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the loss mask cannot be proven right for this chat template: {reason}")


class ChatTemplate:
    """A chat template, which renders as transformers' `apply_chat_template` does."""

    def __init__(self, source: str, special_tokens: Mapping[str, str], controls: re.Pattern[str]) -> None:
        self._controls = controls
        try:
            self._template = _Sandbox().from_string(source)
        except TemplateError as error:
            raise UsageError(f"The model's chat template is not valid Jinja: {error}.") from None
        self._template.globals = dict(self._template.globals)  # Each rendering lists them, which is slow in a ChainMap.
        self._constants = {**self._template.globals, **special_tokens, "documents": None}

    def render(self, messages: Sequence[Message], tools: Any = None) -> Rendering:
        """Render a conversation, and find its assistant turns."""
        text = self.run(messages, tools)
        if _ANCHOR in text or _ANCHOR_END in text or _TYPED in text:
            raise DataError("the conversation has the Unicode noncharacters U+FDD0 to U+FDD2; remove them")
        tools, plain = self._mark_typed(tools), self._mark_typed(messages)
        for anchor_blanks in (True, False):  # Some templates test whether a message has content.
            anchored = [_add_anchor(message, number, anchor_blanks) for number, message in enumerate(plain)]
            if (marked := _read_marks(self.run(anchored, tools))).text == text:
                break
        else:
            raise Unprovable("what it writes around a message depends on how that message ends")
        assistants = [n for n, one in enumerate(messages) if one["role"] == "assistant" and one.get("weight", 1)]
        return Rendering(text, [self._find_turn(marked, anchored, tools, n) for n in assistants], marked.typed)

    def run(self, messages: Sequence[Message], tools: Any, prompt: bool = False) -> str:
        """Return the template's output; with `prompt`, that for asking the model to answer."""
        variables = {**self._constants, "messages": messages, "tools": tools, "add_generation_prompt": prompt}
        try:  # What Template.render does, without copying the globals each time.
            return "".join(self._template.root_render_func(self._template.new_context(variables, shared=True)))
        except (TemplateError, TypeError, ValueError, LookupError, ArithmeticError, RecursionError) as error:
            raise DataError(f"the chat template refuses this conversation: {error}") from None

    def _mark_typed(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._controls.sub(_TYPED + r"\g<0>", value) if self._controls.search(value) else value
        if isinstance(value, dict):
            with suppress(TypeError):  # Most messages are only strings, which one search can clear.
                if not self._controls.search("".join([*value, *value.values()])):
                    return value
            return {self._mark_typed(key): self._mark_typed(item) for key, item in value.items()}
        return list(map(self._mark_typed, value)) if isinstance(value, list | tuple) else value

    def _find_turn(self, marked: _Marked, messages: Sequence[Message], tools: Any, number: int) -> tuple[int, int]:
        own, calls_tools = marked.anchors.get(number, []), bool(messages[number].get("tool_calls"))
        if len(own) > 1 or (not own and not calls_tools and _ANCHOR in messages[number].get("content", "")):
            raise Unprovable(f"it {'repeats' if own else 'leaves out'} message {number + 1}")
        start = self._find_start(marked, messages, tools, number) if number else self._find_first_start(marked)
        if self._has_unprompted_header:
            raise Unprovable("it has no prompt for the assistant, so its header cannot be told from its words")
        end = own[0] if own else start
        if self._end_of_turn:
            end = marked.text.find(self._end_of_turn, end)
            while end in marked.typed:
                end = marked.text.find(self._end_of_turn, end + 1)
            if end < 0:
                raise Unprovable(f"message {number + 1} does not end with {self._end_of_turn}, as others do")
            end += len(self._end_of_turn)
        elif calls_tools:
            raise Unprovable("it has no end-of-turn token to show where a tool call ends")
        others = (at for other, places in marked.anchors.items() if other != number for at in places)
        if (own and own[0] < start) or any(start < at <= end for at in others):
            raise Unprovable(f"message {number + 1} is not by itself between its prompt and its end-of-turn token")
        if calls_tools and not all(name in marked.text[start:end] for name in _called_names(messages[number])):
            raise DataError(f"the chat template leaves out a tool call of message {number + 1}")
        return start, end

    def _find_start(self, marked: _Marked, messages: Sequence[Message], tools: Any, number: int) -> int:
        """Find the end of the turn's prompt, by the text that follows the prompt's last anchor."""
        # Each prompt is rendered, since how it ends may depend on any earlier message, such as one that says /no_think.
        before, anchor, ending = self.run(messages[:number], tools, prompt=True).rpartition(_ANCHOR_END)
        places = marked.anchors.get(int(before[before.rindex(_ANCHOR) + 1 :])) if anchor else [0]
        ending = ending.replace(_TYPED, "")
        if not places or not marked.text.startswith(ending, places[-1]):
            raise Unprovable(
                f"its prompt for message {number + 1} ends with {ending[-60:]!r}, which the rendering lacks"
            )
        return places[-1] + len(ending)

    def _find_first_start(self, marked: _Marked) -> int:
        """A conversation that the assistant opens has no prompt to render, so look for the assistant's header."""
        question, prompt = self.run(_PROBE[:1], None), self.run(_PROBE[:1], None, prompt=True)
        header = prompt.removeprefix(question)
        if header in ("", prompt) or 0 not in marked.anchors or marked.text.count(header, 0, marked.anchors[0][0]) != 1:
            raise Unprovable("the assistant speaks first, and no header shows where")
        return marked.text.index(header) + len(header)

    @cached_property
    def _has_unprompted_header(self) -> bool:
        """Whether the template ignores `add_generation_prompt`, and yet writes something before an answer."""
        question = self.run(_PROBE[:1], None)
        if question != self.run(_PROBE[:1], None, prompt=True):
            return False
        answered = self.run([_PROBE[0], _PROBE[1] | {"content": _ANCHOR}], None)
        return _ANCHOR in answered and answered.partition(_ANCHOR)[0].strip() != question.strip()

    @cached_property
    def _end_of_turn(self) -> str | None:
        """The first control token after an assistant's last words."""
        probe = _read_marks(self.run([_add_anchor(message, n, True) for n, message in enumerate(_PROBE)], None))
        if 1 not in probe.anchors:
            raise Unprovable("it leaves out the assistant's words")
        found = self._controls.search(probe.text, probe.anchors[1][-1])
        if not found and (rest := probe.text[probe.anchors[1][-1] :].strip()):
            raise Unprovable(f"it ends a turn with {rest[:60]!r}, which is not one of the tokenizer's special tokens")
        return found[0] if found else None


def _called_names(message: Message) -> list[str]:
    functions = [call.get("function", call) for call in message["tool_calls"] if isinstance(call, dict)]
    return [str(function.get("name", "")).replace(_TYPED, "") for function in functions if isinstance(function, dict)]


def _add_anchor(message: Message, number: int, anchor_blanks: bool) -> Message:
    """The anchor goes before any white space at the end, which templates often trim."""
    content = message.get("content")
    if not isinstance(content, str) or not ((words := content.rstrip()) or (anchor_blanks and not content)):
        return message
    return {**message, "content": f"{words}{_ANCHOR}{number}{_ANCHOR_END}{content[len(words) :]}"}


def _read_marks(text: str) -> _Marked:
    pieces = (_MARKS if _TYPED in text else _ANCHORS).split(text)  # Text and marks in turn.
    marked, at = _Marked("".join(pieces[::2]), {}, []), 0
    for piece, number in zip(pieces[::2], pieces[1::2], strict=False):
        at += len(piece)
        (marked.typed if number is None else marked.anchors.setdefault(int(number), [])).append(at)
    return marked


class _GenerationTag(ext.Extension):
    """transformers' `{% generation %}` tag. It only prints its body here, since turns are found without it."""

    tags = {"generation"}

    def parse(self, parser: Any) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True)).set_lineno(line)


class _Sandbox(sandbox.ImmutableSandboxedEnvironment):
    """A template comes with a model from anywhere, so it gets no files, no clock and no huge values."""

    intercepted_binops = frozenset({"*", "**"})

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=[ext.loopcontrols, _GenerationTag])
        self.filters["tojson"] = _to_json
        self.globals.update(raise_exception=_raise, strftime_now=_TODAY.strftime)

    def getattr(self, obj: Any, attribute: str) -> Any:
        # The sandbox's checks would take half of the time, and a dict's items and a loop's counters need none.
        if type(obj) is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if type(obj) is runtime.LoopContext and attribute in _LOOP_ATTRIBUTES:
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(side) if hasattr(side, "__len__") else abs(side) for side in (left, right)]
        if (sizes[0] * sizes[1] if operator == "*" else sizes[0] * 2 ** min(sizes[1], 64)) > _LONGEST_PRODUCT:
            raise TemplateError(f"the result of {operator} is too large")
        return super().call_binop(context, operator, left, right)


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _raise(message: str) -> None:
    raise TemplateError(message)
