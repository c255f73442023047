"""Formats whose examples are files, with labels, boxes or masks beside them."""
