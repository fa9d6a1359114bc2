"""Which rows are held out together when alpha is chosen."""

from __future__ import annotations

import numpy as np

from rcsim.network import Array

FOLDS = 5


class Folds:
    """Deals out folds, call after call. `strata` has a class for each item, or zeros.

    Without a generator nothing is shuffled.
    """

    def __init__(self, random: np.random.Generator | None) -> None:
        self._random = random
        self._seen = 0
        # The block that a series' next rows continue, and the room left in it.
        self._fold, self._room = FOLDS - 1, 0

    def shuffled(self, strata: Array) -> Array:
        """For independent items: at random, with each stratum spread evenly."""
        if self._random is None:
            return self.contiguous(strata)
        order = self._random.permutation(len(strata))
        order = order[np.argsort(strata[order], kind="stable")]
        folds = np.empty(len(strata), np.int8)
        folds[order] = (self._seen + np.arange(len(strata))) % FOLDS
        self._seen += len(strata)
        return folds

    def contiguous(self, strata: Array) -> Array:
        """For the steps of a series, whose neighbours would give a shuffled row away.

        Where the series goes on later, its length is unknown: blocks then grow with what has been seen.
        """
        if not self._seen:
            self._seen = len(strata)
            return _blocks(strata)
        folds = np.empty(len(strata), np.int8)
        done = 0
        while done < len(folds):
            if not self._room:
                self._fold, self._room = (self._fold + 1) % FOLDS, max(1, self._seen // FOLDS)
            count = min(self._room, len(folds) - done)
            folds[done : done + count] = self._fold
            done, self._room, self._seen = done + count, self._room - count, self._seen + count
        return folds

    def sequences(self, strata: Array, lengths: Array) -> Array:
        """For the steps of several series: whole series where there are enough, else blocks of each."""
        ends = np.cumsum(lengths)
        if len(lengths) >= 2 * FOLDS:
            return np.repeat(self.shuffled(strata[ends - 1]), lengths)
        return np.concatenate([_blocks(part) for part in np.split(strata, ends[:-1])])


def _blocks(strata: Array) -> Array:
    """Each stratum is cut on its own, so that no fold takes a whole class away."""
    folds = np.empty(len(strata), np.int8)
    for stratum in np.flatnonzero(np.bincount(strata)):
        rows = np.flatnonzero(strata == stratum)
        folds[rows] = np.arange(len(rows)) * FOLDS // len(rows)
    return folds
