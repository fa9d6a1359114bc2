"""Fitting many models: from known seeds, side by side, and without a word from each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from rcsim import checks, cluster, limits, progress
from rcsim.component import clone
from rcsim.estimators.estimator import Estimator, Model

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_FITS = limits.FITS


def seeded(model: Model, fallback: int | None = None) -> Model:
    """An unfitted copy whose every fit draws the same weights. `fallback` is the seed for a model without one."""
    if not isinstance(model, Estimator):
        raise ValueError(f"The model must be a Regressor or a Classifier, but it is {model!r}.")
    plan = model.plan()
    seed = fallback if plan.random_state is None and fallback is not None else plan.seed(4)
    return clone(model, random_state=seed, layer=plan.layer)


def choosing_alpha(model: Model, **changes: Any) -> Model:
    """An unfitted copy with alpha="auto", if its readout takes that."""
    model = clone(model, **changes)
    return model.set_params(readout__alpha="auto") if model.plan().readout.chooses_alpha else model


def seed_list(seeds: Any, first: int) -> list[int]:
    """From a count, or from the seeds themselves."""
    if np.ndim(seeds) == 0 or not len(seeds):
        return list(range(first, first + checks.integer("seeds", seeds, 1, MOST_FITS, also="a list of seeds")))
    return list(dict.fromkeys(checks.integer("each of seeds", seed, 0) for seed in seeds))


def require_few(fits: int, work: str, advice: str) -> None:
    if fits > MOST_FITS:
        raise ValueError(f"This {work} would fit {fits:,} models, over the limit of {MOST_FITS:,}. {advice}.")


@contextmanager
def quietly() -> Iterator[None]:
    """Bad trials overflow and run away, and nobody needs to hear of it."""
    with progress.withholding(), np.errstate(all="ignore"), progress.listening(None):
        yield


def attempt(work: Callable[..., Result], *arguments: Any) -> Result | str:
    """The result, or why these settings give none. A fault of a device or of the machine is still raised."""
    try:
        with quietly():  # The caller's does not reach a cluster's workers.
            return work(*arguments)
    except (ValueError, ArithmeticError) as refusal:
        return str(refusal) or type(refusal).__name__


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """A thread for each item, which is faster than sharing each small fit among the threads."""
    with cluster.workers(None, work) as spread:
        return list(spread(quietly()(lambda shared, item: shared(item)), items))
