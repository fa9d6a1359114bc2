"""Choosing alpha from the sums of held-out folds."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rcsim.network import Array
from rcsim.readouts.solvers import EPSILON
from rcsim.readouts.sums import Sums

Solver = Callable[[Array, int, Array], Array]

# Of the alphas within this share of the least error, the largest is taken: its weights are the smallest.
_SLACK = 0.01
# How much of the target's spread the rounding of the states may become, once the weights have amplified it.
# Beyond that, another runtime's rounding would give visibly different predictions.
_ROUNDING_LIMIT = 1e-4


def choose_alpha(sums: Sums, solver: Solver, precision: str) -> tuple[float, bool]:
    """The alpha, and whether a solver that keeps more digits might find a clearly better one."""
    assert sums.centre is not None
    rows, totals, squares = sums.moments()
    scatter = np.maximum(squares - totals**2 / rows, 0)
    width = len(scatter) - sums.outputs - 1
    if len(sums.parts) < 2 or not scatter[:width].any():
        return 1.0, False
    top = np.ceil(np.log10(scatter[:width].sum())) + 2
    alphas = 10.0 ** np.arange(top, min(top - 28, -10) - 0.25, -0.5)
    target_scatter = np.where(scatter[width:-1] > 0, scatter[width:-1], 1.0)
    mean_square = scatter[:width] / rows + (sums.centre + totals / rows)[:width] ** 2

    error, amplification = np.zeros((2, len(alphas)))
    for fold in sums.parts:
        vectors = solver(sums.joined(without=fold), sums.outputs, alphas)
        held_out = sums.squares(fold, np.hstack(list(vectors))).reshape(len(alphas), -1)
        error += (held_out / target_scatter).mean(axis=1)
        gain = (mean_square @ vectors[:, :width] ** 2 * rows / target_scatter).max(axis=1)
        amplification += gain / len(sums.parts)

    # An error that comes from a Gram matrix is a difference of large terms, and only this exact.
    doubt = 4 * EPSILON * (1 + amplification)
    is_solved = np.isfinite(error)
    is_usable = is_solved & (np.finfo(precision).eps * np.sqrt(amplification) <= _ROUNDING_LIMIT)
    is_usable[0] = True
    bound = np.where(is_usable, np.abs(error) + doubt * (not is_solved.all()), np.inf)
    best = int(np.argmax(bound <= (1 + _SLACK) * bound.min()))

    last = int(np.flatnonzero(is_solved)[-1])
    is_cut_short = last + 1 < len(alphas) and is_usable[last]
    is_falling = best >= last - 1 and bound[last] < 0.9 * bound[max(last - 2, 0)]
    is_blurred = precision == "float64" and error[best] < 100 * doubt[best]
    return float(alphas[best]), bool(is_cut_short and (is_falling or is_blurred))
