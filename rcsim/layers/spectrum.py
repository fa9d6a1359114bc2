"""The spectral radius of a sparse matrix, in bounded time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array, diags_array, eye_array

from rcsim import progress
from rcsim.network import Array

_DENSE_UP_TO = 150
_POWER = 24
_NEWTON_STEPS = 200
# Two computations must agree within these shares of the radius and of the largest weight.
_OF_RADIUS, _OF_WEIGHT = 1e-5, 1e-7


def spectral_radius(matrix: csr_array, *, is_strict: bool = False) -> float:
    """The links between strongly connected parts add no eigenvalue.

    Rounding can move the eigenvalues of a non-normal matrix far. In a drawn matrix that takes a long chain of units,
    and only then is the result checked. With `is_strict` it always is.
    """
    return largest_over_parts(matrix, partial(_connected_radius, is_strict=is_strict))


def largest_over_parts(matrix: csr_array, measure: Callable[[csr_array], float]) -> float:
    """Over the strongly connected parts. One of a single unit counts as the size of its own weight."""
    _, part = sparse.csgraph.connected_components(matrix, connection="strong")
    sizes = np.bincount(part)
    largest = np.abs(matrix.diagonal()[sizes[part] == 1]).max(initial=0.0)
    for label in np.flatnonzero(sizes > 1):
        members = np.flatnonzero(part == label)
        largest = max(largest, measure(matrix[members][:, members]))
    return float(largest)


def _connected_radius(matrix: csr_array, is_strict: bool) -> float:
    size = matrix.shape[0]
    if matrix.nnz == size:  # One cycle: every eigenvalue has this modulus, so no iteration could pick one.
        return float(np.exp(np.log(np.abs(matrix.data)).mean()))
    is_long = sparse.csgraph.shortest_path(abs(matrix), "D", unweighted=True, indices=0).max() ** 2 > size
    if not (is_long or is_strict):
        return _computed(matrix)
    for needs_balance in (True,) if is_long else (False, True):
        form = _balanced(matrix) if needs_balance else matrix
        first, second = _computed(form), _computed(_rounded_otherwise(form))
        if abs(first - second) <= _OF_RADIUS * first + _OF_WEIGHT * np.abs(form.data).max():
            return first
    raise ValueError(
        f"The weights are so far from a normal matrix that rounding decides their spectral radius: it came out as "
        f"{first:.6g} and as {second:.6g}. Use other weights, or the largest singular value, which bounds the radius."
    )


def _balanced(matrix: csr_array) -> csr_array:
    """D W D^-1 with the least sum of squares, by Newton's method.

    Along a chain D may exceed any float, so only its logarithm is formed. Sweeps over the units, as in LAPACK, would
    move it by one unit at a time.
    """
    links, unit = matrix.tocoo(), np.abs(matrix.data).max()
    rows, columns, logs = links.row, links.col, np.log(np.abs(links.data) / unit)
    for _ in range(_NEWTON_STEPS):
        progress.checkpoint()
        squares = csr_array((np.exp(2 * logs) * (rows != columns), (rows, columns)), matrix.shape)
        curvature, total = sparse.csgraph.laplacian(squares + squares.T), np.exp(2 * logs).sum()
        damped = curvature + diags_array(1e-12 * curvature.diagonal() + 1e-100)
        step = sparse.linalg.spsolve(damped.tocsc(), (squares.sum(axis=0) - squares.sum(axis=1)) / 2)
        change = step[rows] - step[columns]
        change /= max(1, np.abs(change).max())
        while np.exp(2 * (logs + change)).sum() > total:
            change /= 2
        logs = logs + change
        if np.abs(change).max() < 1e-3:
            break
    return csr_array((np.sign(links.data) * unit * np.exp(logs), (rows, columns)), matrix.shape)


def _rounded_otherwise(matrix: csr_array) -> csr_array:
    """With the same eigenvalues: transposed, and with its units in another order and at other scales."""
    random = np.random.default_rng(0)
    order, scales = random.permutation(matrix.shape[0]), random.uniform(0.9, 1.1, matrix.shape[0])
    return csr_array(diags_array(scales) @ matrix.T @ diags_array(1 / scales))[order][:, order]


def _computed(matrix: csr_array) -> float:
    size = matrix.shape[0]
    if matrix.data.min() > 0 and matrix.nnz <= 3 * size:
        return _perron_root(matrix)
    if size > _DENSE_UP_TO:
        try:
            return _radius_of_power(matrix)
        except sparse.linalg.ArpackError:
            pass
    return float(np.abs(np.linalg.eigvals(matrix.toarray())).max())


def _perron_root(matrix: csr_array) -> float:
    """By bisection: for positive weights, (r I - W) x = 1 has a positive solution only above the radius."""
    sums = matrix.sum(axis=1)
    low, high = sums.min(), sums.max()
    identity = eye_array(len(sums))
    while high - low > 1e-12 * high:
        middle = (low + high) / 2
        try:
            is_above = (sparse.linalg.splu((middle * identity - matrix).tocsc()).solve(np.ones(len(sums))) > 0).all()
        except RuntimeError:  # Singular: `middle` is an eigenvalue.
            is_above = False
        low, high = (low, middle) if is_above else (middle, high)
    return float(high)


def _radius_of_power(matrix: csr_array) -> float:
    """A random matrix's eigenvalues fill a disc, and ARPACK often settles on the wrong one at its rim.

    A high power of the matrix leaves only the few outermost, well apart.
    """
    size = matrix.shape[0]
    typical = np.linalg.norm(matrix.data) / np.sqrt(size)
    scaled = matrix / typical

    def apply(vector: Array) -> Array:
        for _ in range(_POWER):
            progress.checkpoint()
            vector = scaled @ vector
        return vector

    start = np.random.default_rng(0).normal(size=size)
    power = sparse.linalg.LinearOperator(matrix.shape, apply, dtype=np.float64)
    values = sparse.linalg.eigs(power, k=4, ncv=40, v0=start, tol=1e-12, maxiter=60, return_eigenvectors=False)
    return float(typical * np.abs(values).max() ** (1 / _POWER))
