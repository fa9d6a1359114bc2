"""(A + alpha I)^-1 B for several alphas. Once A is tridiagonal, each costs next to nothing.

SciPy's wrappers of these LAPACK routines hold the interpreter's lock, and a search fits in threads.
"""

from __future__ import annotations

import ctypes
from typing import NamedTuple

import numpy as np
from numba.extending import get_cython_function_address

from rcsim.kernels import tridiagonal
from rcsim.kernels.vector import aligned_zeros, lanes_of, padded
from rcsim.network import Array

# A larger matrix leaves the cache, where LAPACK's blocks and threads pay.
_KERNEL_UP_TO = 400


class _Reduced(NamedTuple):
    reflectors: Array
    diagonal: Array
    beside: Array
    scales: Array


def solve_all(matrix: Array, right: Array, alphas: Array) -> Array:
    """(alphas, rows, columns), for a symmetric matrix. NaN where the sum is not positive definite."""
    size, columns = right.shape
    unit = 2.0 ** -max(int(np.frexp(np.trace(matrix))[1]), -1000)
    reduced = (_by_kernel if size <= _KERNEL_UP_TO else _by_lapack)(matrix, unit)
    rotated = _as_panels(right, unit)
    tridiagonal.reflect(reduced.reflectors, reduced.scales, rotated, True)
    panels = _as_panels(np.tile(_as_matrix(rotated, columns), len(alphas)), 1.0)
    shifts = np.resize(np.repeat(alphas * unit, columns), panels[:, 0].size)
    tridiagonal.solve(reduced.diagonal, reduced.beside, shifts, panels, np.empty_like(panels[0]))
    tridiagonal.reflect(reduced.reflectors, reduced.scales, panels, False)
    return _as_matrix(panels, len(alphas) * columns).reshape(size, -1, columns).swapaxes(0, 1)


def _by_kernel(matrix: Array, unit: float) -> _Reduced:
    size, room = len(matrix), padded(len(matrix), np.float64)
    reduced = _Reduced(aligned_zeros((size, room), np.float64), *np.zeros((3, size)))
    tridiagonal.tridiagonalise(_as_panels(matrix, unit), *reduced, aligned_zeros((2, room), np.float64))
    return reduced


def _by_lapack(matrix: Array, unit: float) -> _Reduced:
    size = len(matrix)
    reduced = _Reduced(np.multiply(matrix, unit, order="C"), *np.zeros((3, size)))
    work = np.empty(32 * size)
    order, work_size, failed = (ctypes.byref(ctypes.c_int(value)) for value in (size, len(work), 0))
    packed, *vectors = (array.ctypes.data for array in (*reduced, work))
    address = get_cython_function_address("scipy.linalg.cython_lapack", "dsytrd")
    # Fortran's lower triangle is C's upper one.
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10)(address)(b"L", order, packed, order, *vectors, work_size, failed)
    np.fill_diagonal(reduced.reflectors[:, 1:], 1)
    return reduced


def _as_panels(matrix: Array, factor: float) -> Array:
    lanes, (rows, columns) = lanes_of(np.float64), matrix.shape
    panels = aligned_zeros((-(-columns // lanes), rows, lanes), np.float64)
    whole, rest = divmod(columns, lanes)
    np.multiply(matrix[:, : whole * lanes].reshape(rows, whole, lanes).swapaxes(0, 1), factor, out=panels[:whole])
    panels[whole:, :, :rest] = factor * matrix[:, whole * lanes :]
    return panels


def _as_matrix(panels: Array, columns: int) -> Array:
    return panels.swapaxes(0, 1).reshape(panels.shape[1], -1)[:, :columns]
