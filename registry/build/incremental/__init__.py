"""`--incremental`: each part has shards of its own, and a rerun makes only those of new and changed parts.

inputs.py     which source files a part names, and so depends on
watch.py      notices a generator that reads more than that
record.py     the file in which a build lists its parts
cache.py      keeps the results of `Context.cached`, such as convert's first pass
increment.py  compares the parts with that record, and joins the old shards with the new
"""
