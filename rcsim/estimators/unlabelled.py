"""Rows without a target, from which `ManifoldRidge` learns and which no score counts."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from rcsim.data import stored
from rcsim.data.labels import as_labels
from rcsim.data.sequences import Sequences, split_like
from rcsim.network import Array
from rcsim.network.rows import are_lazy, made
from rcsim.readouts import ManifoldRidge


def are_allowed(readout: Any) -> bool:
    return isinstance(readout, ManifoldRidge)


def marker(readout: Any, are_labels: bool) -> Any:
    """What stands for an empty cell in a file's column of targets, or None if that is an error."""
    return None if not are_allowed(readout) else readout.unlabelled if are_labels else np.nan


def is_labelled(labels: Array, readout: Any) -> Array:
    """A file has no types, so the marker -1 matches the text "-1" too."""
    if not are_allowed(readout):
        return np.ones(labels.shape, bool)
    marked = pd.Series(labels.ravel(), dtype=object).isin([readout.unlabelled, str(readout.unlabelled)])
    return ~(pd.isna(labels) | marked.to_numpy().reshape(labels.shape))


def some_labels(y: Any, inputs: Sequences, per_sequence: bool, readout: Any) -> tuple[Array, Array]:
    """As `as_labels`, with a class in the place of each missing one; and which of them are real."""
    if not are_allowed(readout) or y is None:
        labels = as_labels(y, inputs, per_sequence)
        return labels, made(len(labels), lambda rows: np.ones(rows.stop - rows.start, bool), are_lazy(labels))
    y = stored.loaded(y, "y")
    given = [y] if per_sequence else split_like(y, inputs)
    parts = [np.array(part, dtype=None if hasattr(part, "dtype") else object, ndmin=1) for part in given]
    masks = [is_labelled(part, readout) for part in parts]
    real = np.concatenate([part[mask] for part, mask in zip(parts, masks, strict=True)])
    if not len(real):
        raise ValueError(f"y has no label: all of it is None, NaN or unlabelled={readout.unlabelled!r}.")
    filled = [np.where(mask, part, real[:1]) for part, mask in zip(parts, masks, strict=True)]
    labels = as_labels(filled[0] if per_sequence or inputs.form == "one" else filled, inputs, per_sequence)
    return labels, np.concatenate([mask.ravel() for mask in masks])


def filled(targets: Array) -> Array:
    """Each column's known values, repeated to its length. That keeps their range, and about their spread."""
    if are_lazy(targets) or not np.isnan(targets).any():
        return targets
    if np.isnan(targets).all(axis=0).any():
        raise ValueError("A column of y has nothing but NaN. ManifoldRidge needs at least one target in each.")
    return np.column_stack([np.resize(column[~np.isnan(column)], len(column)) for column in targets.T])
