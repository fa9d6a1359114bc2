"""The folds of rows, sequences and windows."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array

from rcsim import progress
from rcsim.data.examples import Goals
from rcsim.data.labels import UNKNOWN
from rcsim.network import Array
from rcsim.network.rows import are_lazy, blocks, bounds_of, cut, joined, made, mapped, spread
from rcsim.readouts import FOLDS, LEFT_OUT
from rcsim.splits import units

_FEWEST_RECORDINGS = 3
# Fewer folds have fewer borders. They are taken where more than this share of the windows would lie across one.
_MOST_LOST = 0.1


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
        seen = self._seen
        self._seen += len(strata)
        return units.at_random(strata, self._random, lambda order, rows: _in_turn(order, seen + rows.start))

    def contiguous(self, strata: Array) -> Array:
        """For the steps of a series, whose neighbours would give a shuffled row away.

        Where the series goes on later, its length is unknown: blocks then grow with what has been seen.
        """
        if not self._seen:
            self._seen = len(strata)
            return _stretches(strata)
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
            return joined([_stretches(cut(strata, start, stop)) for start, stop in pairwise(bounds)])
        folds = (_stretches if are_serial else self.shuffled)(strata[bounds[1:] - 1])
        return made(len(strata), lambda rows: spread(folds, bounds, rows), are_lazy(strata))

    def windows(self, goals: Goals, strata: Array, starts: Array, length: int) -> Array:
        """A fold is whole recordings where those share their classes, and otherwise a stretch of each class.

        The windows have these `starts`, and no row lies in two folds.
        """
        assert goals.keys is not None
        owners, is_used = pd.factorize(goals.keys)[0], strata != goals.blank
        own = owners[np.searchsorted(goals.inputs.bounds, starts, side="right") - 1]
        counts = coo_array(
            (np.ones(is_used.sum(), int), (own[is_used], strata[is_used])), (owners.max() + 1, goals.blank)
        )
        recordings, seen = units.Recordings(owners, counts.tocsr()), self._seen
        if len(recordings) >= _FEWEST_RECORDINGS and recordings.shared > 0.5:
            self._seen += len(recordings)
            return _in_turn(units.shuffled(recordings.strata, self._random or np.random.default_rng(0)), seen)[own]
        for count in range(FOLDS, 1, -1):
            folds = _apart(_stretches(strata, count), starts, length)
            if np.mean(folds == LEFT_OUT) <= _MOST_LOST:
                break
        return folds

    def groups(self, groups: Array, strata: Array, blank: int, are_serial: bool) -> Array | None:
        """Whole groups, or None where only one has items that are not `blank`.

        Those of a series of numbers stay in their order. Otherwise each in turn, from the largest down, goes to the
        fold that has least of its classes.
        """
        size = 1 + max((int(block.max()) for (block,) in blocks(groups)), default=0)
        parts = (
            coo_array((np.ones(len(own)), (own, kinds)), (size, blank + 1)) for own, kinds in blocks(groups, strata)
        )
        counts = sum(parts, csr_array((size, blank + 1))).tocsr()[:, :blank]
        used, folds = np.flatnonzero(sizes := counts.sum(axis=1)), np.zeros(size, np.int8)
        if len(used) < 2:
            progress.warn(UserWarning("Only one group is left to train on, so any folds for alpha lie within it."))
            return None
        if blank == 1 and (are_serial or self._random is None):
            folds[used] = _stretches(np.zeros(len(used), np.int8))
            return mapped(folds.take, groups)
        used = used if self._random is None else self._random.permutation(used)
        shares, held = counts.data / counts.sum(axis=0)[counts.indices], np.zeros((FOLDS, blank))
        for group in used[np.argsort(-sizes[used], kind="stable")].tolist():
            own = slice(*counts.indptr[group : group + 2])
            classes = counts.indices[own]
            # Among equals, the emptiest fold takes it.
            folds[group] = fold = np.argmin(held[:, classes] @ shares[own] + 1e-12 * held.sum(axis=1))
            held[fold, classes] += shares[own]
        # A few groups lie as far apart as stretches would, since the later folds are also tested on their own.
        return mapped((folds * FOLDS // min(len(used), FOLDS)).take, groups)


def from_the_end(strata: Array) -> Array:
    """Stretches that are counted from the end of each stratum. The stratum `UNKNOWN` and an only unit are left out."""

    def fold(rank: Array, size: Array) -> Array:
        return np.where(size > 1, (size - 1 - rank) * FOLDS // size, LEFT_OUT)

    return np.where(strata == UNKNOWN, LEFT_OUT, units.by_rank(np.unique(strata, return_inverse=True)[1], fold))


def _stretches(strata: Array, count: int = FOLDS) -> Array:
    """Each stratum is cut on its own, so that no fold takes a whole class away."""
    return units.by_rank(strata, lambda rank, size: (rank * count // size).astype(np.int8))


def _in_turn(order: Array, first: int = 0) -> Array:
    folds = np.empty(len(order), np.int8)
    folds[order] = (first + np.arange(len(order))) % FOLDS
    return folds


def _apart(folds: Array, starts: Array, length: int) -> Array:
    """A window that overlaps an earlier one of another fold is left out."""
    latest, end = LEFT_OUT, 0
    for index, (fold, start) in enumerate(zip(folds.tolist(), starts.tolist(), strict=True)):
        if fold != latest and start < end:
            folds[index] = LEFT_OUT
        else:
            latest, end = fold, start + length
    return folds
