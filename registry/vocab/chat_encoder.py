"""A conversation's ids and loss mask. It is tokenized whole, and the tokens' bytes say where its turns are."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

from shardwright.registry._util.lazy import np
from shardwright.registry.errors import UsageError
from shardwright.registry.records.columns import Array, contents, offsets_of
from shardwright.registry.vocab.base import Encoder
from shardwright.registry.vocab.chat_template import ChatTemplate, Rendering, Unprovable
from shardwright.registry.vocab.conversation import Conversation
from shardwright.registry.vocab.huggingface import HuggingFaceEncoder


class ChatEncoder:
    """Turns conversations into ids and loss masks, with a model's tokenizer and chat template."""

    def __init__(self, encoder: Encoder) -> None:
        if not isinstance(encoder, HuggingFaceEncoder):
            raise UsageError("A chat needs a Hugging Face model as its vocabulary. Give its folder, or hf:NAME.")
        sources = encoder.config.get("chat_template")
        if isinstance(sources, list):
            sources = {entry["name"]: entry["template"] for entry in sources}
        sources = sources if isinstance(sources, dict) else {"default": sources}
        if not sources.get("default"):
            raise UsageError(
                "This tokenizer has no chat template. Give the folder or hf:NAME of a chat model, or put a "
                "chat_template.jinja beside the tokenizer.json and give that folder."
            )
        self._encoder = encoder
        self.takes_tools = "tool_use" in sources or "tools" in sources["default"]
        self._templates = {
            name: ChatTemplate(sources[name], encoder.special_token_names(), encoder.control_pattern)
            for name in sources.keys() & {"default", "tool_use"}
        }

    def check(self, conversation: Conversation, find_turns: bool) -> None:
        """Raise DataError if the template refuses a conversation or, with `find_turns`, its mask cannot be proven."""
        template = self._choose_template(conversation)
        (template.render if find_turns else template.run)(*conversation)

    def encode(self, conversations: Sequence[Conversation], last_only: bool = False) -> tuple[Array, Array, Array]:
        """Return all ids, a mask of those that overlap an assistant turn, and each conversation's offset in both."""
        renderings = list(map(self._render, conversations))
        rows = list(map(self._tokenize, renderings))
        ids, row_offsets = np.concatenate([np.empty(0, np.int64), *rows]), offsets_of(list(map(len, rows)))
        data, offsets = contents(self._encoder.token_bytes.take(ids))
        edges: list[int] = []  # Where each turn starts and ends in `data`.
        for rendering, (first, end) in zip(renderings, pairwise(row_offsets.tolist()), strict=True):
            start, text = int(offsets[first]), rendering.text
            spelled = data[start : offsets[end]].tobytes()
            own = [edge for turn in rendering.turns[-1 if last_only else 0 :] for edge in turn]
            if spelled != text.encode():  # The tokenizer has normalized the text, or added spaces.
                own = self._align(rendering, ids[first:end], spelled, offsets[first : end + 1] - start, own)
            elif not text.isascii():
                own = [len(text[:edge].encode()) for edge in own]
            edges += [start + edge for edge in own]
        mask = np.zeros(len(ids), bool)
        firsts, ends = offsets.searchsorted(edges[::2], "right") - 1, offsets.searchsorted(edges[1::2], "left")
        for first, end, start, stop in zip(firsts.tolist(), ends.tolist(), edges[::2], edges[1::2], strict=True):
            if start < stop:
                mask[first:end] = True
        return ids, mask, row_offsets

    def _choose_template(self, conversation: Conversation) -> ChatTemplate:
        return self._templates["tool_use" if conversation.tools and "tool_use" in self._templates else "default"]

    def _render(self, conversation: Conversation) -> Rendering:
        rendering = self._choose_template(conversation).render(*conversation)
        return rendering._replace(typed=[]) if self._encoder.special_tokens == "parse" else rendering

    def _tokenize(self, rendering: Rendering) -> Array:
        """Where a message has a control token, spell out its stretch between the template's own control tokens."""
        text, ids = rendering.text, self._encoder.parse(rendering.text)
        if not rendering.typed:
            return ids
        controls = self._find_controls(text, ids, ())
        own = [(match.start(), match.end(), at) for match, at in controls if match.start() not in rendering.typed]
        pieces, start, first = [], 0, 0
        for stop, next_start, at in [*own, (len(text), len(text), len(ids))]:
            if any(start <= typed < stop for typed in rendering.typed):
                pieces += [self._encoder.spell_out(text[start:stop], is_continued=start > 0), ids[at : at + 1]]
            else:
                pieces.append(ids[first : at + 1])
            start, first = next_start, at + 1
        return np.concatenate(pieces)

    def _find_controls(self, text: str, ids: Array, typed: Sequence[int]) -> list[tuple[re.Match[str], int]]:
        """Pair each control token in the text, but for the `typed` ones, with its position among the ids."""
        matches = [match for match in self._encoder.control_pattern.finditer(text) if match.start() not in typed]
        positions = np.flatnonzero(self._encoder.is_control[ids])
        if [self._encoder.control_tokens[match[0]] for match in matches] != ids[positions].tolist():
            raise Unprovable("the tokenizer does not find the control tokens where the text has them")
        return list(zip(matches, positions.tolist(), strict=True))

    def _align(self, rendering: Rendering, ids: Array, spelled: bytes, offsets: Array, edges: list[int]) -> list[int]:
        """Move positions in the text to positions in the tokens' bytes, measuring from the nearest control token."""
        text, controls = rendering.text, self._find_controls(rendering.text, ids, rendering.typed)
        starts = [(0, 0), *((match.end(), int(offsets[at + 1])) for match, at in controls)]
        stops = [*((match.start(), int(offsets[at])) for match, at in controls), (len(text), len(spelled))]

        def move(edge: int) -> int:
            stretch = sum(start <= edge for start, _ in starts) - 1
            (start, first), (stop, end) = starts[stretch], stops[stretch]
            for form in (text[start:edge], unicodedata.normalize("NFC", text[start:edge])):
                for head in (form.encode(), b" " + form.encode()):
                    if spelled.startswith(head, first, end):
                        return first + len(head)
            if spelled.endswith(tail := text[edge:stop].encode(), first, end):
                return end - len(tail)
            raise Unprovable(f"the tokenizer changes the text around {text[max(0, edge - 20) : edge + 20]!r}")

        return list(map(move, edges))
