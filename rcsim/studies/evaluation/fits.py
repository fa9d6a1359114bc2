"""Fitting many models: from known seeds, side by side, and without a word from each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from rcsim import checks, cluster, limits
from rcsim.component import Component, clone
from rcsim.progress import quietly
from rcsim.training.plan import Plan

if TYPE_CHECKING:
    from rcsim.estimators.estimator import Estimator, Model

Item = TypeVar("Item")
Result = TypeVar("Result")


def seeded(model: Estimator, fallback: int | None = None) -> Plan:
    """The estimator's plan, whose every fit draws the same weights. `fallback` is the seed for a model without one."""
    if not (isinstance(model, Component) and hasattr(model, "plan")):
        raise ValueError(f"The model must be a Regressor or a Classifier, but it is {model!r}.")
    plan = model.plan()
    seed = fallback if plan.random_state is None and fallback is not None else plan.seed(4)
    return plan.changed(random_state=seed)


def estimator_for(plan: Plan, model: Model) -> Model:
    """An unfitted estimator of the same class as `model`."""
    return clone(model, **{name: plan.given[name] for name in model.get_params(deep=False) if name in plan.given})


def choosing_alpha(plan: Plan) -> Plan:
    """With alpha="auto", if its readout takes that."""
    return plan.changed(readout__alpha="auto") if plan.readout.chooses_alpha else plan


def seed_list(seeds: Any, first: int) -> list[int]:
    """From a count, or from the seeds themselves."""
    if np.ndim(seeds) == 0 or not len(seeds):
        return list(range(first, first + checks.integer("seeds", seeds, 1, limits.FITS, also="a list of seeds")))
    return list(dict.fromkeys(checks.integer("each of seeds", seed, 0) for seed in seeds))


def require_few(fits: int, work: str, advice: str) -> None:
    if fits > limits.FITS:
        raise ValueError(f"This {work} would fit {fits:,} models, over the limit of {limits.FITS:,}. {advice}.")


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
