"""Data that many models are trained and judged on, each in the same way."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from rcsim import checks, metrics
from rcsim.data.recordings import Recordings
from rcsim.data.sequences import as_targets
from rcsim.data.stored import in_memory
from rcsim.estimators import Classifier, overflows, unlabelled
from rcsim.estimators.classifier import target_names
from rcsim.fixed import Fixed
from rcsim.studies import scoring
from rcsim.studies.holdout import Holdout
from rcsim.studies.scoring import Exam, Model
from rcsim.studies.splits import Split

Metric = Callable[[Any, Any], float]

# Of the training part, for choices that need real predictions.
_VALIDATION_SHARE = 0.25


@dataclass(frozen=True)
class Task:
    """`parts` is the split as it was made, before any windows. Without a `metric`: NMSE, or the share misclassified."""

    model: Model
    parts: Split
    holdout: Holdout
    metric: Metric | None = None

    @classmethod
    def of_arrays(cls, model: Model, X: Any, y: Any, test: float, metric: Metric | str | None) -> Task:
        if checks.number("test", test, 0, 1, above=True) == 1:
            raise ValueError("test=1 leaves nothing to train on. It is the share to hold out, such as 0.2.")
        if not callable(metric) and metric is not None:
            metric = getattr(
                metrics, checks.choice("metric", metric, metrics.__all__, also="a function of (y, prediction)")
            )
        X, y = in_memory(X, "X", "A study"), in_memory(y, "y", "A study")
        holdout = Holdout(model, test, None)
        return cls(model, holdout.split(_recordings(model, X, y)), holdout, metric)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "model" not in (old := vars(state["holdout"])):  # A study in a pickle of version 1.
            parts = state["parts"]
            holdout = Holdout(state["model"], old["share"], old["kind"], old["is_series"], old["window"])
            parts = replace(parts, warmup=parts.train if parts.continues else None)
            state = {"model": state["model"], "parts": parts, "holdout": holdout, "metric": state["metric"]}
        vars(self).update(state)

    @property
    def metric_name(self) -> str:
        if self.metric is None:
            return "share misclassified" if isinstance(self.model, Classifier) else "NMSE"
        name = getattr(self.metric, "__name__", "error")
        return name.upper() if name in ("nmse", "nrmse", "rmse") else "error" if name == "<lambda>" else name

    @cached_property
    def used(self) -> Split:
        return self.holdout.windowed(self.parts)

    @cached_property
    def validation(self) -> Task:
        """The same task within the training part."""
        # One recording may be all that is left, and its rows cannot be drawn at random.
        kind = None if self.holdout.kind == "random" and self.parts.unit == "sequences" else self.holdout.kind
        holdout = replace(self.holdout, share=_VALIDATION_SHARE, kind=kind)
        return Task(self.model, holdout.split(self.parts.train), holdout, self.metric)

    @cached_property
    def training(self) -> Task:
        """The same task, judged on the very rows that it is trained on."""
        return replace(self, parts=replace(self.parts, test=self.parts.train, warmup=None))

    @cached_property
    def examples(self) -> tuple[Any, Any]:
        """X and y of the training part."""
        return scoring.arguments(self.model, self.used.train, is_windowed=bool(self.holdout.window))

    def fit(self, model: Model, client: Any = None) -> Model:
        return self.noted(model.fit(*self.examples, client=client))

    def noted(self, model: Model) -> Model:
        return self.holdout.noted(model, self.parts.train)

    def quantize(self, model: Model, fixed: Fixed, *, refit: bool) -> Model:
        return model.quantize(fixed, *self.examples[: 1 + refit])

    def error(self, model: Model) -> float:
        """On the held-out part."""
        exam = Exam.held_out(model, self.used)
        truth, answers = exam.truth, exam.answers(model)
        if truth.ndim == 1:
            return float(self.metric(truth, answers) if self.metric else np.mean(truth != answers))
        if self.metric is None:
            if (error := exam.scores(answers)[0]["nmse"]) is None:
                raise ValueError('The target is constant in the test part, so it has no NMSE. Use metric="rmse".')
            return error
        if not (is_known := ~np.isnan(truth)).all():
            pairs = zip(truth.T, answers.T, is_known.T, strict=True)
            if not (is_whole := is_known.all(axis=1)).any():
                return float(np.mean([self.metric(wanted[rows], given[rows]) for wanted, given, rows in pairs]))
            truth, answers = truth[is_whole], answers[is_whole]
        return float(self.metric(model.signature_.shaped(truth), model.signature_.shaped(answers)))

    def overflows(self, model: Model) -> dict[str, int]:
        """On the held-out part, by signal."""
        exam, counted = Exam.held_out(model, self.used), partial(overflows.counted, model.network_, model.washout_)
        if exam.warmup is None:
            return counted(exam.data.inputs)
        before, after = counted(exam.warmup.inputs), counted(exam.data.inputs.after(exam.warmup.inputs, "warmup")[0])
        return {name: count - before[name] for name, count in after.items()}


def _recordings(model: Model, X: Any, y: Any) -> Recordings:
    inputs = model._first_inputs(X)
    names: tuple[str, ...]
    if isinstance(model, Classifier):
        labels = model._labels(y, inputs)
        if not (is_known := unlabelled.some_labels(y, inputs, bool(model.pool), None)[1]).all():
            labels = np.where(is_known, labels.astype(object), np.array(None))
        targets = np.repeat(labels, inputs.lengths) if model.pool else labels
        names, is_flat = target_names(y) or (), True
    else:
        given = as_targets(y, inputs, gaps=True)
        targets, names, is_flat = given.values, given.names or (), given.is_flat
        inputs = replace(inputs, units=inputs.units | given.units)
    return Recordings(inputs, targets, names, np.arange(len(inputs)), np.arange(len(targets)), is_flat)
