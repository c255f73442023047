"""A module for each format that a build can be exported to."""
