"""Holding out a test part, and judging models on it beside their baselines."""
