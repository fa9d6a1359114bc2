"""Training on one part of the data and testing on the other, beside the baselines."""

from __future__ import annotations

from dataclasses import dataclass, replace

from rcsim.layers import Taps
from rcsim.studies import scoring
from rcsim.studies.scoring import Exam, Model, Scores
from rcsim.studies.splits import Split


@dataclass(frozen=True)
class Outcome:
    """`scored` counts rows, or sequences with `pool`. `taps` is how many steps the linear baseline saw."""

    scored: int
    scores: Scores
    by_output: dict[str, Scores]
    baselines: dict[str, Scores]
    taps: int


def windowed(split: Split, length: int, hop: int) -> Split:
    """After the split, so that no window of the test part overlaps one that is trained on."""
    test = None if split.test is None else split.test.windows(length, hop, "test steps")
    return replace(split, train=split.train.windows(length, hop, "training steps"), test=test, continues=False)


def examine(model: Model, split: Split, is_series: bool) -> Outcome:
    """Scores a model that was fitted on the split's training part."""
    assert split.test is not None
    exam = Exam.of(model, split.test, split.train if split.continues else None, is_held_out=True)
    answers = exam.answers(model)
    name, naive = scoring.naive_baseline(model, split.train, exam, is_series)
    linear = scoring.linear_baseline(model, split.train, is_series)
    return Outcome(
        scored=len(exam.rows),
        scores=exam.scores(answers),
        by_output=exam.by_output(model, answers),
        baselines={name: exam.scores(naive), "linear": exam.scores(exam.answers(linear))},
        taps=linear.layer.delays if isinstance(linear.layer, Taps) else 1,
    )
