"""The user's class labels, which stay what they are."""

from __future__ import annotations

from collections import Counter
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from rcsim.data import stored
from rcsim.data.sequences import Sequences, require_same_lengths, split_like
from rcsim.network import Array
from rcsim.network.rows import are_lazy, blocks, joined, made, mapped


def as_labels(y: Any, inputs: Sequences, per_sequence: bool) -> Array:
    """One label for each row of the inputs, and read in blocks if those are; or one for each of their sequences."""
    return checked(given_labels(y, inputs, per_sequence))


def given_labels(y: Any, inputs: Sequences, per_sequence: bool) -> Array:
    """The same before they are checked, so that some may be None or NaN."""
    if isinstance(y, Sequences):
        return made(len(y.values), y.values.__getitem__) if inputs.is_lazy else stored.loaded(y.values, "y")
    if per_sequence and y is not None:
        if isinstance(y, list | tuple) and any(np.size(label) != 1 for label in y):
            raise ValueError("With pool, y has one label for each sequence, not one for each step.")
        labels = _flat(y if isinstance(y, list | tuple) else stored.loaded(y, "y"))
        if len(labels) != len(inputs):
            raise ValueError(f"X has {len(inputs)} sequences, but y has {len(labels)} labels.")
        return labels
    given = split_like(y, inputs)
    if stored.is_stored(given):
        _flat(stored.read(given, np.s_[0, :1]))
        require_same_lengths(np.full(len(inputs), given.shape[1]), inputs)
        return mapped(_flat, mapped(np.ravel, stored.steps_of(given)))
    for part in filter(stored.is_stored, given):
        _flat(stored.read(part, np.s_[:1]))
    parts = [stored.rows_of(part) if stored.is_stored(part) else _flat(part) for part in given]
    require_same_lengths(np.array([len(part) for part in parts]), inputs)
    labels = joined(parts)
    return made(len(labels), labels.__getitem__, inputs.is_lazy)


def _flat(labels: Any) -> Array:
    """Whole numbers and text stay so beside a missing label, which NumPy would make floats of, or the text "nan"."""
    array = np.asarray(labels)
    if np.ma.is_masked(labels):
        array = array.astype(object)
        array[labels.mask] = None
    elif array.dtype.kind == "T" or (isinstance(labels, list | tuple) and array.dtype.kind == "U" and "nan" in array):
        array = np.array(labels, object)
    elif isinstance(labels, pd.Series) and array.dtype.kind == "f" and labels.dtype.kind != "f":
        array = labels.astype(object).to_numpy()
    return array if array.ndim == 1 and array.dtype.kind != "c" else column_or_1d(array, warn=True)


def checked(labels: Array) -> Array:
    return made(len(labels), lambda rows: _checked(labels[rows], rows.start), are_lazy(labels))


def _checked(labels: Array, first: int) -> Array:
    if labels.dtype.kind in "OT":
        labels = labels.astype(object, copy=False)
        is_text = np.array([isinstance(label, str) for label in labels])
        if not is_text.any():
            labels = np.array(labels.tolist())
        elif not is_text.all():
            row = int(np.argmin(is_text))
            raise ValueError(f"y has {labels[row]!r} in row {first + row}, among labels that are text.")
    if labels.dtype.kind == "f":
        for row in np.flatnonzero(~np.isfinite(labels) | (labels != np.round(labels)))[:1]:
            if not np.isfinite(labels[row]):
                raise ValueError(f"y has {'NaN' if np.isnan(labels[row]) else 'infinity'} in row {first + row}.")
            raise ValueError(
                f"Unknown label type: continuous. y has {labels[row]} in row {first + row}, and a class is a "
                "whole number or text. For a quantity, use regression."
            )
    return labels


def class_list(labels: Any) -> Array:
    if are_lazy(labels):
        labels = reduce(np.union1d, (block for (block,) in blocks(labels)))
    labels = np.asarray(list(labels) if isinstance(labels, set) else labels)
    labels = labels.astype(object) if labels.dtype.kind == "T" else labels
    if labels.dtype.kind not in "biufU" and not all(isinstance(label, str) for label in labels):
        raise ValueError(f"Unknown label type: {labels.dtype}. Labels are whole numbers, booleans or text.")
    classes = np.unique(labels)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()}, and a classifier needs two or more.")
    return classes


def label_counts(labels: Array) -> Counter[Any]:
    """None and NaN are not counted."""
    counts = Counter[Any]()
    for block in (block[~pd.isna(block)] for (block,) in blocks(labels)):
        counts.update(dict(zip(*(each.tolist() for each in np.unique(block, return_counts=True)), strict=True)))
    return counts


def most_frequent(counts: Counter[Any]) -> Any:
    """Of equals, the lowest."""
    return max(sorted(counts), key=counts.__getitem__)


def codes_of(labels: Array, classes: Array) -> Array:
    """Each label's place among the classes, or -1."""
    if (labels.dtype.kind in "OU") != (classes.dtype.kind in "OU"):
        raise ValueError(
            f"y has labels such as {labels[:1].tolist()[0]!r}, but the model's are such as {classes.tolist()[0]!r}."
        )
    codes = np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
    return np.where(classes[codes] == labels, codes, -1)
