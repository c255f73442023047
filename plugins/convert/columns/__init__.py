"""Decide each column's type, and cast its values to that type."""
