"""Fitting and scoring an estimator on recordings, and the baselines that it has to beat."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from rcsim.data.labels import label_counts, most_frequent
from rcsim.data.recordings import Recordings
from rcsim.data.sequences import Sequences
from rcsim.estimators import Classifier, Regressor, unlabelled
from rcsim.estimators.errors import Errors
from rcsim.estimators.regressor import ahead
from rcsim.estimators.washouts import require_rows
from rcsim.layers import Identity, Taps
from rcsim.network import Array
from rcsim.network.rows import are_lazy, block_length, blocks, joined, made, mapped, slices, taken
from rcsim.readouts import Ridge
from rcsim.studies.splits import Split

Model = Regressor | Classifier
Scores = dict[str, float | None]

_LINEAR_TAPS = 40
_LINEAR_COLUMNS = 1000


def fit(model: Model, data: Recordings, *, is_windowed: bool = False) -> Model:
    return model.fit(*arguments(model, data, is_windowed=is_windowed))


def arguments(model: Model, data: Recordings, *, is_windowed: bool = False) -> tuple[Any, Any]:
    """X and y for the model, with the names of their columns."""
    assert data.targets is not None
    inputs, name = replace(data.inputs, form="list"), data.target_names[0] if data.target_names else None
    if isinstance(model, Classifier) and model.pool:
        return inputs, pd.Series(data.sequence_labels(is_windowed), name=name)
    is_flat = data.is_flat and data.targets[0:1].size == 1
    return inputs, Sequences(data.targets, inputs.bounds, "list", data.target_names or None, is_flat)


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
            rows, truth = _with_targets(model, np.arange(len(data)), labels, is_held_out)
            return cls(data, None, rows, truth)
        washout, horizon = signature.washout if warmup is None else 0, max(signature.horizons)
        name, advice = (
            ("the test part", "Hold out a larger test share, or lower that")
            if is_held_out
            else ("the data", "Give more steps")
        )
        require_rows(data.inputs, washout, horizon, "score", advice, name)
        rows = data.inputs.inner_rows(washout, horizon)
        truth = taken(data.targets, rows) if signature.classes else ahead(data.targets, rows, signature.horizons)
        return cls(data, warmup, *_with_targets(model, rows, truth, is_held_out))

    @classmethod
    def held_out(cls, model: Model, split: Split) -> Exam:
        assert split.test is not None
        return cls.of(model, split.test, split.warmup, is_held_out=True)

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
        overall = named(errors.nmse.mean(), np.hypot.reduce(errors.rmse / np.sqrt(len(errors.rmse))))
        return overall, list(map(named, errors.nmse, errors.rmse))

    def results(self, model: Model) -> tuple[Scores, dict[str, Scores]]:
        """The model's scores, and those of each output by its name."""
        overall, each = self.scores(self.answers(model))
        return overall, dict(zip(model.signature_.output_names(), each, strict=False))


def _is_known(model: Model, targets: Array) -> Array:
    """For each label or number, whether it was measured."""
    return unlabelled.is_labelled(targets, model.readout) if targets.ndim == 1 else ~np.isnan(targets)


def _with_targets(model: Model, rows: Array, truth: Array, is_held_out: bool) -> tuple[Array, Array]:
    """Those of the rows that have a target, and their truth."""

    def kept(block: slice, wanted: slice = slice(None)) -> Array:
        is_known = _is_known(model, truth[block])
        return block.start + np.flatnonzero(is_known if is_known.ndim == 1 else is_known.any(axis=1))[wanted]

    readers = [partial(kept, block) for block in slices(len(rows), block_length(truth))]
    places = joined([made(len(read()), read, are_lazy(truth)) for read in readers])
    if not len(places):
        advice = " Hold out a larger test share, or none." if is_held_out else ""
        raise ValueError(f"None of the rows to score has a target.{advice}")
    known = truth if len(places) == len(rows) else taken(truth, places)  # `places` goes on reading `truth`.
    if known.dtype == object:
        known = mapped(lambda labels: np.array(labels.tolist()), known)
    return rows if len(places) == len(rows) else taken(rows, places), known


def _as_classes(labels: Array, classes: Array) -> Array:
    """A file has no types: its "True" is a model's True, and its 1 a model's "1"."""
    places, found = pd.factorize(labels)
    if all(isinstance(each, str) == (classes.dtype.kind == "U") for each in found.tolist()):
        return labels
    by_text = {str(each).casefold(): each for each in classes.tolist()}
    if not all(str(each).casefold() in by_text for each in found.tolist()):
        raise ValueError(
            f"The data has the labels {np.sort(found)[:9].tolist()}, but the model {classes[:9].tolist()}."
        )
    own = np.array([*(by_text[str(each).casefold()] for each in found.tolist()), None], dtype=object)[places]
    return own if (places < 0).any() else own.astype(classes.dtype)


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
        labels = _with_targets(model, labels, labels, False)[1]
        name, usual = "majority", np.array([most_frequent(label_counts(labels))])
    else:
        name, usual = "mean", unlabelled.moments(train.targets).mean[None]
    if signature.pool or not is_series:
        return name, mapped(lambda rows: np.repeat(usual, len(rows), axis=0), exam.rows)
    history, rows = replace(exam.data.inputs, values=exam.data.targets), exam.rows
    if exam.warmup is not None:
        assert exam.warmup.targets is not None
        history, places = history.after(replace(exam.warmup.inputs, values=exam.warmup.targets), "warmup")
        rows = taken(places, rows)
    targets = history.values
    if not all(_is_known(model, block).all() for (block,) in blocks(targets)):
        owners = np.repeat(np.arange(len(history)), history.lengths)
        steps = np.where(_is_known(model, targets[:]).T, np.arange(len(targets)), -1).T
        steps = np.maximum.accumulate(steps, axis=0)
        is_own = (history.bounds[owners] <= steps.T).T
        targets = np.where(is_own, np.take_along_axis(targets[:], steps, axis=0), usual)

    def latest(rows: Array) -> Array:
        is_first = np.isin(rows, history.bounds)
        now, before = targets[rows], targets[rows - ~is_first]
        if signature.classes:
            return np.where(is_first, usual, before)
        before[is_first] = usual
        return np.stack([now if horizon else before for horizon in signature.horizons], axis=2).reshape(len(rows), -1)

    return "persistence", mapped(latest, rows)
