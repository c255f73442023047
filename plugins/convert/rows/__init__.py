"""The form in which all formats hand over their rows, good and bad."""
