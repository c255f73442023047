"""From stored records to examples and padded batches. `decoder.py` is the way in."""
