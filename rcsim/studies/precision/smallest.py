"""The cheapest word lengths that keep a model within an error."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rcsim import checks, progress
from rcsim.component import clone
from rcsim.estimators import Estimator
from rcsim.fixed import Fixed, bytes_by_part
from rcsim.fixed.settings import asked_for, changed, word_of
from rcsim.network import Format
from rcsim.studies.evaluation.contest import Contest
from rcsim.studies.evaluation.fits import choosing_alpha, quietly, side_by_side

# Those that take the most memory first, while the most error is left to spend.
_ORDER = ("weights", "readout", "states", "inputs", "outputs")
_DEFAULT_LOSS = 1.5
# A longer word for one signal may allow much shorter ones for the others, so several models are shortened.
_STARTS = 3


def smallest(contest: Contest, exact: Estimator, starts: Sequence[Estimator], max_error: float | None) -> Estimator:
    """`starts` are fixed-point models with good settings, of rising word length, and `exact` a float one."""
    with quietly():
        limit = (
            _DEFAULT_LOSS * _validated(contest, exact)
            if max_error is None
            else checks.number("max_error", max_error, 0)
        )
        errors = side_by_side(lambda model: _validated(contest, model), starts)
        passing = [model for model, error in zip(starts, errors, strict=True) if error <= limit]
        if not passing:
            best = min(range(len(starts)), key=errors.__getitem__)
            raise ValueError(
                f"No word length in this study keeps within a validation error of {limit:.3g}: the best is "
                f"{errors[best]:.3g}, with {_fixed(starts[best]).bits} bits. "
                "Allow more, or study longer words or more units."
            )
        model = min(side_by_side(lambda start: _shortened(contest, start, limit), passing[:_STARTS]), key=_cost)
        error = contest.error(model.trained_)
    if max_error is not None and error > limit:
        kept = f"The smallest model keeps within {limit:.3g} on the validation data"
        progress.warn(UserWarning(f"{kept}, but has {error:.3g} on the test part."))
    return model


def _shortened(contest: Contest, model: Estimator, limit: float) -> Estimator:
    """By bisection, signal after signal. A whole `Format` of the user's stays."""
    for signal in _ORDER:
        fixed = _fixed(model)
        if isinstance(asked_for(fixed, signal), Format):
            continue
        failed, passed = 1, word_of(fixed, signal)
        while passed - failed > 1:
            word = (failed + passed) // 2
            candidate = choosing_alpha(model, precision=changed(fixed, **{signal: word}))
            if _validated(contest, candidate) <= limit:
                model, passed = candidate, word
            else:
                failed = word
    fixed = _fixed(model)
    bits = word_of(fixed, "states")
    others = {signal: None if asked_for(fixed, signal) == bits else asked_for(fixed, signal) for signal in _ORDER}
    return contest.fit(clone(model, precision=changed(fixed, bits=bits, **others)))


def _validated(contest: Contest, model: Estimator) -> float:
    """On the end of the training part. That stretch may be an easy one, so an NMSE must hold on the folds too.

    At a few bits, a fit on other rows may round quite differently, so the model that would be returned is judged too.
    """
    try:
        error = contest.validation.error(contest.validation.fit(model).trained_)
        whole = contest.fit(model).trained_
        has_folds = contest.metric is None and whole.task.is_least_squares and model.plan().readout.is_auto
        error = max(error, whole.held_out if has_folds else contest.training.error(whole))
    except ValueError:
        if not isinstance(model.precision, Fixed):
            raise
        return math.inf
    return error


def _cost(model: Estimator) -> tuple[int, int]:
    return sum(bytes_by_part(model.network_).values()), sum(word_of(_fixed(model), signal) for signal in _ORDER)


def _fixed(model: Estimator) -> Fixed:
    assert isinstance(model.precision, Fixed)
    return model.precision
