"""The user's class labels, which stay what they are, as classes and each label's place among them."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from rcsim.data import stored
from rcsim.data.sequences import Sequences, require_same_lengths, split_like
from rcsim.network import Array
from rcsim.network.rows import are_lazy, blocks, joined, made, mapped

# The place of a label that is missing.
UNKNOWN = -1


def given_labels(y: Any, inputs: Sequences, per_sequence: bool) -> Array:
    """One label for each row of the inputs, and read in blocks if those are; or one for each of their sequences."""
    if per_sequence and y is not None:
        if isinstance(y, list | tuple) and any(np.size(label) != 1 for label in y):
            raise ValueError("With pool, y has one label for each sequence, not one for each step.")
        labels = _flat(y if isinstance(y, list | tuple) else stored.loaded(y, "y"))
        if len(labels) != len(inputs):
            raise ValueError(f"X has {len(inputs)} sequences, but y has {len(labels)} labels.")
        return labels
    return inputs.in_own_order(_row_labels(y, inputs.as_given()))


def _row_labels(y: Any, inputs: Sequences) -> Array:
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


def name_of(y: Any) -> tuple[str, ...] | None:
    """The labels' own name, as a Series has it. An HDF5 dataset's is only its path."""
    first = y[0] if isinstance(y, list) else y
    name = None if stored.on_disk(first) else getattr(first, "name", None)
    return (name,) if isinstance(name, str) else None


def coded(labels: Array, marker: Any = None) -> tuple[Array, Array]:
    """The place of each label, and the sorted classes. None, NaN and the `marker` are no labels."""
    is_known = mapped(lambda some: are_labels(some, marker), labels)
    real = next((some[known][:1] for some, known in blocks(labels, is_known) if known.any()), None)
    if real is None:
        return mapped(lambda known: np.full(len(known), UNKNOWN), is_known), np.empty(0, np.int8)
    filled = mapped(lambda some, known: some if known.all() else np.where(known, some, real), labels, is_known)
    checked = made(len(filled), lambda rows: _checked(filled[rows], rows.start), are_lazy(filled))
    classes = class_list(reduce(np.union1d, (block for (block,) in blocks(checked))))
    return mapped(lambda some, known: np.where(known, classes.searchsorted(some), UNKNOWN), checked, is_known), classes


def are_labels(values: Array, marker: Any) -> Array:
    """A file has no types, so the marker -1 matches the text "-1" too."""
    is_missing = pd.isna(values)
    return ~(is_missing if marker is None else is_missing | pd.Index(values, object).isin([marker, str(marker)]))


def class_list(labels: Any) -> Array:
    labels = np.asarray(list(labels) if isinstance(labels, set) else labels)
    labels = labels.astype(object) if labels.dtype.kind == "T" else labels
    if labels.dtype.kind not in "biufU" and not all(isinstance(label, str) for label in labels):
        raise ValueError(f"Unknown label type: {labels.dtype}. Labels are whole numbers, booleans or text.")
    return np.unique(labels)


def places_of(labels: Array, classes: Array) -> Array:
    """Each label's place among the sorted classes, or `UNKNOWN`."""
    if not len(labels):
        return np.empty(0, np.intp)
    if _are_text(labels) != _are_text(classes):
        raise ValueError(
            f"y has labels such as {labels[:1].tolist()[0]!r}, but the model's are such as {classes.tolist()[0]!r}."
        )
    places = np.minimum(np.searchsorted(classes, labels), len(classes) - 1)
    return np.where(classes[places] == labels, places, UNKNOWN)


def typed_like(labels: Array, classes: Array) -> Array:
    """A file has no types: its "True" is a model's True, and its 1 a model's "1"."""
    if _are_text(labels) == _are_text(classes):
        return labels
    by_text = {str(each).casefold(): each for each in classes.tolist()}
    if not all(str(each).casefold() in by_text for each in labels.tolist()):
        raise ValueError(f"The data has the labels {labels[:9].tolist()}, but the model {classes[:9].tolist()}.")
    return np.array([by_text[str(each).casefold()] for each in labels.tolist()], classes.dtype)


def _are_text(labels: Array) -> bool:
    return labels.dtype.kind in "OU"


def _flat(labels: Any) -> Array:
    """Whole numbers and text stay so beside a missing label, which NumPy would make floats of, or the text "nan"."""
    array = np.asarray(labels)
    if np.ma.is_masked(labels):
        array = np.array(labels, object)
        array[np.ma.getmask(labels)] = None
    elif array.dtype.kind == "T" or (isinstance(labels, list | tuple) and array.dtype.kind == "U" and "nan" in array):
        array = np.array(labels, object)
    elif isinstance(labels, pd.Series) and array.dtype.kind == "f" and labels.dtype.kind != "f":
        array = labels.astype(object).to_numpy()
    if array.ndim == 1 and array.dtype.kind != "c":
        return array
    from sklearn.utils.validation import column_or_1d

    return column_or_1d(array, warn=True)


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
                raise ValueError(f"y has infinity in row {first + row}.")
            raise ValueError(
                f"Unknown label type: continuous. y has {labels[row]} in row {first + row}, and a class is a "
                "whole number or text. For a quantity, use regression."
            )
    return labels
