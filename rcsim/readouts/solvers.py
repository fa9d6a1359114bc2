"""Three ways to minimise |H w + c - y|^2 + alpha |w|^2, each for several alphas at once.

Each gives (alphas, features + 1, outputs): the weights, and below them the intercept, for rows less their centre. They
are NaN for an alpha that is too small for the method.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from rcsim import progress
from rcsim.network import Array
from rcsim.readouts import shifted
from rcsim.readouts.sums import Sums, triangular

EPSILON = float(np.finfo(np.float64).eps)

# A Gram matrix is wrong by about one epsilon of its norm. Its eigenvalues plus alpha must lie this far above.
_MARGIN = 50


class Spectrum(NamedTuple):
    """The weights for alpha k are basis @ (gains[k, :, None] * loads). `mean` is that of the rows."""

    basis: Array
    gains: Array
    loads: Array
    mean: Array


def solve(solver: str, sums: Sums, alphas: Array, without: int | None = None) -> Array:
    """On all folds but one, or on all. "primal" takes `Grams`, and "dual" and "qr" take `Factors`."""
    if solver == "primal":
        matrix, right, mean = normal_equations(sums.joined(without))
        return with_intercept(_solve_shifted(matrix, right, alphas), mean)
    if solver == "dual":
        features, targets, mean = _centred(sums.joined(without), sums.outputs)
        return with_intercept(features.T @ _solve_shifted(features @ features.T, targets, alphas), mean)
    basis, gains, loads, mean = spectrum(solver, sums, alphas, without)
    return with_intercept(basis @ (gains[..., None] * loads), mean)


def spectrum(solver: str, sums: Sums, alphas: Array, without: int | None = None) -> Spectrum:
    """The same weights in a form whose cost does not grow with the number of alphas.

    "qr" takes the singular values of R. With alpha = 0 that is the solution of least norm.
    """
    progress.checkpoint()
    joined = sums.joined(without)
    if solver == "qr":
        assert sums.centre is not None
        features, targets, mean = _centred(triangular(joined, sums.outputs), sums.outputs)
        left, values, right = linalg.svd(features, full_matrices=False)
        rank = _rank(values, linalg.norm(joined[:, -1]) * linalg.norm(sums.centre[: sums.width]))
        gains = values[:rank] / (values[:rank] ** 2 + alphas[:, None])
        return Spectrum(right[:rank].T, gains, left[:, :rank].T @ targets, mean)
    if solver == "primal":
        matrix, targets, mean = normal_equations(joined)
    else:
        features, targets, mean = _centred(joined, sums.outputs)
        matrix = features @ features.T
    values, vectors = np.linalg.eigh(matrix)
    gains = 1 / (np.maximum(values, 0) + np.where(alphas >= _floor(matrix), alphas, np.nan)[:, None])
    return Spectrum(vectors if solver == "primal" else features.T @ vectors, gains, vectors.T @ targets, mean)


def normal_equations(gram: Array) -> tuple[Array, Array, Array]:
    """H'H and H'Y about the mean, and that mean, from joined `Grams`."""
    width, mean = gram.shape[1] - 2, gram[:, -1] / gram[-1, -1]
    centred = np.outer(mean[:-1], gram[:width, -1])
    np.subtract(gram[:-1, :width], centred, out=centred)
    return centred[:width], centred[width:].T, mean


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
    width = weights.shape[1]
    return np.concatenate([weights, (mean[width:-1] - mean[:width] @ weights)[:, None]], axis=1)


def _floor(matrix: Array) -> float:
    return float(_MARGIN * EPSILON * np.linalg.norm(matrix))


def _solve_shifted(matrix: Array, right: Array, alphas: Array) -> Array:
    """(matrix + alpha I)^-1 right, for a positive semidefinite matrix."""
    progress.checkpoint()
    size, floor = len(matrix), _floor(matrix)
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
