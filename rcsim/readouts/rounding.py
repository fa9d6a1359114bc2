"""A readout whose weights are few bits long: alpha is chosen with their rounding in the loop."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from rcsim import progress
from rcsim.kernels.lattice import round_compensated
from rcsim.network import Array, Dense
from rcsim.readouts.solvers import EPSILON, with_intercept
from rcsim.readouts.sums import Grams
from rcsim.readouts.validation import Choice


@dataclass(frozen=True)
class Grid:
    """Each weight must be a code from `lowest` to `highest`, times its step.

    `steps(weights, finer)` gives the steps, (outputs, width), at which the largest of those weights just fit, or
    the ones `finer` bits below, which clip them. `noise` is the variance that rounding adds to each output.
    """

    steps: Callable[[Array, int], Array]
    lowest: int
    highest: int
    finer: tuple[int, ...]
    noise: Array
    least_alpha: float = 0.0


def rounded(gram: Array, outputs: int, alpha: float, grid: Grid, weights: Array | None = None) -> tuple[Array, Array]:
    """The solvers' vectors before and after rounding. `weights` are the unrounded ones, where they are known.

    One weight is rounded at a time, and the remaining ones make up for its error as far as the data allow.
    """
    progress.checkpoint()
    width = len(gram) - outputs - 1
    mean = gram[-1] / gram[-1, -1]
    centred = gram[:width] - np.outer(gram[-1, :width], mean)
    damping = max(alpha, 100 * EPSILON * np.trace(gram[:width, :width]), np.finfo(float).tiny)
    # The busiest columns are rounded first, while the most others are left to make up for them.
    order = np.argsort(centred.diagonal(), kind="stable")
    root = linalg.cholesky(centred[np.ix_(order, order)] + damping * np.eye(width), lower=True, check_finite=False)
    if weights is None:
        weights = np.empty((width, outputs))
        weights[order] = linalg.cho_solve((root, True), centred[order, width:-1], check_finite=False)
    root, best, least = np.ascontiguousarray(root), np.empty_like(weights), np.inf
    for finer in grid.finer:
        trial, errors = np.ascontiguousarray(weights[order].T), np.zeros((outputs, width))
        for row, steps, error in zip(
            trial, np.ascontiguousarray(grid.steps(weights.T, finer)[:, order]), errors, strict=True
        ):
            round_compensated(root, row, steps, grid.lowest, grid.highest, error)
        if (loss := (np.square(errors).sum(axis=1) / grid.noise).sum()) < least or finer == grid.finer[0]:
            best[order], least = trial.T, loss
    before, after = with_intercept(np.stack([weights, best]), mean)
    return before, after


def on_grid(readout: Dense, sums: Grams, alpha: float, grid: Grid) -> Dense:
    """Any readout's weights, rounded so that its outputs on the summed rows change little. A weight of 0 stays 0."""
    assert sums.centre is not None
    gram, width = sums.joined(), readout.inputs
    mean = gram[-1] / gram[-1, -1]
    # A column that seems to vary with no other is never asked to make up for one.
    alone = np.flatnonzero((readout.weights == 0).any(axis=0))
    squares = gram[alone, alone]
    gram[alone] = np.outer(gram[alone, -1], mean)
    gram[:, alone] = gram[alone].T
    gram[alone, alone] = squares
    weights = rounded(gram, sums.outputs, alpha, grid, readout.weights.T)[1][:width].T.copy()
    return Dense(weights, readout.bias + (readout.weights - weights) @ (sums.centre + mean)[:width])


def nearest(weights: Array, grid: Grid) -> Array:
    """Each of the weights, (outputs, width), rounded on its own."""
    steps = grid.steps(weights, 0)
    return np.clip(np.rint(weights / steps), grid.lowest, grid.highest) * steps


def choose_rounded(sums: Grams, start: Choice, grid: Grid) -> Choice:
    """Goes up from the best alpha for exact weights, since a larger one gives smaller weights and so finer steps."""
    alpha = max(start.alpha, grid.least_alpha)
    if start.error is None:
        return Choice(alpha)
    rows, totals, squares = sums.moments()
    scatter = np.maximum(squares - totals**2 / rows, 0)[-1 - sums.outputs : -1]
    scatter = np.where(scatter > 0, scatter, 1.0)
    rests = {fold: sums.joined(without=fold) for fold in sums.parts}
    best, least = alpha, np.inf
    while True:
        held_out = np.zeros((2, sums.outputs)) + rows * grid.noise
        for fold, rest in rests.items():
            held_out += [sums.squares(fold, vectors) for vectors in rounded(rest, sums.outputs, alpha, grid)]
        exact, error = (held_out / scatter).mean(axis=1)
        if error < least:
            best, least = alpha, float(error)
        # Beyond their own best alpha exact weights only get worse, and rounded ones are no better than they.
        if exact >= 0.99 * least or alpha > 100 * squares.sum():
            return Choice(best, least)
        alpha *= 10**0.5
