"""Three ways to minimise |H w + c - y|^2 + alpha |w|^2, each for several alphas at once.

Each returns (alphas, columns, outputs): the vectors v = [w, -I, c], so that z v is a row's error. They are NaN
for an alpha that is too small for the method.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from rcsim import progress
from rcsim.network import Array
from rcsim.readouts import shifted
from rcsim.readouts.sums import triangular

EPSILON = float(np.finfo(np.float64).eps)

# A Gram matrix is wrong by about one epsilon of its norm. Its eigenvalues plus alpha must lie this far above.
_MARGIN = 50


def primal(gram: Array, outputs: int, alphas: Array) -> Array:
    width = len(gram) - outputs - 1
    mean = gram[-1] / gram[-1, -1]
    matrix = np.outer(gram[-1, :width], mean[:width])
    right = gram[:width, width:-1] - np.outer(gram[-1, :width], mean[width:-1])
    return with_intercept(_solve_shifted(np.subtract(gram[:width, :width], matrix, out=matrix), right, alphas), mean)


def dual(factor: Array, outputs: int, alphas: Array) -> Array:
    features, targets, mean = _centred(factor, outputs)
    return with_intercept(features.T @ _solve_shifted(features @ features.T, targets, alphas), mean)


def qr(factor: Array, outputs: int, alphas: Array, centre: Array) -> Array:
    """By the singular values of R. With alpha = 0 it is the solution of least norm."""
    features, targets, mean = _centred(triangular(factor), outputs)
    left, values, right = linalg.svd(features, full_matrices=False)
    rank = _rank(values, linalg.norm(factor[:, -1]) * linalg.norm(centre[: features.shape[1]]))
    gains = values[:rank] / (values[:rank] ** 2 + alphas[:, None])
    return with_intercept(right[:rank].T @ (gains[..., None] * (left[:, :rank].T @ targets)), mean)


def _rank(values: Array, offset: float) -> int:
    """How many singular values are more than rounding error, where centring took out a norm of `offset`.

    The usual cut, at epsilon times the size, would cost a delay line half its accuracy: its values fall
    smoothly, and carry signal down to the last digit. Columns that truly repeat others show as a sudden drop.
    """
    is_drop = values < np.concatenate([values[:1], values[:-1]]) / 100
    is_noise = (values <= EPSILON * max(4 * values[0], offset / 2)) | (is_drop & (values < 1e-13 * values[0]))
    return int(np.argmax(is_noise)) if is_noise.any() else len(values)


def _centred(factor: Array, outputs: int) -> tuple[Array, Array, Array]:
    ones = factor[:, -1]
    mean = ones @ factor / (ones @ ones)
    centred = factor[:, :-1] - np.outer(ones, mean[:-1])
    return centred[:, :-outputs], centred[:, -outputs:], mean


def with_intercept(weights: Array, mean: Array) -> Array:
    count, width, outputs = weights.shape
    intercept = mean[width:-1] - mean[:width] @ weights
    minus_one = np.broadcast_to(-np.eye(outputs), (count, outputs, outputs))
    return np.concatenate([weights, minus_one, intercept[:, None]], axis=1)


def _solve_shifted(matrix: Array, right: Array, alphas: Array) -> Array:
    """(matrix + alpha I)^-1 right, for a positive semidefinite matrix."""
    progress.checkpoint()
    size = len(matrix)
    floor = _MARGIN * EPSILON * np.linalg.norm(matrix)
    solutions = np.full((len(alphas), *right.shape), np.nan)
    if len(alphas) == 1 or size == 1:
        for index, alpha in enumerate(alphas):
            raised = matrix.copy()
            raised.flat[:: size + 1] += alpha
            root, failed = lapack.dpotrf(raised.T, overwrite_a=True)
            # Given a norm of 1, dpocon estimates 1 / |inverse|, a lower bound of the least eigenvalue.
            if not failed and (alpha >= floor or lapack.dpocon(root, 1.0)[0] >= floor):
                solutions[index] = lapack.dpotrs(root, right)[0]
        return solutions
    if (is_large := alphas >= floor).any():
        solutions[is_large] = shifted.solve_all(matrix, right, alphas[is_large])
    return solutions
