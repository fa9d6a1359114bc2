"""`partial_fit` starts again while its rows are few, so that a small first piece settles nothing for good.

The washout, the scaling, landmarks, fixed-point ranges and the alpha of `RLS` all come from the rows that a training
starts on. So the early rows are held, and the training starts afresh on all of them each time that they have grown.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import clone

from rcsim import simulate
from rcsim.data.sequences import Sequences
from rcsim.estimators import hardware, overflows
from rcsim.layers import Kernel
from rcsim.network import Array
from rcsim.network.rows import bounds_of

if TYPE_CHECKING:
    from rcsim.estimators.fitting import Fitting
    from rcsim.estimators.training import Training

_MOST_ROWS = 10_000
_MOST_VALUES = 2**22
# An exact kernel has a column for each row that it starts on, and its cost grows with their cube.
_MOST_KERNEL_ROWS = 1000
_GROWTH = 1.25
# How often an overflow may bring a fresh start forward.
_SPARE_STARTS = 50

# From an unfitted model, inputs and their targets: the training before its first row.
Start = Callable[[Any, Sequences, Array], "Training"]
# The training once it is past these inputs and targets, and whether they are its first.
Advance = Callable[["Training", Sequences, Array, bool], "Training"]


@dataclass(frozen=True)
class EarlyRows:
    """The pieces so far, and a `model` that draws the same layer each time. They are never pickled."""

    model: Fitting
    start: Start
    has_kernel: bool
    pieces: tuple[tuple[Sequences, Array], ...] = ()
    rows: int = 0
    values: int = 0
    # The rows on which the training last started.
    started: int = 0
    spare_starts: int = _SPARE_STARTS

    def plus(self, inputs: Sequences, targets: Array) -> Self:
        rows, values = self.rows + len(targets), self.values + inputs.values.size + targets.size
        if rows < _MOST_ROWS and values < _MOST_VALUES:  # The caller may fill its arrays anew.
            inputs, targets = replace(inputs, values=inputs.values.copy()), targets.copy()
        return replace(self, pieces=(*self.pieces, (inputs, targets)), rows=rows, values=values)

    @property
    def is_full(self) -> bool:
        return self.rows >= _MOST_ROWS or self.values >= _MOST_VALUES

    def restarted(self, advance: Advance, is_pooled: bool) -> tuple[Training, Sequences, bool]:
        inputs, targets = self.pieces[0]
        if len(self.pieces) > 1:
            values = np.vstack([each.values for each, _ in self.pieces])
            lengths = np.concatenate([each.lengths for each, _ in self.pieces]) if is_pooled else [len(values)]
            inputs = replace(inputs.rearranged(values, bounds_of(lengths)), folds=None)
            targets = np.concatenate([each for _, each in self.pieces])
        kept = None if self.is_full else replace(self, pieces=((inputs, targets),), started=self.rows)
        return (
            advance(replace(self.start(self.model, inputs, targets), early_rows=kept), inputs, targets, True),
            inputs,
            True,
        )


def _settings(model: Fitting) -> tuple[type, dict[str, Any]]:
    return type(readout := model._readout()), dict(vars(readout))


def advanced(
    model: Fitting, before: Training | None, inputs: Sequences, targets: Array, start: Start, advance: Advance
) -> tuple[Training, Sequences, bool]:
    """The training once it is past this piece, the inputs that it took for that, and whether it started with them."""
    if before is None:
        if hardware.layers_in(model._layer()):  # A device cannot go back in time.
            return advance(start(model, inputs, targets), inputs, targets, True), inputs, True
        seed = model.random_state
        if isinstance(seed, np.random.Generator | np.random.RandomState | None):
            seed = int.from_bytes((seed or np.random.default_rng()).bytes(8))
        has_kernel = any(isinstance(each, Kernel) for each in model.get_params().values())
        first = EarlyRows(clone(model).set_params(random_state=seed), start, has_kernel)
        return first.plus(inputs, targets).restarted(advance, False)

    early, is_pooled = before.early_rows, bool(before.signature.pool)
    is_kernel_full = early is not None and early.has_kernel and early.rows + len(targets) > _MOST_KERNEL_ROWS
    # Rows that were learnt with other settings stay so.
    if early is not None and not is_kernel_full and _settings(early.model) == _settings(model):
        early, after = early.plus(inputs, targets), None
        is_waiting = before.solution is None and not np.isnan(targets).all()
        if not (early.is_full or early.rows >= _GROWTH * early.started or is_waiting):
            tally = simulate.Tally(before.network, 0)
            after = replace(advance(replace(before, early_rows=early, tally=tally), inputs, targets, False), tally=None)
            if not (any(tally.counts.values()) and early.spare_starts):
                overflows.warn_of(after.network, tally.counts)
                return after, inputs, False
            early = replace(early, spare_starts=early.spare_starts - 1)
        try:
            return early.restarted(advance, is_pooled)
        except ValueError:  # A layer that grows with its rows has met a limit, or else the piece fails below too.
            if before.solution is None:
                raise
    return advance(replace(before, early_rows=None), inputs, targets, False), inputs, False
