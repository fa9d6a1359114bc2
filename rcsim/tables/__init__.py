"""Data files: from their bytes to DataFrames, and from those of a command to its examples."""
