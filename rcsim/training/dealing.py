"""The fold of each row that a readout is trained on, and what the order of those rows means."""

from __future__ import annotations

from functools import partial

import numpy as np

from rcsim import checks, readouts
from rcsim.data import order
from rcsim.data.examples import Goals
from rcsim.network import Array
from rcsim.network.rows import ages, bounds_of, made, mapped, spread, taken, within
from rcsim.trained.record import Trained


def dealt(model: Trained, goals: Goals, dealer: readouts.Folds, washout: int, is_serial: bool) -> Array:
    inputs = goals.inputs
    in_order = dealer.contiguous if is_serial or not _is_table(model) else dealer.shuffled
    if model.task.pool:
        return in_order(goals.strata) if goals.folds is None else goals.folds
    strata, counts = taken(goals.strata, inputs.inner_rows(washout)), np.maximum(inputs.lengths - washout, 0)
    starts = bounds_of(counts)
    if goals.folds is not None:
        used = made(len(strata), partial(spread, goals.folds, starts), inputs.is_lazy)
    else:
        used = dealer.sequences(strata, counts, is_serial) if len(inputs) > 1 else in_order(strata)

    def with_washouts(rows: slice) -> Array:
        first, _ = within(inputs.bounds, rows)
        start = starts[first] + max(0, rows.start - inputs.bounds[first] - washout)
        is_used = ages(inputs.bounds, rows) >= washout
        folds = np.full(len(is_used), readouts.LEFT_OUT, np.int8)
        folds[is_used] = used[start : start + np.count_nonzero(is_used)]
        return folds

    return made(len(inputs.values), with_washouts, inputs.is_lazy)


def are_serial(model: Trained, goals: Goals, shuffle: bool | str) -> bool:
    inputs, is_pooled, are_labels = goals.inputs, bool(model.task.pool), goals.blank > 1
    if not checks.is_auto(shuffle) or goals.folds is not None:
        return False
    if len(inputs) > 1 and not is_pooled:
        return order.is_serial(inputs, goals.strata[inputs.bounds[1:] - 1] if are_labels else None, per_sequence=True)
    targets = goals.strata if are_labels else goals.targets
    return not _is_table(model) or order.is_serial(inputs, targets, per_sequence=is_pooled)


def are_sorted(model: Trained, goals: Goals) -> bool:
    """Whether the order is that of the targets. A series may drift, so it counts only with one run a class."""
    inputs, is_pooled = goals.inputs, bool(model.task.pool)
    if goals.blank == 1:
        return _is_table(model) and order.is_sorted(goals.targets) and not order.is_serial(inputs)
    labels = mapped(lambda strata: np.where(strata == goals.blank, np.nan, strata), goals.strata)
    if not order.is_sorted(labels):
        return False
    is_table = _is_table(model) and not order.is_serial(inputs, goals.strata, per_sequence=is_pooled)
    return is_table or order.is_sorted(labels, runs=1)


def _is_table(model: Trained) -> bool:
    """Whether no example's features or targets depend on the one before it."""
    return bool(model.task.pool) or not (model.network.state_size or any(model.task.horizons))
