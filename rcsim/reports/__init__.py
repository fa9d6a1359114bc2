"""Self-contained HTML pages. They are given figures, and compute none."""
