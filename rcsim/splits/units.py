"""The units that a split keeps whole, and the two ways to share them out: in stretches, and at random.

A unit is a row, a sequence or a recording. Its *stratum* is a number from 0 up, such as that of its class, and each
stratum is shared out on its own. Strata that are read in blocks give results that are made in blocks.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from rcsim.data.examples import Examples, most_frequent
from rcsim.data.labels import UNKNOWN
from rcsim.network import Array
from rcsim.network.rows import BLOCK_ROWS, are_lazy, bounds_of, slices, tiled

# Fewer ids than this are the numbers of runs, which each file counts for itself.
_FEWEST_SUBJECTS = 5


@dataclass(frozen=True)
class Recordings:
    """Sequences with the same key are one recording. `counts` says how many rows of each class each recording has."""

    owners: Array
    counts: csr_array

    @classmethod
    def of(cls, data: Examples, is_counted: Array | None = None) -> Recordings:
        owners = pd.factorize(data.keys)[0]
        counted = np.arange(len(data)) if is_counted is None else np.flatnonzero(is_counted)
        members = csr_array((np.ones_like(counted), (owners[counted], counted)), (owners.max() + 1, len(data)))
        return cls(owners, members @ data.label_counts)

    def __len__(self) -> int:
        return self.counts.shape[0]

    @property
    def strata(self) -> Array:
        """The most frequent class of each recording from 1 up, or 0 for one with nothing to score."""
        return most_frequent(self.counts) - UNKNOWN

    @cached_property
    def shared(self) -> float:
        """The share of the classes that can be tested on whole recordings, with every class left to train on."""
        testable = np.unique(self.counts[np.flatnonzero(~self._is_alone)].indices)
        return len(testable) / max(1, len(np.unique(self.counts.indices)))

    def spare(self, order: Array) -> Array:
        """Those of these recordings that are left once the earliest have been taken to cover every class."""
        ranked = order[np.argsort(~self._is_alone[order], kind="stable")]
        found = self.counts[ranked].tocoo()
        needed = ranked[found.row[np.unique(found.col, return_index=True)[1]]]
        return order[~np.isin(order, needed)]

    @cached_property
    def _is_alone(self) -> Array:
        """Whether each recording has a class that no other has."""
        holders = np.bincount(self.counts.indices, minlength=self.counts.shape[1])
        return self.counts @ (holders == 1) > 0


def across_files(data: Examples, files: Sequence[str]) -> Examples:
    """Of sequences with the keys FILE:ID, those of one subject in several files become one recording."""
    ids = pd.Series(data.keys).str.replace(f"^({'|'.join(map(re.escape, files))}):", "", regex=True)
    return replace(data, keys=ids.to_numpy()) if ids.nunique() >= _FEWEST_SUBJECTS else data


def by_rank(strata: Array, rule: Callable[[Array, Array], Array]) -> Array:
    """What the `rule` makes of each unit's place in its stratum and of that stratum's size."""
    counts = [np.bincount(strata[rows]) for rows in slices(len(strata), BLOCK_ROWS)]
    before = np.zeros((len(counts) + 1, max(map(len, counts), default=0)), np.int64)
    for block, count in enumerate(counts, 1):
        before[block, : len(count)] = count
    before = before.cumsum(axis=0)

    def tile(rows: slice) -> Array:
        own, earlier = strata[rows], before[rows.start // BLOCK_ROWS]
        order, places = np.argsort(own, kind="stable"), np.empty(len(own), np.int64)
        places[order] = np.arange(len(own)) - bounds_of(np.bincount(own))[own[order]]
        return rule(earlier[own] + places, before[-1, own])

    return tiled(len(strata), BLOCK_ROWS, tile, are_lazy(strata))


def shuffled(strata: Array, random: np.random.Generator) -> Array:
    """The numbers of the units: stratum after stratum, and at random within each."""
    order = random.permutation(len(strata))
    return order[np.argsort(strata[order], kind="stable")]


def at_random(strata: Array, random: np.random.Generator, rule: Callable[[Array, slice], Array]) -> Array:
    """What the `rule` makes of each block of units, from their `shuffled` order and their slice of the strata."""
    if len(strata) <= BLOCK_ROWS:
        return rule(shuffled(strata[:], random), slice(0, len(strata)))
    seed = int(random.integers(2**63))

    def tile(rows: slice) -> Array:
        return rule(shuffled(strata[rows], np.random.default_rng([seed, rows.start])), rows)

    return tiled(len(strata), BLOCK_ROWS, tile, are_lazy(strata))
