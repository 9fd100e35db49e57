"""One file per model family, each with a list CASES."""
