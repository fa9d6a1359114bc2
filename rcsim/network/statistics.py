"""What is stored of the training inputs: enough to generate rows like them, and none of the rows themselves."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from rcsim.network.arrays import Array, require_array

ROWS = 1000

_LEVELS = np.linspace(0, 1, 33)
_DIRECTIONS, _LAGS = 8, 8
# The sample is this many stretches, spread over the data, and has at most so many rows and values in all.
_STRETCHES, _SAMPLE_ROWS, _SAMPLE_VALUES = 8, 4096, 2**19


@dataclass(frozen=True, eq=False)
class Statistics:
    """Each channel's `quantiles`, and how the channels' ranks move together and in time.

    As normal scores, the rows are a sum of a few `directions`, each times an autoregressive series of variance 1
    whose coefficients are a row of `memory`, and of white noise with the standard deviation `rest`.
    """

    quantiles: Array
    directions: Array
    memory: Array
    rest: Array

    def __post_init__(self) -> None:
        require_array("rest", self.rest, None)
        require_array("quantiles", self.quantiles, len(_LEVELS), len(self.rest))
        require_array("directions", self.directions, None, len(self.rest))
        require_array("memory", self.memory, len(self.directions), _LAGS)

    @classmethod
    def of(cls, rows: Array) -> Statistics:
        ordered = np.sort(rows, axis=0)
        pairs = zip(ordered.T, rows.T, strict=True)
        ranks = np.column_stack([np.searchsorted(*pair) + np.searchsorted(*pair, "right") for pair in pairs])
        scores = scipy.special.ndtri(ranks / (2 * len(rows)))
        scores = (scores - scores.mean(axis=0)) / np.sqrt(len(rows))
        series, sizes, axes = np.linalg.svd(scores, full_matrices=False)
        # With about as many directions as rows, they would be the rows.
        count = max(1, min(_DIRECTIONS, len(rows) // 8))
        directions = sizes[:count, None] * axes[:count]
        rest = np.sqrt(np.maximum(np.square(scores).sum(axis=0) - np.square(directions).sum(axis=0), 0))
        return cls(_quantiles(ordered), directions, np.array([*map(_autoregression, series.T[:count])]), rest)

    def generated(self) -> Array:
        """Always the same rows."""
        random = np.random.default_rng(0)
        series = random.standard_normal((2 * ROWS, len(self.memory)))
        with np.errstate(all="ignore"):
            for step in range(_LAGS, len(series)):
                series[step] += (series[step - _LAGS : step][::-1].T * self.memory).sum(axis=1)
            scores = series[ROWS:] / series[ROWS:].std(axis=0) @ self.directions
            scores += self.rest * random.standard_normal(scores.shape)
        levels = scores.argsort(axis=0).argsort(axis=0) / (ROWS - 1)
        columns = zip(levels.T, self.quantiles.T, strict=True)
        return np.column_stack([np.interp(own, _LEVELS, to) for own, to in columns])


def _quantiles(ordered: Array) -> Array:
    """Rounded inwards to a coarse grid, since the least and the greatest are values of the user's."""
    values = ordered[np.rint(_LEVELS * (len(ordered) - 1)).astype(int)]
    usual, whole = values[-3] / 2 - values[2] / 2, values[-1] / 2 - values[0] / 2
    reach = np.where(usual > 0, usual, whole)
    step = np.exp2(np.floor(np.log2(np.where(reach > 0, reach, 1))) - 7)
    with np.errstate(over="ignore", invalid="ignore"):
        lowest, highest = np.ceil(values[0] / step), np.floor(values[-1] / step)
        rounded = np.clip(np.rint(values / step), lowest, highest) * step
    return np.where((reach > 0) & np.isfinite(rounded), rounded, values)


def _autoregression(series: Array) -> Array:
    """By the Yule-Walker equations, whose solution is always stable. The series has a sum of squares of 1."""
    padded = np.pad(series, (0, _LAGS))
    correlations = np.correlate(padded, series, "valid")
    correlations[0] += 1e-6
    return np.asarray(scipy.linalg.solve_toeplitz(correlations[:-1], correlations[1:]))


class Seen:
    """The rows that a model was trained on, as far as it knows them. Only `statistics` may be written anywhere."""

    def __init__(self, first_rows: Array | None, sample: Array | Statistics) -> None:
        self.first_rows, self._sample = first_rows, sample

    @classmethod
    def of(cls, rows: Array) -> Seen:
        """`rows` may lie on disk."""
        length = max(8, min(_SAMPLE_ROWS, _SAMPLE_VALUES // rows.shape[1]) // _STRETCHES)
        starts = np.linspace(0, len(rows) - length, _STRETCHES).astype(int).tolist()
        stretches = [rows[at : at + length] for at in starts] if len(rows) > _STRETCHES * length else [rows[:]]
        return cls(rows[:ROWS].copy(), np.vstack(stretches))

    def extended(self, rows: Array) -> Seen:
        """With further rows of the same run, while it has room for them."""
        sample = self._sample
        if isinstance(sample, Statistics) or len(sample) >= _SAMPLE_ROWS or 2 * sample.size > _SAMPLE_VALUES:
            return self
        return Seen.of(np.vstack([sample, rows]))

    def mapped(self, function: Callable[[Array], Array]) -> Seen:
        """In other units: the function rises in each column."""
        statistics = replace(self.statistics, quantiles=function(self.statistics.quantiles))
        return Seen(None if self.first_rows is None else function(self.first_rows), statistics)

    @cached_property
    def statistics(self) -> Statistics:
        return self._sample if isinstance(self._sample, Statistics) else Statistics.of(self._sample)

    @cached_property
    def generated(self) -> Array:
        return self.statistics.generated()
