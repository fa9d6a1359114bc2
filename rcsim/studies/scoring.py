"""Fitting and scoring an estimator on recordings, and the baselines that it has to beat."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from rcsim.data.categories import decoded
from rcsim.data.labels import label_counts, most_frequent
from rcsim.data.recordings import Recordings
from rcsim.estimators import Classifier, Regressor, unlabelled
from rcsim.estimators.errors import Errors
from rcsim.estimators.regressor import ahead
from rcsim.estimators.washouts import require_rows
from rcsim.layers import Identity, Taps
from rcsim.network import Array
from rcsim.network.rows import blocks, mapped, taken
from rcsim.readouts import Ridge
from rcsim.studies.splits import Split

Model = Regressor | Classifier
Scores = dict[str, float | None]

_LINEAR_TAPS = 40
_LINEAR_COLUMNS = 1000


def fit(model: Model, data: Recordings, *, is_windowed: bool = False) -> Model:
    return model.fit(*arguments(model, data, is_windowed=is_windowed))


def arguments(model: Model, data: Recordings, *, is_windowed: bool = False) -> tuple[Any, Any]:
    """X and y for the model: frames where the columns have names, so that the model keeps those."""
    assert data.targets is not None
    name = data.target_names[0] if data.target_names else None
    labels = data.sequence_labels(is_windowed) if isinstance(model, Classifier) and model.pool else None
    if data.inputs.is_lazy:
        is_flat = data.is_flat and data.targets[0:1].size == 1
        targets = replace(data.inputs, values=data.targets, names=data.target_names or None, is_flat=is_flat)
        return data.inputs, targets if labels is None else pd.Series(labels, name=name)
    names = data.inputs.names
    X = [decoded(part, names, data.inputs.categories) if names else part for part in data.inputs.parts()]
    y: list[Any] = np.split(data.targets, data.inputs.bounds[1:-1])
    if labels is not None:
        return X, pd.Series(labels, name=name)
    if data.is_flat and data.targets[0:1].size == 1:
        y = [pd.Series(part.ravel(), name=name) for part in y]
    elif name is not None:
        y = [pd.DataFrame(part, columns=data.target_names) for part in y]
    return (X, y) if len(X) > 1 else (X[0], y[0])


def predictions(model: Model, data: Recordings, warmup: Recordings | None = None) -> Array:
    """A label or a row of outputs for each row or, with `pool`, a label for each sequence."""
    inputs, before = model._inputs(data.inputs, in_blocks=data.inputs.is_lazy), warmup and warmup.inputs
    if isinstance(model, Classifier):
        return mapped(model._labels_of, model._scores(inputs, before))
    return model._outputs(inputs, before)


@dataclass(frozen=True)
class Exam:
    """The rows of `data` on which a model and its baselines are all scored, and the right answers."""

    data: Recordings
    warmup: Recordings | None
    rows: Array
    truth: Array

    @classmethod
    def of(cls, model: Model, data: Recordings, warmup: Recordings | None = None, *, is_held_out: bool = False) -> Exam:
        signature = model.signature_
        if signature.classes and data.targets is not None:
            data = replace(
                data, targets=mapped(partial(_as_classes, classes=np.array(signature.classes)), data.targets)
            )
        assert data.targets is not None
        if signature.pool:
            labels = data.sequence_labels(bool(signature.window))
            rows = _labelled(model, labels, np.arange(len(data)))
            return cls(data, None, rows, labels[rows])
        washout, horizon = signature.washout if warmup is None else 0, max(signature.horizons)
        name, advice = (
            ("the test part", "Hold out a larger test share, or lower that")
            if is_held_out
            else ("the data", "Give more steps")
        )
        require_rows(data.inputs, washout, horizon, "score", advice, name)
        rows = data.inputs.inner_rows(washout, horizon)
        rows = _labelled(model, data.targets, rows) if signature.classes else rows
        return cls(
            data,
            warmup,
            rows,
            taken(data.targets, rows) if signature.classes else ahead(data.targets, rows, signature.horizons),
        )

    @classmethod
    def held_out(cls, model: Model, split: Split) -> Exam:
        assert split.test is not None
        return cls.of(model, split.test, split.train if split.continues else None, is_held_out=True)

    def answers(self, model: Model) -> Array:
        return taken(predictions(model, self.data, self.warmup), self.rows)

    def scores(self, answers: Array) -> tuple[Scores, list[Scores]]:
        """The accuracy; or the NMSE (None for a constant target) and the RMSE, and those of each output."""
        if self.truth.ndim == 1:
            right = sum(np.count_nonzero(given == wanted) for given, wanted in blocks(answers, self.truth))
            return {"accuracy": float(right / len(self.rows))}, []

        def named(nmse: float, rmse: float) -> Scores:
            return {"nmse": None if np.isnan(nmse) else float(nmse), "rmse": float(rmse)}

        errors = Errors.of(self.truth, answers)
        overall = named(errors.nmse.mean(), np.sqrt(np.square(errors.rmse).mean()))
        return overall, list(map(named, errors.nmse, errors.rmse))

    def results(self, model: Model) -> tuple[Scores, dict[str, Scores]]:
        """The model's scores, and those of each output by its name."""
        overall, each = self.scores(self.answers(model))
        return overall, dict(zip(model.signature_.output_names(), each, strict=False))


