"""The files that images, masks and sounds are stored as: reading, checking and writing them."""
