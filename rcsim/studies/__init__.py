"""Experiments on users' data: how it is split, what a model is compared with, and how both are scored."""