def _labelled(model: Model, labels: Array, rows: Array) -> Array:
    if unlabelled.are_allowed(model.readout) and not len(
        rows := rows[unlabelled.is_labelled(labels[rows], model.readout)]
    ):
        raise ValueError("None of the rows to score has a label. Hold out a larger test share, or none.")
    return rows


def _as_classes(labels: Array, classes: Array) -> Array:
    """A file has no types: its "True" is a model's True, and its 1 a model's "1"."""
    if (labels.dtype.kind in "OU") != (classes.dtype.kind == "U"):
        found, places = np.unique(labels, return_inverse=True)
        by_text = {str(each).casefold(): each for each in classes.tolist()}
        labels = np.array([by_text.get(str(each).casefold(), each) for each in found.tolist()], dtype=object)[places]
        if all(label in by_text.values() for label in set(labels)):
            return labels.astype(classes.dtype)
        raise ValueError(f"The data has the labels {found[:9].tolist()}, but the model {classes[:9].tolist()}.")
    return labels


def linear_baseline(model: Model, train: Recordings, is_series: bool) -> Model:
    """A ridge on the latest inputs of a series, or on the row of a table, trained on the same rows."""
    signature = model.signature_
    taps = min(_LINEAR_TAPS, int(np.median(train.inputs.lengths)) // 10, _LINEAR_COLUMNS // train.inputs.channels)
    layer = Taps(taps) if is_series and not signature.pool and taps > 1 else Identity()
    own = model._readout()
    linear = clone(model).set_params(
        layer=layer,
        readout=clone(own).set_params(smoothing=0) if unlabelled.are_allowed(own) else Ridge(shuffle=own.shuffle),
        washout=signature.washout,
        direct=False,
        scale=True,
        precision="float64",
    )
    return fit(linear, train, is_windowed=bool(signature.window))


def naive_baseline(model: Model, train: Recordings, exam: Exam, is_series: bool) -> tuple[str, Array]:
    """In a series, the latest target that is known; otherwise the training part's mean or most frequent class."""
    assert train.targets is not None and exam.data.targets is not None
    signature = model.signature_
    if signature.classes:
        labels = train.sequence_labels(may_be_mixed=True) if signature.pool else train.targets
        if unlabelled.are_allowed(model.readout):
            labels = labels[unlabelled.is_labelled(labels, model.readout)]
        name, usual = "majority", np.array([most_frequent(label_counts(labels))])
    else:
        sums = [(np.nansum(block, axis=0), np.sum(~np.isnan(block), axis=0)) for (block,) in blocks(train.targets)]
        name, usual = "mean", np.divide(*np.sum(sums, axis=0))[None]
    if signature.pool or not is_series:
        return name, mapped(lambda rows: np.repeat(usual, len(rows), axis=0), exam.rows)
    targets, first = exam.data.targets, usual if exam.warmup is None else train.targets[-1:]
    if unlabelled.are_allowed(model.readout) and not signature.classes:
        # The latest target that is known may lie further back.
        known = pd.DataFrame(np.vstack([usual, first, targets])).ffill().to_numpy()
        first, targets = known[1:2], known[2:]

    def latest(rows: Array) -> Array:
        is_first = np.isin(rows, exam.data.inputs.bounds)
        now, before = targets[rows], targets[rows - ~is_first]
        if signature.classes:
            return np.where(is_first, first, before)
        before[is_first] = first
        return np.stack([now if horizon else before for horizon in signature.horizons], axis=2).reshape(len(rows), -1)

    return "persistence", mapped(latest, exam.rows)
