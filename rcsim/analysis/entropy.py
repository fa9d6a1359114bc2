"""How widely the units' values are spread at each step (Ozturk, Xu and Principe 2007)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rcsim import checks, progress
from rcsim.analysis import runs
from rcsim.analysis.models import NotApplicable, drive, simulated
from rcsim.network import Array

_BINS_A_KERNEL = 8
_VALUES_AT_ONCE = 2**18


def state_entropy(source: Any, X: Any = None, *, kernel: float = 0.3, washout: int | str = "auto") -> float:
    """The mean over the steps of Renyi's quadratic entropy of the units' values, -log(mean of K(x_i - x_j)), in nats.

    `source` is states, (steps, units), or a fitted model, whose layer then runs over `X` or its `probe_`. K is the
    normal density whose deviation is `kernel` times that of the step's values. The first `washout` steps are left
    out: by default a tenth, at most 200.
    """
    kernel = checks.number("kernel", kernel, 0.01, 10)
    if hasattr(source, "fit"):
        simulated(source)
        source = source.transform(drive(source, X))
    elif X is not None:
        raise ValueError("X is the input for a model, but states were given. Leave X out.")
    states = runs.matrix("states", source)
    kept = states[(first := runs.first_row(washout, len(states))) :]
    if not len(kept):
        raise ValueError(f"A washout of {first} leaves none of the {len(states)} steps. Lower it.")
    if states.shape[1] < 2:
        raise NotApplicable("The state entropy compares the units with one another, and here is only one.")
    varied = np.flatnonzero(np.ptp(kept, axis=1))
    if not len(varied):
        raise NotApplicable("All units have the same value at every step, so they have no entropy.")
    if flat := len(kept) - len(varied):
        message = f"The state entropy leaves out {flat:,} of {len(kept):,} steps, at which all units have one value."
        progress.warn(RuntimeWarning(message))
    count = max(1, _VALUES_AT_ONCE // max(states.shape[1], round(_BINS_A_KERNEL / kernel)))
    parts = [_entropies(kept[varied[start : start + count]], kernel) for start in range(0, len(varied), count)]
    return float(np.concatenate(parts).mean())


def _entropies(states: Array, kernel: float) -> Array:
    """By way of a fine histogram of each row, which costs N where the pairs would cost N squared."""
    ranges = np.ptp(states, axis=1, keepdims=True)
    shares = (states - states.min(axis=1, keepdims=True)) / ranges
    bin_width = kernel * shares.std(axis=1, keepdims=True) / _BINS_A_KERNEL
    upper, places = np.modf(shares / bin_width)
    bins = int(places.max()) + 2
    lower = (places.astype(np.int64) + bins * np.arange(len(states))[:, None]).ravel()
    counts = np.bincount(lower, 1 - upper.ravel(), len(states) * bins)
    counts += np.bincount(lower + 1, upper.ravel(), len(states) * bins)
    mass = counts.reshape(-1, bins) / states.shape[1]
    # Sharing two values between their bins adds a third of a bin squared to the variance of their difference.
    smoothed = gaussian_filter1d(mass, math.sqrt(_BINS_A_KERNEL**2 - 1 / 3), mode="constant", truncate=6)
    return np.log(bin_width * ranges)[:, 0] - np.log((mass * smoothed).sum(axis=1))
