"""Markdown tables for the docs."""

from itertools import chain


def table(header, rows):
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(row) + " |", flush=True)
    print(flush=True)
