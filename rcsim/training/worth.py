"""Whether a model in few bits is still worth having: clearly better than a constant, as the float model is."""

from __future__ import annotations

import numpy as np

from rcsim import progress
from rcsim.data.examples import Examples
from rcsim.data.sequences import Sequences
from rcsim.network import Array
from rcsim.network.rows import taken
from rcsim.trained.exams import Exam
from rcsim.trained.ranges import is_generator
from rcsim.trained.record import Trained
from rcsim.training.parameters import decoded

# Of what the float model gains over a constant, at least this share must be left.
_LEFT = 0.1
# The most that a generator's swing may be off.
SWING = 0.5


def is_none(loss: float, exact: float, chance: float) -> bool:
    """From the losses in few bits, in floats and of a constant. Where floats gain nothing, it must be far worse."""
    if exact < (1 - _LEFT) * chance:
        return chance - loss < _LEFT * (chance - exact)
    return loss > (1 + _LEFT) * max(exact, chance) > 0


def swing_miss(outputs: Array, wanted: Array) -> float:
    """By what share a generator's swing is off in the end. Two runs drift apart, so steps cannot be compared."""
    own, theirs = (np.nanstd(each[len(each) // 2 :], axis=0) for each in (outputs, wanted))
    return float(np.abs(own[theirs > 0] / theirs[theirs > 0] - 1).max(initial=0))


def why_none(result: Trained, exam: Exam, *, has_targets: bool = True) -> str | None:
    """The `exam` is the float model's."""
    task, chance = exam.model.task, exam.model.task.chance(exam.truth, exam.weights)
    subject = f"In {decoded(result.parameters.only('precision'))['precision']} this model"
    advice = "Use more bits, or fit in this precision without a layer, so that one is chosen for it."
    if is_generator(exam.model.network, exam.data.inputs.values) and not task.has_scores:
        with progress.withholding():
            is_lost = swing_miss(exam.answers(result), exam.truth) > SWING > swing_miss(exam.answers(), exam.truth)
        return (
            f"{subject} no longer generates: it swings far less than the float model, or far more. {advice}"
            if is_lost
            else None
        )

    def loss_of(answers: Array) -> float:
        return task.loss(exam.results(answers)[0]) or 0

    with progress.withholding():
        if not is_none(loss := loss_of(exam.answers(result)), 0, chance):
            return None
        if not is_none(loss, exact := loss_of(exam.answers()) if has_targets else 0, chance):
            return None
    against = f"where the float model's is {exact:.3g}" if has_targets else "against the float model's answers"
    return (
        f"{subject} is worse than a constant, or hardly better: its {task.error_name} is {loss:.3g} {against}. {advice}"
    )


def why_unlike(result: Trained, exact: Trained, inputs: Sequences) -> str | None:
    """Without targets, the float model's answers stand in for them."""
    if exact.task.unit == "sequences" and inputs.form == "one":
        return None
    rows = scored_rows(exact, inputs)
    exam = Exam(exact, Examples.of(inputs), None, rows, taken(exact.answers(inputs), rows))
    return why_none(result, exam, has_targets=False)


def scored_rows(model: Trained, inputs: Sequences) -> Array:
    if model.task.pool:
        return np.arange(len(model.task.pace.over(inputs.bounds)))
    return inputs.inner_rows(model.signature.washout)
