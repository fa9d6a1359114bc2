"""Windows of recordings, and folds for them that no row lies in twice."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rcsim.data.examples import Examples
from rcsim.network import Array
from rcsim.network.rows import spans
from rcsim.readouts import LEFT_OUT
from rcsim.readouts.folds import FOLDS
from rcsim.studies.evaluation.splits import Holdings, class_codes

_FEWEST_RECORDINGS = 3
# Fewer folds have fewer borders. They are taken where more than this share of the windows would lie across one.
_MOST_LOST = 0.1


def fitting(data: Examples, length: int) -> Examples:
    """Without the sequences that are shorter than a window, unless all are."""
    fits = data.inputs.lengths >= length
    return data if fits.all() or not fits.any() else data.chosen(np.flatnonzero(fits))


def with_folds(data: Examples, length: int, hop: int, seed: int) -> Examples:
    """A fold is whole recordings where those share their classes, and otherwise a stretch of each class."""
    data = fitting(data, length)
    windows, counts = data.windows(length, hop, "training steps"), (data.inputs.lengths - length) // hop + 1
    recordings = Holdings.of(data, class_codes(data))
    if recordings.counts.shape[0] >= _FEWEST_RECORDINGS and recordings.shared > 0.5:
        order = np.random.default_rng(seed).permutation(recordings.counts.shape[0])
        places = np.argsort(order[np.argsort(recordings.strata[order], kind="stable")])
        folds = np.repeat(places[recordings.owners] % FOLDS, counts)
    else:
        numbered = replace(windows, keys=np.arange(len(windows)))
        strata = Holdings.of(numbered, class_codes(windows)).strata
        starts = np.repeat(data.inputs.bounds[:-1], counts) + hop * spans(np.zeros_like(counts), counts, False)
        for count in range(FOLDS, 1, -1):
            folds = _apart(_stretches(strata, count), starts, length)
            if np.mean(folds == LEFT_OUT) <= _MOST_LOST:
                break
    return replace(windows, folds=folds.astype(np.int8))


def _stretches(strata: Array, count: int) -> Array:
    order, totals = np.argsort(strata, kind="stable"), np.bincount(strata)
    ranks = np.argsort(order) - (np.cumsum(totals) - totals)[strata]
    return ranks * count // totals[strata]


def _apart(folds: Array, starts: Array, length: int) -> Array:
    """A window that overlaps an earlier one of another fold is left out."""
    latest, end = LEFT_OUT, 0
    for index, (fold, start) in enumerate(zip(folds.tolist(), starts.tolist(), strict=True)):
        if fold != latest and start < end:
            folds[index] = LEFT_OUT
        else:
            latest, end = fold, start + length
    return folds
