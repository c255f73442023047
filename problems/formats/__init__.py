"""Readers for the file formats that the datasets use."""
