"""A record on its way to a shard, one file a stage: generate, vocab, encode, filter, shard, pack."""
