"""Solving (A + alpha I) x = b for many alphas: A = Q T Q' once, and then an alpha in each lane.

Q is a product of reflections I - scales[k] u u', where u is row k of `reflectors` from column k + 1 on. Matrices
are held as panels of (rows, lanes), each with one vector's worth of columns.
"""

from __future__ import annotations

import math

from rcsim.kernels.compiling import kernel
from rcsim.kernels.expression import Expression, binary
from rcsim.kernels.vector import lane_count, load, multiply, multiply_add, splat, store, subtract, total
from rcsim.network import Array

# A sum of squares below this is far below rounding error, and may have lost its own digits to underflow.
_NEGLIGIBLE = 1e-100


@kernel
def tridiagonalise(panels: Array, reflectors: Array, diagonal: Array, beside: Array, scales: Array, w: Array) -> None:
    """For a symmetric matrix with a norm near 1, which it destroys. `reflectors` and the scratch `w` start as zeros.

    A reflection changes A by u w' + w u'. That is put off until the next one's product with A, so that the two share
    one pass over the matrix. `w` has a row for each of the two.
    """
    lanes, size, room = lane_count(panels), len(diagonal), reflectors.shape[1]
    zero = splat(w, 0)
    for k in range(size):
        last, old, new = max(k - 1, 0), k % 2, 1 - k % 2
        first = k - k % lanes
        u_here, w_here = splat(w, reflectors[last, k]), splat(w, w[old, k])
        for at in range(first, room, lanes):
            row = multiply_add(u_here, load(w, old * room + at), load(panels, at * size + k * lanes))
            store(reflectors, k * room + at, multiply_add(w_here, load(reflectors, last * room + at), row))
        diagonal[k] = reflectors[k, k]
        if k + 1 == size:
            break
        head = reflectors[k, k + 1]
        for column in range(first, k + 2):
            reflectors[k, column] = 0
        sums = zero
        for at in range(k * room + first, (k + 1) * room, lanes):
            sums = multiply_add(load(reflectors, at), load(reflectors, at), sums)
        rest, factor = total(sums), zero
        beside[k], scales[k] = head, 0
        if rest > _NEGLIGIBLE:
            beside[k] = -math.copysign(math.sqrt(head * head + rest), head)
            scales[k], factor = (beside[k] - head) / beside[k], splat(w, 1 / (head - beside[k]))
        for at in range(k * room + first, (k + 1) * room, lanes):
            store(reflectors, at, multiply(factor, load(reflectors, at)))
        reflectors[k, k + 1] = 1
        sums = zero
        for at in range(first, room, lanes):
            us, ws, product = load(reflectors, last * room + at), load(w, old * room + at), zero
            for i in range(k + 1, size):
                row = multiply_add(splat(w, reflectors[last, i]), ws, load(panels, at * size + i * lanes))
                row = multiply_add(splat(w, w[old, i]), us, row)
                store(panels, at * size + i * lanes, row)
                product = multiply_add(splat(w, reflectors[k, i]), row, product)
            product = multiply(splat(w, -scales[k]), product)
            store(w, new * room + at, product)
            sums = multiply_add(product, load(reflectors, k * room + at), sums)
        factor = splat(w, -scales[k] / 2 * total(sums))
        for at in range(first, room, lanes):
            store(w, new * room + at, multiply_add(factor, load(reflectors, k * room + at), load(w, new * room + at)))


@kernel
def reflect(reflectors: Array, scales: Array, panels: Array, transposed: bool) -> None:
    """Multiplies by Q or Q' in place."""
    lanes, size = lane_count(panels), panels.shape[1]
    for start in range(0, panels.size, size * lanes):
        for turn in range(size - 1):
            k = turn if transposed else size - 2 - turn
            sums = splat(panels, 0)
            for i in range(k + 1, size):
                sums = multiply_add(splat(panels, reflectors[k, i]), load(panels, start + i * lanes), sums)
            sums = multiply(splat(panels, -scales[k]), sums)
            for i in range(k + 1, size):
                at = start + i * lanes
                store(panels, at, multiply_add(splat(panels, reflectors[k, i]), sums, load(panels, at)))


@kernel
def solve(diagonal: Array, beside: Array, shifts: Array, panels: Array, ratios: Array) -> None:
    """Multiplies each column by (T + its shift)^-1 in place, or by NaN if that is not positive definite.

    `beside` ends with a 0, and `ratios` is a panel of scratch.
    """
    lanes, size = lane_count(panels), len(diagonal)
    for panel in range(len(panels)):
        start = panel * size * lanes
        link = ratio = x = splat(panels, 0)
        for i in range(size):
            shifted = subtract(load(shifts, panel * lanes), splat(panels, -diagonal[i]))
            inverse = _inverse_if_positive(subtract(shifted, multiply(link, ratio)), splat(panels, 1))
            x = multiply(subtract(load(panels, start + i * lanes), multiply(link, x)), inverse)
            link = splat(panels, beside[i])
            ratio = multiply(link, inverse)
            store(panels, start + i * lanes, x)
            store(ratios, i * lanes, ratio)
        for i in range(size - 1, -1, -1):
            x = subtract(load(panels, start + i * lanes), multiply(load(ratios, i * lanes), x))
            store(panels, start + i * lanes, x)


@binary
def _inverse_if_positive(pivot: Expression, one: Expression) -> Expression:
    return (one / pivot).replaced(pivot <= 0.0, math.nan)
