"""Vocabularies: descriptions that problems declare, and the encoders that turn text into ids."""

from shardwright.registry.vocab.base import Encoder, Vocab, VocabOf, merge_counts
from shardwright.registry.vocab.characters import ByteEncoder, Bytes, CharacterEncoder, Characters
from shardwright.registry.vocab.embeddings import embedding_matrix, load_embeddings
from shardwright.registry.vocab.files import (
    get_or_generate_vocab,
    learn_vocab,
    load_encoder,
    vocab_for_file,
    vocab_from_json,
    vocab_to_json,
)
from shardwright.registry.vocab.huggingface import HuggingFace
from shardwright.registry.vocab.learner import SubwordLearner
from shardwright.registry.vocab.model_files import is_model
from shardwright.registry.vocab.pretrained import SentencePiece
from shardwright.registry.vocab.runs import join_runs, split_runs
from shardwright.registry.vocab.subword_encoder import SubwordEncoder, escape_run, unescape_run
from shardwright.registry.vocab.subwords import Subwords, parse_subwords, render_subwords
from shardwright.registry.vocab.tokens import TokenEncoder, Tokens

__all__ = [
    "ByteEncoder",
    "Bytes",
    "CharacterEncoder",
    "Characters",
    "Encoder",
    "HuggingFace",
    "SentencePiece",
    "SubwordEncoder",
    "SubwordLearner",
    "Subwords",
    "TokenEncoder",
    "Tokens",
    "Vocab",
    "VocabOf",
    "embedding_matrix",
    "escape_run",
    "get_or_generate_vocab",
    "is_model",
    "join_runs",
    "learn_vocab",
    "load_embeddings",
    "load_encoder",
    "merge_counts",
    "parse_subwords",
    "render_subwords",
    "split_runs",
    "unescape_run",
    "vocab_for_file",
    "vocab_from_json",
    "vocab_to_json",
]
