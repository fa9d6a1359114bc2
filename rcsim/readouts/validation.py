"""Choosing alpha from the sums of held-out folds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rcsim.network import Array
from rcsim.readouts.solvers import EPSILON
from rcsim.readouts.sums import Sums

Solver = Callable[[Array, int, Array], Array]

# Of the alphas within this share of the least error, the largest is taken: its weights are the smallest.
SLACK = 0.01
# One epsilon of each state, through the weights, must stay this many times below the tolerance: states are
# off by a few epsilons, and the tolerance applies to the worst of many steps.
_PEAK_FACTOR = 25


@dataclass(frozen=True)
class Choice:
    """`error` is the held-out NMSE. With `wants_digits`, QR might find a clearly better alpha."""

    alpha: float
    error: float | None = None
    wants_digits: bool = False


def rounding_tolerance(nmse: Array | float) -> Array:
    """How far rounding may move a prediction, in standard deviations of the target.

    It is 5% of the model's own error, within 0.002 and 0.01. An export must keep to it, so alpha="auto" takes
    no alpha whose weights would amplify the rounding of the states beyond it.
    """
    return np.clip(0.05 * np.sqrt(np.abs(nmse)), 2e-3, 1e-2)


def is_exportable(amplification: Array, nmse: Array | float, precision: str) -> Array:
    """For weights that multiply the relative variance of the states' rounding by `amplification`."""
    return _PEAK_FACTOR * (np.finfo(precision).eps * np.sqrt(amplification)) <= rounding_tolerance(nmse)


def choose_alpha(sums: Sums, solver: Solver, precision: str, terms: Array | float = 0.0) -> Choice:
    assert sums.centre is not None
    rows, totals, squares = sums.moments()
    scatter = np.maximum(squares - totals**2 / rows, 0)
    width = len(scatter) - sums.outputs - 1
    if len(sums.parts) < 2 or not scatter[:width].any():
        return Choice(1.0)
    top = np.ceil(np.log10(scatter[:width].sum())) + 2
    alphas = 10.0 ** np.arange(top, min(top - 32, -10) - 0.25, -0.5)
    target_scatter = np.where(scatter[width:-1] > 0, scatter[width:-1], 1.0)
    # An offset beyond an activation's range comes from unscaled inputs. No alpha cures that, so it is not counted.
    mean_square = scatter[:width] / rows + np.minimum(np.abs(sums.centre + totals / rows)[:width], 1) ** 2 + terms

    error, amplification = np.zeros((2, len(alphas)))
    for fold in sums.parts:
        vectors = solver(sums.joined(without=fold), sums.outputs, alphas)
        solved = ~np.isnan(vectors).any(axis=(1, 2))
        error[~solved] = np.nan
        columns = vectors[solved].swapaxes(0, 1).reshape(len(scatter), -1)
        error[solved] += (sums.squares(fold, columns).reshape(-1, sums.outputs) / target_scatter).mean(axis=1)
        gain = (mean_square @ vectors[:, :width] ** 2 * rows / target_scatter).max(axis=1)
        amplification += gain / len(sums.parts)

    # An error that comes from a Gram matrix is a difference of large terms, and only this exact.
    doubt = 4 * EPSILON * (1 + amplification)
    is_solved = np.isfinite(error)
    is_usable = is_solved & is_exportable(amplification, error, precision)
    is_usable[0] = True
    bound = np.where(is_usable, np.abs(error) + doubt * (not is_solved.all()), np.inf)
    best = int(np.argmax(bound <= (1 + SLACK) * bound.min()))

    last = int(np.flatnonzero(is_solved)[-1])
    wants_digits = False
    if last + 1 < len(alphas) and is_usable[last]:
        wants_digits = best >= last - 1 and bound[last] < 0.9 * bound[max(last - 2, 0)]
        # float64 states can hold signal far below a plateau of the error, in directions that the sums lost.
        if precision == "float64" and not wants_digits and bound[last] <= (1 + SLACK) * bound[best]:
            wants_digits = bool(np.isnan(solver(sums.joined(), sums.outputs, np.zeros(1))).any())
    return Choice(float(alphas[best]), float(error[best]), bool(wants_digits))
