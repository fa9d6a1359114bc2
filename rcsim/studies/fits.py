"""Fitting many models: from known seeds, side by side, and without a word from each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from rcsim import checks, cluster, limits, progress
from rcsim.estimators import Classifier, Estimator, Regressor
from rcsim.layers import ESN

Item = TypeVar("Item")
Result = TypeVar("Result")
Fitted = TypeVar("Fitted", Regressor, Classifier, Regressor | Classifier)

MOST_FITS = limits.FITS


def seeded(model: Fitted, fallback: int | None = None) -> Fitted:
    """An unfitted copy whose every fit draws the same weights. `fallback` is the seed for a model without one."""
    if not isinstance(model, Estimator):
        raise ValueError(f"The model must be a Regressor or a Classifier, but it is {model!r}.")
    seed = fallback if model.random_state is None else model.random_state
    if isinstance(seed, np.random.Generator | np.random.RandomState | None):
        seed = int.from_bytes((seed or np.random.default_rng()).bytes(4))
    layer = ESN() if model.layer is None else clone(model.layer, safe=False)
    return clone(model).set_params(random_state=checks.integer("random_state", seed, 0), layer=layer)


def with_settings(model: Fitted, settings: dict[str, Any]) -> Fitted:
    """An unfitted copy, which shares no object with the settings."""
    return clone(model).set_params(**{name: clone(value, safe=False) for name, value in settings.items()})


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
