"""From a row for each step to a row for each sequence."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import csc_array

from rcsim.data.sequences import Sequences
from rcsim.network import Array
from rcsim.network.rows import ages, bounds_of, within

POOLS = ("mean", "last")


def pooling(inputs: Sequences, pool: str, washout: int, rows: slice | None = None) -> csc_array:
    """The matrix (sequences, rows) that pools states, or scores: the readout is linear, so that is the same.

    Given some `rows`, it has only those, and the sequences that they are part of.
    """
    rows = rows or slice(0, len(inputs.values))
    first, edges = within(inputs.bounds, rows)
    sequences = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
    lengths = np.diff(inputs.bounds[first : first + len(edges)])[sequences]
    counts = np.ones_like(lengths) if pool == "last" else lengths - washout
    is_used = ages(inputs.bounds, rows) >= lengths - counts
    return csc_array((1 / counts[is_used], sequences[is_used], bounds_of(is_used)), shape=(len(edges) - 1, len(counts)))


def pooled(
    inputs: Sequences, pool: str, washout: int, blocks: Iterable[tuple[slice, list[Array]]]
) -> Iterator[tuple[slice, Array]]:
    """From blocks of signals, the sequences that end in each and their pooled signals side by side."""
    begun: Array | float = 0.0
    for rows, signals in blocks:
        shares, (first, _) = pooling(inputs, pool, washout, rows), within(inputs.bounds, rows)
        values = np.hstack([shares @ signal for signal in signals])
        values[0] += begun
        ended = len(values) - (inputs.bounds[first + len(values)] > rows.stop)
        begun = values[ended:].sum(axis=0)
        if ended:
            yield slice(first, first + ended), values[:ended]
