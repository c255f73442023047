"""Read the input: a Problem class for each format, and format detection."""
