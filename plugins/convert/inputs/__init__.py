"""Find the input files, and give each a split and a label."""
