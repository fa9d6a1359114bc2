"""The mean and the standard deviation of columns that come block by block."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rcsim.network.arrays import Array


@dataclass(frozen=True)
class Moments:
    """`shift` is the mean less `origin`, an early value. Counted from there, a constant has a spread of exactly 0."""

    weight: Array
    origin: Array
    shift: Array
    spread: Array

    @classmethod
    def of(cls, values: Array, weights: Array | None = None) -> Moments:
        """`weights` has the shape of the values. A value of no weight is not looked at."""
        if weights is None:
            weight, origin = np.full(values.shape[1], float(len(values))), values[0].copy()
            relative = values - origin
        else:
            weight, is_used = weights.sum(axis=0), weights != 0
            origin = np.where(weight != 0, values[is_used.argmax(axis=0), np.arange(len(weight))], 0)
            relative, weights = np.where(is_used, values - origin, 0), np.where(weight != 0, weights, 1)
        # Divided by its peak, no square overflows.
        peak = np.abs(relative).max(axis=0)
        relative = relative / np.where(peak > 0, peak, 1.0)
        mean = np.average(relative, axis=0, weights=weights)
        variance = np.average(np.square(relative - mean), axis=0, weights=weights)
        return cls(weight, origin, peak * mean, peak * np.sqrt(variance))

    def __add__(self, other: Moments) -> Moments:
        weight, origin = self.weight + other.weight, np.where(self.weight != 0, self.origin, other.origin)
        ours, theirs = (each.weight / np.where(weight != 0, weight, 1) for each in (self, other))
        gap = other.origin - origin + other.shift - self.shift
        parts = np.sqrt(ours) * self.spread, np.sqrt(theirs) * other.spread, np.sqrt(ours * theirs) * gap
        return Moments(weight, origin, self.shift + theirs * gap, np.hypot.reduce(parts))

    @property
    def mean(self) -> Array:
        return self.origin + self.shift

    @property
    def root_mean_square(self) -> Array:
        return np.hypot(self.mean, self.spread)
