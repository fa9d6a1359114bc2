"""Training on one part of the data and testing on the other, beside the baselines."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rcsim.data.recordings import Recordings
from rcsim.layers import Taps
from rcsim.studies import scoring, splits
from rcsim.studies.scoring import Exam, Model, Scores
from rcsim.studies.splits import Split


@dataclass(frozen=True)
class Holdout:
    """How a test part is held out, in the terms of `splits.split`. `window` is (length, hop)."""

    share: float
    kind: str | None
    seed: int
    is_series: bool
    order_matters: str | None
    window: tuple[int, int] | None
    sequence_column: str | None = None

    def split(self, data: Recordings, share: float | None = None) -> Split:
        return splits.split(
            data,
            self.share if share is None else share,
            self.kind,
            self.seed,
            is_series=self.is_series,
            order_matters=self.order_matters,
            is_windowed=bool(self.window),
        )

    def windowed(self, split: Split) -> Split:
        """After the split, so that no window of the test part overlaps one that is trained on."""
        if self.window is None:
            return split
        test = None if split.test is None else split.test.windows(*self.window, "test steps")
        return replace(split, train=split.train.windows(*self.window, "training steps"), test=test, continues=False)

    def noted(self, model: Model) -> Model:
        """The fitted model, which now remembers how its data was cut."""
        model.signature_ = replace(model.signature_, sequence_column=self.sequence_column, window=self.window)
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
