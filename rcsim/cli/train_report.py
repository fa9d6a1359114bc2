"""What the page of `rcsim train --report` shows, gathered from the model and its data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rcsim import progress
from rcsim.data.examples import Examples
from rcsim.studies.evaluation.contest import Contest, Outcome
from rcsim.trained.exams import Exam
from rcsim.trained.record import Trained
from rcsim.trained.tasks import Scores
from rcsim.training.plan import Plan

if TYPE_CHECKING:
    from rcsim.reports.training import Classification, Regression, States

# The states are run for at most so many steps, values and sequences.
_STEPS, _VALUES, _SEQUENCES = 2000, 4_000_000, 8
_TABLE_ROWS = 400


def contenders(outcome: Outcome) -> dict[str, Scores]:
    """The scores of the model and its baselines, by the names that a user sees."""
    linear = f"linear, {outcome.taps} taps" if outcome.taps > 1 else "linear"
    baselines = {linear if name == "linear" else name: scores for name, scores in outcome.baselines.items()}
    return {"model": outcome.scores} | baselines


def page(
    model: Trained,
    plan: Plan,
    contest: Contest,
    outcome: Outcome | None,
    trials: pd.DataFrame | None,
    facts: Mapping[str, str],
    verdict: str | None,
) -> bytes:
    """Without an `outcome`, the page shows the fit to the training part."""
    from rcsim.reports import training

    split, is_series, signature = contest.used, contest.splitter.is_series, model.signature
    is_shuffled = split.kind == "random" and split.unit == "rows"
    # Training and testing have given their warnings about these same runs.
    with progress.withholding():
        scored = outcome or contest.outcome(model, plan)
        result = _result(contest.exam(model), scored, is_series and not is_shuffled)
        states = _states(model, split.train, is_series)
    text = training.page(
        facts,
        contenders(scored),
        result,
        states,
        trials,
        unit="rows" if not signature.pool else "windows" if signature.window else "sequences",
        is_tested=outcome is not None,
        verdict=verdict,
    )
    # A file's name need not be valid Unicode.
    return text.encode(errors="replace")


def _result(exam: Exam, outcome: Outcome, is_in_order: bool) -> Regression | Classification:
    from rcsim.reports.training import Classification, Regression

    signature, answers, steps = exam.model.signature, exam.answers()[:], None
    if is_in_order and not signature.pool:
        steps = exam.data.rows[exam.rows] if len(exam.data) == 1 else exam.rows
    if not exam.model.task.has_labels:
        return Regression(
            exam.truth[:], answers, steps, signature.target_names(), signature.horizons, outcome.by_output
        )
    # The test part may hold a class that the training part lacks.
    labels = np.asarray(exam.data.classes)
    classes = np.union1d(np.array(signature.classes), labels[exam.truth])
    truth, answers = np.searchsorted(classes, labels[exam.truth]), np.searchsorted(classes, labels[answers])
    return Classification(truth, answers, steps, [str(label) for label in classes.tolist()])


def _states(model: Trained, train: Examples, is_series: bool) -> States:
    from rcsim.reports.pages import evenly
    from rcsim.reports.training import States

    inputs, most = train.inputs, max(2, min(_STEPS, _VALUES // model.network.readout.inputs))
    if is_series:
        chosen = evenly(len(inputs), min(_SEQUENCES, max(1, most // int(np.median(inputs.lengths)))))
        shown = train.spanning(
            inputs.bounds[chosen], np.minimum(inputs.lengths[chosen], most), train.keys[chosen]
        ).inputs
    else:
        order = np.argsort(train.targets.reshape(len(train.targets), -1)[:, 0], kind="stable")
        rows = order[evenly(len(order), min(most, _TABLE_ROWS))]
        shown = train.taken(rows, [len(rows)], train.keys[:1]).inputs
    names, starts = model.signature.input_names(inputs.channels), shown.bounds[:-1] if is_series else None
    return States(shown.values, names, model.states(shown), starts, model.signature.washout)
