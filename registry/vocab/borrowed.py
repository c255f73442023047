from shardwright.registry.vocab.base import VocabOf as VocabOf
