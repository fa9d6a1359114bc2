"""Training on one part of the data and testing on the other, beside the baselines."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from rcsim.data.recordings import Recordings
from rcsim.estimators.washouts import automatic_washout
from rcsim.layers import Taps
from rcsim.studies import scoring, splits, windows
from rcsim.studies.scoring import Exam, Model, Scores
from rcsim.studies.splits import Split


@dataclass(frozen=True)
class Holdout:
    """How a test part is held out for a `model`, in the terms of `splits.split`. `window` is (length, hop)."""

    model: Model
    share: float
    kind: str | None
    has_time: bool = False
    window: tuple[int, int] | None = None
    sequence_column: str | None = None

    @property
    def is_series(self) -> bool:
        return self.has_time or bool(why_order_matters(self.model, self.window))

    @property
    def is_pooled(self) -> bool:
        return bool(getattr(self.model, "pool", None))

    def split(self, data: Recordings) -> Split:
        return splits.split(
            data,
            self.share,
            self.kind,
            self.model.random_state,
            is_series=self.is_series,
            order_matters=why_order_matters(self.model, self.window),
            is_pooled=self.is_pooled,
            window=self.window[0] if self.window else 0,
            shortest=self._shortest(data),
        )

    def _shortest(self, data: Recordings) -> int:
        """A test on a sequence that is little more than its washout would say nothing."""
        if self.is_pooled:
            return self.window[0] if self.window else 0
        given = self.model.washout
        washout = max(automatic_washout(data.inputs.lengths), given if isinstance(given, int) else 0)
        horizons = np.ravel(getattr(self.model, "horizon", 0))
        return 2 * washout + max((int(each) for each in horizons if isinstance(each, Integral)), default=0) + 1

    def windowed(self, split: Split) -> Split:
        """After the split, so that no window of the test part overlaps one that is trained on.

        A model that does not pool is tested as it will be used, on the recordings themselves.
        """
        if self.window is None:
            return split
        split = replace(split, train=windows.with_folds(split.train, *self.window, self.model.random_state))
        if split.test is None or not self.is_pooled:
            return split
        return replace(
            split, test=windows.fitting(split.test, self.window[0]).windows(*self.window, "test steps"), warmup=None
        )

    def noted(self, model: Model, data: Recordings) -> Model:
        """The fitted model, which now remembers how its data was laid out, cut and filled."""
        model.signature_ = replace(
            model.signature_, sequence_column=self.sequence_column, window=self.window, fill=data.fill, width=data.width
        )
        return model


def why_order_matters(model: Model, window: tuple[int, int] | None) -> str | None:
    layer = model._layer()
    if layer.has_state:
        return f"{type(layer).__name__} remembers earlier rows"
    if np.any(getattr(model, "horizon", 0)):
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


def examine(model: Model, split: Split, is_series: bool) -> Outcome:
    """Scores a model that was fitted on the split's training part."""
    exam = Exam.held_out(model, split)
    scores, by_output = exam.results(model)
    name, naive = scoring.naive_baseline(model, split.train, exam, is_series)
    linear = scoring.linear_baseline(model, split.train, is_series)
    return Outcome(
        scored=len(exam.rows),
        scores=scores,
        by_output=by_output,
        baselines={name: exam.scores(naive)[0], "linear": exam.results(linear)[0]},
        taps=linear.layer.delays if isinstance(linear.layer, Taps) else 1,
    )
