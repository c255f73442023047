"""Formats of rows and columns, and what their readers share."""
