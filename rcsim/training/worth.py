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


def is_none(loss: float, exact: float, chance: float) -> bool:
    """From the losses in few bits, in floats and of a constant. Where floats gain nothing, it must be far worse."""
    if exact < (1 - _LEFT) * chance:
        return chance - loss < _LEFT * (chance - exact)
    return loss > (1 + _LEFT) * max(exact, chance) > 0


def why_none(result: Trained, exam: Exam, *, has_targets: bool = True) -> str | None:
    """The `exam` is the float model's. Two generators drift apart however alike they are, so those are not judged."""
    task, chance = exam.model.task, exam.model.task.chance(exam.truth)
    if is_generator(exam.model.network, exam.data.inputs.values):
        return None

    def loss_of(answers: Array) -> float:
        return task.loss(task.scores(exam.truth, answers)[0]) or 0

    with progress.withholding():
        if not is_none(loss := loss_of(exam.answers(result)), 0, chance):
            return None
        if not is_none(loss, exact := loss_of(exam.answers()) if has_targets else 0, chance):
            return None
    fixed = decoded(result.parameters.only("precision"))["precision"]
    against = f"where the float model's is {exact:.3g}" if has_targets else "against the float model's answers"
    return (
        f"In {fixed} this model is worse than a constant, or hardly better: its {task.error_name} is {loss:.3g} "
        f"{against}. Use more bits, or fit in this precision without a layer, so that one is chosen for it."
    )


def why_unlike(result: Trained, exact: Trained, inputs: Sequences) -> str | None:
    """Without targets, the float model's answers stand in for them."""
    if exact.task.pool and inputs.form == "one":
        return None
    rows = scored_rows(exact, inputs)
    exam = Exam(exact, Examples.of(inputs), None, rows, taken(exact.answers(inputs), rows))
    return why_none(result, exam, has_targets=False)


def scored_rows(model: Trained, inputs: Sequences) -> Array:
    return np.arange(len(inputs)) if model.task.pool else inputs.inner_rows(model.signature.washout)
