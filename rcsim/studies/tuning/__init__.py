"""Searches and sweeps over a model's settings."""
