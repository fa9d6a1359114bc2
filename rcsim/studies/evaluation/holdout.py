"""Training on one part of the data and testing on the other, beside the baselines."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rcsim.component import clone
from rcsim.data.examples import Examples
from rcsim.layers import Identity, Taps
from rcsim.readouts import Ridge
from rcsim.studies.evaluation import splits, windows
from rcsim.studies.evaluation.splits import Split
from rcsim.trained.exams import Exam
from rcsim.trained.record import Trained
from rcsim.trained.tasks import Scores
from rcsim.training.drawing import train
from rcsim.training.plan import Plan, automatic_washout

_LINEAR_TAPS = 40
_LINEAR_COLUMNS = 1000


@dataclass(frozen=True)
class Holdout:
    """How a test part is held out for a `plan`, in the terms of `splits.split`. `window` is (length, hop)."""

    plan: Plan
    share: float
    kind: str | None
    has_time: bool = False
    window: tuple[int, int] | None = None

    @property
    def is_series(self) -> bool:
        return self.has_time or bool(why_order_matters(self.plan, self.window))

    def split(self, data: Examples) -> Split:
        return splits.split(
            data,
            self.share,
            self.kind,
            self.plan.random_state,
            is_series=self.is_series,
            order_matters=why_order_matters(self.plan, self.window),
            is_pooled=bool(self.plan.task.pool),
            window=self.window[0] if self.window else 0,
            shortest=self._shortest(data),
        )

    def _shortest(self, data: Examples) -> int:
        """A test on a sequence that is little more than its washout would say nothing."""
        if self.plan.task.pool:
            return self.window[0] if self.window else 0
        given = self.plan.washout
        washout = max(automatic_washout(data.inputs.lengths), given if isinstance(given, int) else 0)
        return 2 * washout + max(self.plan.task.horizons) + 1

    def windowed(self, split: Split) -> Split:
        """After the split, so that no window of the test part overlaps one that is trained on.

        A model that does not pool is tested as it will be used, on the recordings themselves.
        """
        if self.window is None:
            return split
        split = replace(split, train=windows.with_folds(split.train, *self.window, self.plan.random_state))
        if split.test is None or not self.plan.task.pool:
            return split
        return replace(
            split, test=windows.fitting(split.test, self.window[0]).windows(*self.window, "test steps"), warmup=None
        )


def why_order_matters(plan: Plan, window: tuple[int, int] | None) -> str | None:
    if plan.layer.has_state:
        return f"{type(plan.layer).__name__} remembers earlier rows"
    if any(plan.task.horizons):
        return "--horizon needs their order"
    return "--window needs their order" if window else None


@dataclass(frozen=True)
class Outcome:
    """`scored` counts rows, or sequences with `pool`. `taps` is how many steps the linear baseline saw."""

    scored: int
    scores: Scores
    by_output: dict[str, Scores]
    baselines: dict[str, Scores]
    taps: int


def exam_of(model: Trained, split: Split) -> Exam:
    assert split.test is not None
    warmup = None if model.task.pool else split.warmup
    return Exam.of(model, split.test, warmup, "the test part", "Hold out a larger test share, or lower that")


def examine(model: Trained, plan: Plan, split: Split, is_series: bool) -> Outcome:
    """Scores a model that was fitted on the split's training part by this plan.

    The linear baseline is a ridge on the latest inputs of a series, or on the row of a table.
    """
    exam, inputs, own = exam_of(model, split), split.train.inputs, plan.readout
    scores, by_output = exam.results(exam.answers())
    name, naive = exam.naive(split.train, is_series)
    taps = min(_LINEAR_TAPS, int(np.median(inputs.lengths)) // 10, _LINEAR_COLUMNS // inputs.channels)
    taps = max(taps, 1) if is_series and not model.task.pool else 1
    linear = {
        "layer": Taps(taps) if taps > 1 else Identity(),
        "readout": clone(own, smoothing=0) if own.uses_unlabelled else Ridge(shuffle=own.shuffle),
        "washout": model.signature.washout,
        "direct": False,
        "scale": True,
        "precision": "float64",
    }
    rival = train(Plan.of(plan.task, {**plan.given, **linear}), split.train).trained
    baselines = {name: exam.results(naive)[0], "linear": exam.results(exam.answers(rival))[0]}
    return Outcome(len(exam.rows), scores, by_output, baselines, taps)
