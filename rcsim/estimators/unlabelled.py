"""Rows without a target. The layer runs through them, but only `ManifoldRidge` learns from them."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from rcsim.data.labels import checked, given_labels
from rcsim.data.sequences import Sequences
from rcsim.network import Array
from rcsim.network.moments import Moments
from rcsim.network.rows import blocks, mapped
from rcsim.readouts import ManifoldRidge


def are_allowed(readout: Any) -> bool:
    """Whether the readout learns from such rows."""
    return isinstance(readout, ManifoldRidge)


def is_labelled(labels: Array, readout: Any) -> Array:
    """None and NaN are no labels, nor is the readout's marker. A file has no types, so -1 matches the text "-1" too."""
    is_missing = pd.isna(labels)
    if are_allowed(readout):
        marked = pd.Series(labels.ravel(), dtype=object).isin([readout.unlabelled, str(readout.unlabelled)])
        is_missing |= marked.to_numpy().reshape(labels.shape)
    return ~is_missing


def some_labels(y: Any, inputs: Sequences, per_sequence: bool, readout: Any) -> tuple[Array, Array]:
    """As `as_labels`, with a class in the place of each missing one, if there is any; and which of them are real."""
    given = given_labels(y, inputs, per_sequence)
    is_known = mapped(lambda some: is_labelled(some, readout), given)
    real = next((some[known][:1] for some, known in blocks(given, is_known) if known.any()), np.zeros(1, np.int8))
    filled = mapped(lambda some, known: some if known.all() else np.where(known, some, real), given, is_known)
    return checked(filled if real.dtype == given.dtype else np.zeros(len(given), np.int8)), is_known


def has_gaps(targets: Array) -> bool:
    return any(np.isnan(block).any() for (block,) in blocks(targets))


def moments(targets: Array) -> Moments:
    """Of each column's known values."""
    gaps = ((block, np.isnan(block)) for (block,) in blocks(targets))
    return reduce(Moments.__add__, (Moments.of(block, ~is_gap if is_gap.any() else None) for block, is_gap in gaps))


def extremes(targets: Array) -> Array:
    """A row with the least known value of each column, and one with the greatest. Without any, both are 0."""
    lows, highs = zip(*((np.fmin.reduce(block), np.fmax.reduce(block)) for (block,) in blocks(targets)), strict=True)
    return np.nan_to_num([np.fmin.reduce(lows), np.fmax.reduce(highs)])
