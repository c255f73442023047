"""A conversation, stored as a chat model's ids and the mask of those that are trained on."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

from shardwright.registry._util.lazy import np
from shardwright.registry.errors import DataError, UsageError, short_repr
from shardwright.registry.features.base import Key, KeyContent, Leaf, Stored
from shardwright.registry.features.changes import report_change
from shardwright.registry.features.checks import StoredColumn, Violation
from shardwright.registry.features.nested import Dict
from shardwright.registry.features.tensor import Tensor
from shardwright.registry.features.text import Ids
from shardwright.registry.features.tokens.marked_text import CLOSE, OPEN, MarkedText
from shardwright.registry.features.tokens.raw_ids import RAW_ID_DTYPES, choose_id_dtype
from shardwright.registry.features.vocabs import VocabFeature
from shardwright.registry.records.columns import Array, Column, column, offsets_of, sizes
from shardwright.registry.records.values import Values, as_list
from shardwright.registry.vocab import Encoder, Vocab
from shardwright.registry.vocab.conversation import parse_conversation

if TYPE_CHECKING:
    from shardwright.registry.vocab.chat_encoder import ChatEncoder

_NO_TOOLS = "the tools are left out, since the model's chat template has no place for them."


@dataclass(frozen=True)
class Chat(VocabFeature):
    """A conversation, rendered by the chat template of a `HuggingFace` model. It reads as `ids` and `loss_mask`.

    A value is a list of messages, or a dict of `messages` and `tools`. The mask is true for each assistant turn and its
    end-of-turn token; with `train_on="last"`, only for the last turn. `raw` stores both as bytes, as for `Text`.
    """

    vocab: Vocab
    _: KW_ONLY
    train_on: Literal["all", "last"] = "all"
    raw: bool | str = False  # A manifest has the type of the ids in place of True.
    packed: bool = False  # Set by `--pack-examples`, whose rows also have `segment_ids` and `positions`.
    encoder: Encoder | None = field(default=None, compare=False, repr=False)  # Set by `using`.
    _parts: Dict = field(init=False, compare=False, repr=False)  # How it is stored.

    def __post_init__(self) -> None:
        if not isinstance(self.vocab, Vocab):
            raise UsageError(f'Chat takes a model, as in Chat(HuggingFace("FOLDER")), not {short_repr(self.vocab)}.')
        if self.train_on not in ("all", "last"):
            raise UsageError(f'Chat: train_on is "all" or "last", not {short_repr(self.train_on)}.')
        if self.raw not in (False, True, *RAW_ID_DTYPES):
            raise UsageError(f"Chat: raw is True or False, not {short_repr(self.raw)}.")
        parts = {
            "ids": Ids(self.vocab, raw=self.raw, encoder=self.encoder),
            "loss_mask": Tensor("bool", (None,), raw=bool(self.raw)),
            **{part: Tensor("int64", (None,)) for part in ("segment_ids", "positions") if self.packed},
        }
        self._set(_parts=Dict(parts))

    def using(self, encoder: Encoder) -> Chat:
        """Return a copy that is ready to encode and decode."""
        return dataclasses.replace(self, encoder=encoder)

    def with_vocab_sizes(self, vocab_sizes: Mapping[Vocab, int]) -> Chat:
        """Fix the type of raw ids, so that they can be read without the vocabulary."""
        if self.raw is not True or self.vocab not in vocab_sizes:
            return self
        return dataclasses.replace(self, raw=choose_id_dtype(vocab_sizes[self.vocab]))

    def with_raw_ids(self) -> Chat:
        """Return a copy with `raw`."""
        return dataclasses.replace(self, raw=self.raw or True)

    @property
    def is_slow(self) -> bool:
        """True, since it renders and tokenizes."""
        return True

    def keys(self, name: str) -> dict[str, Key]:
        """Return NAME/ids and NAME/loss_mask."""
        return self._parts.keys(name)

    def check(self, conversation: Any, find_turns: bool = True) -> None:
        """Raise DataError if a conversation is malformed, or the template refuses it. Nothing is tokenized.

        `find_turns` also checks that the mask can be proven right, which takes a few times as long.
        """
        _load_chat_encoder(self.loaded).check(parse_conversation(conversation), find_turns)

    def encode(self, name: str, values: Values) -> dict[str, Column]:
        """Render and tokenize each conversation. A value that was read from a Chat is stored as it is."""
        rows = as_list(values)
        parts, offsets = self._tokenize(name, [row for row in rows if not _is_encoded(row)])
        if len(offsets) - 1 < len(rows):
            new = ({part: parts[part][start:end] for part in parts} for start, end in pairwise(offsets))
            rows = [row if _is_encoded(row) else next(new) for row in rows]
            if any(len(set(map(len, row.values()))) > 1 for row in rows):
                raise DataError("expected one value of 'loss_mask' for each id")
            return self._parts.encode(name, rows)
        columns: dict[str, Column] = {}
        for part, feature in self._parts.features.items():
            columns |= feature.encode(f"{name}/{part}", column(parts[part], offsets))
        return columns

    def _tokenize(self, name: str, values: list[Any]) -> tuple[dict[str, Array], Array]:
        """Return each part's values for all conversations, and each conversation's offset in them."""
        if not values:  # Values that are encoded already need no model.
            return dict.fromkeys(self._parts.features, np.empty(0, np.int64)), offsets_of([])
        encoder, conversations = _load_chat_encoder(self.loaded), list(map(parse_conversation, values))
        if not encoder.takes_tools:
            report_change(name, _NO_TOOLS, sum(bool(conversation.tools) for conversation in conversations))
        ids, mask, offsets = encoder.encode(conversations, last_only=self.train_on == "last")
        parts = {"ids": ids, "loss_mask": mask}
        if self.packed:
            positions = np.arange(len(ids)) - np.repeat(offsets[:-1], np.diff(offsets))
            parts |= {"segment_ids": np.ones_like(ids), "positions": positions}
        return parts, offsets

    def read(self, name: str, stored: Stored) -> Any:
        """Return a dict of arrays, with one value for each id."""
        return self._parts.read(name, stored)

    def nested_leaves(self, name: str) -> dict[str, Leaf]:
        """Return the ids and the mask. Readers pad and measure them as they do the fields of a Dict."""
        return self._parts.nested_leaves(name)

    @property
    def padding(self) -> int:
        """That of the ids. The mask is padded with False."""
        return int(self._parts.features["ids"].padding)

    def find_violations(
        self, name: str, columns: Mapping[str, StoredColumn], vocab_sizes: Mapping[Vocab, int]
    ) -> Iterable[Violation]:
        """Flag ids outside the vocabulary, and a mask that does not have one value for each id."""
        yield from self._parts.find_violations(name, columns, vocab_sizes)
        contents = self.with_vocab_sizes(vocab_sizes).key_contents(name)
        counts = {key: _count_values(stored, contents[key]) for key, stored in columns.items()}
        for key, stored in columns.items():
            yield from stored.flag_rows(counts[key] != counts[f"{name}/ids"], "does not have one value for each id")

    def decode(self, value: Any) -> Any:
        """Return the dict with text in place of the ids."""
        return self._parts.decode(value)

    def read_for_display(self, name: str, stored: Stored) -> Any:
        """Return the text with the trained stretches marked, and how many ids those have."""
        value = self.read(name, stored)
        ids, mask = value["ids"], value["loss_mask"]
        if len(ids) != len(mask):
            raise DataError("its mask does not have one value for each id")
        edges = sorted({0, *(np.flatnonzero(np.diff(mask)) + 1).tolist(), len(ids)})
        return value | {
            "ids": MarkedText(
                (self.loaded.decode(ids[start:end]), bool(mask[start])) for start, end in pairwise(edges)
            ),
            "loss_mask": f"{mask.sum():,} of {len(mask):,} ids are trained on, marked {OPEN}like this{CLOSE}",
        }

    def describe_type(self, vocab_sizes: Mapping[Vocab, int]) -> str:
        """Describe the vocabulary's size and the turns that are trained on."""
        size = f" of a vocabulary of {vocab_sizes[self.vocab]:,}" if self.vocab in vocab_sizes else ""
        turns = "the last assistant turn" if self.train_on == "last" else "the assistant's turns"
        return f"{'packed ' * self.packed}chat as {'raw ' * bool(self.raw)}ids{size}, with a loss mask on {turns}"

    def key_contents(self, name: str) -> dict[str, KeyContent]:
        """Return the keys as ids and as tensors."""
        return self._parts.key_contents(name)


@lru_cache(maxsize=4)
def _load_chat_encoder(encoder: Encoder) -> ChatEncoder:
    from shardwright.registry.vocab.chat_encoder import ChatEncoder  # It imports Jinja.

    return ChatEncoder(encoder)


def _is_encoded(value: Any) -> bool:
    return isinstance(value, dict) and "ids" in value


def _count_values(stored: StoredColumn, content: KeyContent) -> Array:
    if not content.raw:
        return stored.lengths
    counts: Array = np.diff(offsets_of(sizes(stored.items))[stored.offsets]) // np.dtype(str(content.dtype)).itemsize
    return counts
