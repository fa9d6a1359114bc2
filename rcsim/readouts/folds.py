"""Which rows are held out together when alpha is chosen."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from rcsim.network import Array
from rcsim.network.rows import BLOCK_ROWS, are_lazy, bounds_of, cut, joined, made, slices, spread, tiled

FOLDS = 5


class Folds:
    """Deals out folds, call after call. `strata` has a class for each item, or zeros.

    Without a generator nothing is shuffled. For strata that are read in blocks, the folds are made in blocks.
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
        random, seen = self._random, self._seen
        self._seen += len(strata)
        if len(strata) <= BLOCK_ROWS:
            return _shuffled(strata[:], random, seen)
        seed = int(random.integers(2**63))

        def tile(rows: slice) -> Array:
            return _shuffled(strata[rows], np.random.default_rng([seed, rows.start]), seen + rows.start)

        return tiled(len(strata), BLOCK_ROWS, tile, are_lazy(strata))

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

    def sequences(self, strata: Array, lengths: Array, are_serial: bool = False) -> Array:
        """For the steps of several series: whole series where there are enough, else blocks of each."""
        bounds = bounds_of(lengths)
        if len(lengths) < 2 * FOLDS:
            return joined([_blocks(cut(strata, start, stop)) for start, stop in pairwise(bounds)])
        folds = (_blocks if are_serial else self.shuffled)(strata[bounds[1:] - 1])
        return made(len(strata), lambda rows: spread(folds, bounds, rows), are_lazy(strata))


def _shuffled(strata: Array, random: np.random.Generator, seen: int) -> Array:
    order = random.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    folds = np.empty(len(strata), np.int8)
    folds[order] = (seen + np.arange(len(strata))) % FOLDS
    return folds


def _blocks(strata: Array) -> Array:
    """Each stratum is cut on its own, so that no fold takes a whole class away."""
    counts = [np.bincount(strata[rows]) for rows in slices(len(strata), BLOCK_ROWS)]
    before = np.zeros((len(counts) + 1, max(map(len, counts), default=0)), np.int64)
    for block, count in enumerate(counts, 1):
        before[block, : len(count)] = count
    before = before.cumsum(axis=0)

    def tile(rows: slice) -> Array:
        own, earlier = strata[rows], before[rows.start // BLOCK_ROWS]
        order, places = np.argsort(own, kind="stable"), np.empty(len(own), np.int64)
        places[order] = np.arange(len(own)) - bounds_of(np.bincount(own))[own[order]]
        return ((earlier[own] + places) * FOLDS // before[-1, own]).astype(np.int8)

    return tiled(len(strata), BLOCK_ROWS, tile, are_lazy(strata))
