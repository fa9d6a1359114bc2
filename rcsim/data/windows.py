"""What the rows of each window have in common. A window has the rows from its start up to its stop."""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array

from rcsim.data.examples import changes_of, most_frequent
from rcsim.data.labels import UNKNOWN
from rcsim.data.sequences import Sequences
from rcsim.network import Array
from rcsim.network.rows import block_length, slices, spans

_WINDOWS_AT_ONCE = 2**12


def usual_labels(labels: Array, classes: int, starts: Array, stops: Array) -> Array:
    """The most frequent one that is known; of equals, the first."""
    edges = np.concatenate([[0], changes_of(labels), [len(labels)]])
    own, found = labels[edges[:-1]], [np.empty(0, int)]
    for some in slices(len(starts), _WINDOWS_AT_ONCE):
        firsts = np.searchsorted(edges, starts[some], side="right") - 1
        counts = np.searchsorted(edges, stops[some]) - firsts
        windows, runs = np.arange(len(counts)).repeat(counts), spans(firsts, counts, is_lazy=False)
        shared = np.minimum(edges[runs + 1], stops[some][windows]) - np.maximum(edges[runs], starts[some][windows])
        is_known = own[runs] != UNKNOWN
        table = coo_array((shared[is_known], (windows[is_known], own[runs[is_known]])), (len(counts), classes))
        found.append(most_frequent(table.tocsr()))
    return np.concatenate(found)


def means(values: Array, starts: Array, stops: Array) -> Array:
    """Of values that are not negative. A window of zeros has exactly 0."""
    totals = np.zeros(len(starts))
    for rows in slices(len(values), block_length(values)):
        some = slice(np.searchsorted(stops, rows.start, side="right"), np.searchsorted(starts, rows.stop))
        sums = np.append(0, np.cumsum(values[rows]))
        first, last = (np.clip(each[some], rows.start, rows.stop) - rows.start for each in (starts, stops))
        totals[some] += sums[last] - sums[first]
    return totals / (stops - starts)


def are_mixed(values: Array, starts: Array, stops: Array) -> Array:
    edges = changes_of(values)
    return np.asarray(np.searchsorted(edges, starts, side="right") != np.searchsorted(edges, stops))


def require_window(inputs: Sequences, window: int, further: int, purpose: str, *, in_any: bool = False) -> None:
    """Up to half of the steps may be in sequences that are too short for it and so many `further` steps."""
    lengths = inputs.lengths
    is_short = lengths < window + further
    if is_short.all() or (not in_any and 2 * lengths[is_short].sum() > lengths.sum()):
        which = "X has" if len(inputs) == 1 else f"{is_short.sum():,} of the {len(inputs):,} sequences have at most"
        more = f" and {further:,} for the washout and horizon" if further else ""
        raise ValueError(
            f"A window of {window:,} steps{more} leaves too little to {purpose}: {which} {lengths[is_short].max():,} "
            "steps. Use a shorter window, or give longer recordings."
        )
