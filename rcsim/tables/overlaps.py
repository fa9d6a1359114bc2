"""Rows that several sequences share, as a logger's growing exports do, or one table that was saved in two formats."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rcsim.data.examples import Examples
from rcsim.network import Array

# Fewer rows can agree by chance. A value that more rows have says little about where a sequence lies.
_FEWEST_ROWS, _MOST_PLACES = 20, 100
# A copy may have been saved with six digits.
_DIGITS = 1e-5


def once(data: Examples) -> tuple[Examples, int]:
    """Without the sequences that lie within another, and without the targets of other shared rows; and how many rows.

    Labels stay on rows that are only partly shared, since overlapping windows are split by their order.
    """
    if len(data) < 2 or data.inputs.is_lazy or not data.has_targets:
        return data, 0
    are_labels, lengths = data.targets.ndim == 1, data.inputs.lengths
    answers = np.nan_to_num(data.targets)
    shared = _shared_heads(np.column_stack([data.inputs.values, answers]), data.inputs.bounds)
    shared[are_labels & (shared < lengths)] = 0
    if not shared.any():
        return data, 0
    targets = data.targets.copy()
    for start, count in zip(data.inputs.bounds, shared * (shared < lengths), strict=False):
        if count:
            targets[start : start + count] = np.nan
    return replace(data, targets=targets).chosen(np.flatnonzero(shared < lengths)), int(shared.sum())


def _shared_heads(rows: Array, bounds: Array) -> Array:
    """For each sequence, how many of its first rows another one has too, up to the end of either."""
    lengths, sizes = np.diff(bounds), np.abs(rows).max(axis=0)
    slack = np.minimum(_DIGITS * sizes, 1e-3 * (rows.max(axis=0) / 2 - rows.min(axis=0) / 2))
    weights = np.random.default_rng(0).uniform(1, 2, len(sizes)) / np.where(sizes > 0, sizes, 1)
    keys, reach = rows @ weights, slack @ weights
    order = np.argsort(keys)
    ordered, shared = keys[order], np.zeros(len(lengths), np.int64)
    # The shortest come first, so of two that begin alike the longer one stays.
    for own in np.lexsort([-np.arange(len(lengths)), lengths]):
        if lengths[own] < _FEWEST_ROWS:
            continue
        first = bounds[own]
        head = keys[first : first + _FEWEST_ROWS]
        lows, highs = np.searchsorted(ordered, head - reach), np.searchsorted(ordered, head + reach, "right")
        rarest = np.argmin(highs - lows)
        starts = order[lows[rarest] : highs[rarest]][:_MOST_PLACES] - rarest
        starts = starts[(starts >= 0) & (starts != first) & (starts <= len(keys) - _FEWEST_ROWS)]
        starts = starts[(np.abs(keys[starts[:, None] + np.arange(_FEWEST_ROWS)] - head) <= reach).all(axis=1)]
        others = np.searchsorted(bounds, starts, "right") - 1
        if own in others or np.ptp(head) <= reach:  # A signal that repeats itself is no copy.
            continue
        for start, other in zip(starts, others, strict=True):
            count = min(lengths[own], bounds[other + 1] - start)
            is_owed = start == bounds[other] and count < lengths[own]
            if count >= _FEWEST_ROWS and not is_owed and shared[other] < lengths[other]:
                is_same = (np.abs(rows[first : first + count] - rows[start : start + count]) <= slack).all()
                shared[own] = max(shared[own], count * is_same)
    return shared
