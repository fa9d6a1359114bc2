"""The user's class labels, which stay what they are."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from rcsim.data.sequences import Sequences, require_same_lengths, split_like
from rcsim.network import Array


def as_labels(y: Any, inputs: Sequences, per_sequence: bool) -> Array:
    """One label for each row of the inputs, or for each of their sequences."""
    if per_sequence and y is not None:
        if isinstance(y, list | tuple) and any(np.size(label) != 1 for label in y):
            raise ValueError("With pool, y has one label for each sequence, not one for each step.")
        labels = column_or_1d(np.asarray(y), warn=True)
        if len(labels) != len(inputs):
            raise ValueError(f"X has {len(inputs)} sequences, but y has {len(labels)} labels.")
    else:
        parts = [column_or_1d(np.asarray(part), warn=True) for part in split_like(y, inputs)]
        require_same_lengths(np.array([len(part) for part in parts]), inputs)
        labels = np.concatenate(parts)
    if labels.dtype.kind == "O":
        is_text = np.array([isinstance(label, str) for label in labels])
        if not is_text.any():
            labels = np.array(labels.tolist())
        elif not is_text.all():
            row = int(np.argmin(is_text))
            raise ValueError(f"y has {labels[row]!r} in row {row}, among labels that are text.")
    if labels.dtype.kind == "f":
        for row in np.flatnonzero(~np.isfinite(labels) | (labels != np.round(labels)))[:1]:
            if not np.isfinite(labels[row]):
                raise ValueError(f"y has {'NaN' if np.isnan(labels[row]) else 'infinity'} in row {row}.")
            raise ValueError(
                f"Unknown label type: continuous. y has {labels[row]} in row {row}, and a class is a whole number "
                "or text. For a quantity, use regression."
            )
    return labels


def class_list(labels: Any) -> Array:
    labels = np.asarray(list(labels) if isinstance(labels, set) else labels)
    if labels.dtype.kind not in "biufU" and not all(isinstance(label, str) for label in labels):
        raise ValueError(f"Unknown label type: {labels.dtype}. Labels are whole numbers, booleans or text.")
    classes = np.unique(labels)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()}, and a classifier needs two or more.")
    return classes


def codes_of(labels: Array, classes: Array) -> Array:
    """Each label's place among the classes, or -1."""
    if (labels.dtype.kind in "OU") != (classes.dtype.kind in "OU"):
        raise ValueError(
            f"y has labels such as {labels[:1].tolist()[0]!r}, but the model's are such as {classes.tolist()[0]!r}."
        )
    codes = np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
    return np.where(classes[codes] == labels, codes, -1)
