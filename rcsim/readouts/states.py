"""For readouts that need every row at once: the rows in memory, and a solution from whatever fits them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rcsim import checks, progress
from rcsim.network import Array, Dense
from rcsim.network.moments import Moments
from rcsim.readouts.readout import Problem, Solution
from rcsim.readouts.rounding import Grid, on_grid
from rcsim.readouts.sums import LEFT_OUT, Batch, Grams, alike, require_target, too_large
from rcsim.readouts.validation import rounding_tolerance

_PIECE_VALUES = 2**19
# An NMSE of rounded scores against exact ones that changes hardly any decision.
_HARMLESS = 1e-3


@dataclass(frozen=True)
class States:
    """A target that is unknown is NaN."""

    features: Array
    targets: Array
    folds: Array
    weights: Array | None = None

    @classmethod
    def of(cls, problem: Problem, dtype: str = "float64") -> States:
        features, done = np.empty((problem.rows, problem.width), dtype), 0
        targets, folds = np.empty((problem.rows, problem.outputs)), np.empty(problem.rows, np.int8)
        weights = np.empty(problem.rows) if problem.is_weighted else None
        for batch in problem.batches():
            used = batch.folds != LEFT_OUT
            rows = slice(done, done := done + int(used.sum()))
            np.concatenate([signal[used] for signal in batch.features], axis=1, out=features[rows])
            targets[rows], folds[rows] = batch.targets[used], batch.folds[used]
            if weights is not None and batch.weights is not None:
                weights[rows] = batch.weights[used]
        require_target(np.sum(~np.isnan(targets), axis=0) > 0)
        if max(features.max(), -features.min(), np.nanmax(np.abs(targets), initial=0)) > np.float64(1e150):
            raise too_large()
        return cls(features, targets, folds, weights)

    def weights_of(self, rows: Array | slice) -> Array | None:
        return None if self.weights is None else self.weights[rows]

    def groups(self, rows: Array | slice = slice(None)) -> Iterator[tuple[Array, Array]]:
        """The outputs that are known in the same ones of these rows, if in any, and for each row whether they are."""
        is_known = np.zeros(self.targets.shape, bool)
        is_known[rows] = ~np.isnan(self.targets[rows])
        return ((outputs, is_known[:, outputs[0]]) for outputs in alike(is_known) if is_known[:, outputs[0]].any())

    def fitted(self, fit: Callable[[Array, Array], Dense], rows: Array | slice = slice(None)) -> Dense:
        """The readout of all outputs, from `fit(outputs, is_known)` for each group."""
        weights, bias = np.zeros((self.targets.shape[1], self.features.shape[1])), np.zeros(self.targets.shape[1])
        for outputs, is_known in self.groups(rows):
            found = fit(outputs, is_known)
            weights[outputs], bias[outputs] = found.weights, found.bias
        return Dense(weights, bias)

    def pieces(self) -> Iterator[tuple[slice, Array]]:
        """The features in float64, a few rows at a time."""
        step = max(16, _PIECE_VALUES // self.features.shape[1])
        for start in range(0, len(self.features), step):
            progress.checkpoint()
            rows = slice(start, start + step)
            yield rows, self.features[rows].astype(np.float64, copy=False)

    def outputs(self, readout: Dense) -> Array:
        return np.vstack([piece @ readout.weights.T for _, piece in self.pieces()]) + readout.bias

    @property
    def spread(self) -> Array:
        if self.weights is not None:
            return Moments.of(self.targets, ~np.isnan(self.targets) * self.weights[:, None]).spread
        return np.nanstd(self.targets - np.nanmin(self.targets, axis=0), axis=0)

    def error(self, outputs: Array, rows: Array | slice = slice(None)) -> float:
        """The NMSE of the outputs for these rows, where their targets are known."""
        spread = self.spread
        squares = np.square((outputs - self.targets[rows]) / np.where(spread > 0, spread, 1))
        if self.weights is None:
            return float(np.nanmean(squares))
        return float(np.average(np.nan_to_num(squares), weights=~np.isnan(squares) * self.weights[rows][:, None]))


def require_room(problem: Problem, name: str, copies: int, extra: int = 0) -> None:
    """For so many float64 copies of the states, and `extra` bytes."""
    gram = 8 * 5 * problem.width**2 * isinstance(problem.precision, Grid)
    checks.require_memory(
        8 * problem.rows * ((copies + problem.is_trial) * problem.width + 4 * problem.outputs) + gram + extra,
        f"{name} on {problem.rows:,} rows of {problem.width:,} states",
        "Train on fewer rows or a narrower layer, or use Ridge, which keeps only their sums.",
    )


def solved(
    problem: Problem,
    states: States,
    fit: Callable[[Array, Array], Dense],
    solver: str,
    *,
    alpha: float | None = None,
    are_scores: bool = False,
) -> Solution:
    """`fit` is that of `States.fitted`. With `are_scores`, its outputs only rank the classes."""
    readout, held_out = states.fitted(fit), None
    outputs = states.outputs(readout)
    if problem.is_trial and len(folds := np.unique(states.folds[~np.isnan(states.targets).all(axis=1)])) > 1:
        unseen = np.full_like(outputs, np.nan)
        for fold in folds:
            is_held = states.folds == fold
            unseen[is_held] = states.outputs(states.fitted(fit, ~is_held))[is_held]
        wrong = unseen.argmax(axis=1) != states.targets.argmax(axis=1)
        held_out = float(np.average(wrong, weights=states.weights)) if are_scores else states.error(unseen)
    # Scores have no target, so rounding is judged against the scores themselves.
    aims = replace(states, targets=outputs) if are_scores else states
    residual = unrounded = aims.error(outputs)
    if isinstance(problem.precision, Grid):
        sums = Grams(False, {}).added([Batch([states.features], outputs, states.folds, states.weights)])
        readout = on_grid(readout, sums, alpha or 0.0, problem.precision)
        residual = aims.error(states.outputs(readout))
    tolerance = float(rounding_tolerance(1.0 if are_scores else unrounded))
    unrounded = _HARMLESS if are_scores else unrounded
    return Solution(readout, alpha, solver, aims.spread, tolerance, None, held_out, residual, unrounded)
