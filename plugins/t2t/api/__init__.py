"""The modules that user code imports from `tensor2tensor`, with T2T's names and signatures. Each exposes its `__all__`.

A user's subclass may use any name that T2T left free, so our own helpers are functions, or members whose names begin
with `_shardwright_`.
"""
