"""The spectral radius of a sparse matrix, in bounded time."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import ArpackError, LinearOperator, eigs, splu

from rcsim import progress
from rcsim.network import Array

_DENSE_UP_TO = 150
_POWER = 24


def spectral_radius(matrix: csr_array) -> float:
    """The links between strongly connected parts add no eigenvalue."""
    return largest_over_parts(matrix, _connected_radius)


def largest_over_parts(matrix: csr_array, measure: Callable[[csr_array], float]) -> float:
    """Over the strongly connected parts. One of a single unit counts as the size of its own weight."""
    _, part = connected_components(matrix, connection="strong")
    sizes = np.bincount(part)
    largest = np.abs(matrix.diagonal()[sizes[part] == 1]).max(initial=0.0)
    for label in np.flatnonzero(sizes > 1):
        members = np.flatnonzero(part == label)
        largest = max(largest, measure(matrix[members][:, members]))
    return float(largest)


def _connected_radius(matrix: csr_array) -> float:
    size = matrix.shape[0]
    if matrix.nnz == size:  # One cycle: every eigenvalue has this modulus, so no iteration could pick one.
        return float(np.exp(np.log(np.abs(matrix.data)).mean()))
    if matrix.data.min() > 0 and matrix.nnz <= 3 * size:
        return _perron_root(matrix)
    if size > _DENSE_UP_TO:
        try:
            return _radius_of_power(matrix)
        except ArpackError:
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
            is_above = (splu((middle * identity - matrix).tocsc()).solve(np.ones(len(sums))) > 0).all()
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
    power = LinearOperator(matrix.shape, apply, dtype=np.float64)
    values = eigs(power, k=4, ncv=40, v0=start, tol=1e-12, maxiter=60, return_eigenvectors=False)
    return float(typical * np.abs(values).max() ** (1 / _POWER))
