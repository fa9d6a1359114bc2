"""Training on one part of the data and testing on the other, beside the baselines."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rcsim.component import clone
from rcsim.layers import Identity, Taps
from rcsim.readouts import Ridge
from rcsim.splits.holding import Split
from rcsim.trained.exams import Exam
from rcsim.trained.record import Trained
from rcsim.trained.tasks import Scores
from rcsim.training.drawing import train
from rcsim.training.plan import Plan

_LINEAR_TAPS = 40
_LINEAR_COLUMNS = 1000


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
