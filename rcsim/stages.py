"""The stages from which a `Layer` of your own is built. Each takes a copy of its arrays, of any numeric type."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from rcsim.network import Array, Dense, Distance, Product, Recurrent, Taps

__all__ = ["dense", "distance", "product", "recurrent", "taps"]


def dense(weights: ArrayLike, bias: ArrayLike = 0.0, activation: str = "identity") -> Dense:
    """y = f(weights u + bias), where `weights` has a row for each output and a column for each input."""
    matrix = _matrix("weights", weights)
    return Dense(matrix, _each("bias", bias, len(matrix)), activation)


def recurrent(
    weights: ArrayLike, input_weights: ArrayLike, bias: ArrayLike = 0.0, leak: float = 1.0, activation: str = "tanh"
) -> Recurrent:
    """x[n] = (1 - leak) x[n-1] + leak f(weights x[n-1] + input_weights u[n] + bias). `weights` may be sparse."""
    inputs = _matrix("input_weights", input_weights)
    links = sparse.csr_array(
        weights if sparse.issparse(weights) else _matrix("weights", weights), dtype=float, copy=True
    )
    if links.shape != (len(inputs),) * 2:
        raise ValueError(
            f"weights has the shape {links.shape} and input_weights {inputs.shape}. "
            "They must be (units, units) and (units, inputs)."
        )
    links.sum_duplicates()
    return Recurrent(links, inputs, _each("bias", bias, len(inputs)), _plain(leak), activation)


def taps(inputs: int, delays: int, stride: int = 1) -> Taps:
    """y[n] = [u[n], u[n - stride], ...], with `delays` copies of the `inputs` values in all."""
    return Taps(_plain(inputs), _plain(delays), _plain(stride))


def product(inputs: int, left: ArrayLike, right: ArrayLike) -> Product:
    """y[i] = u[left[i]] u[right[i]], where u has `inputs` values."""
    places = [np.array(side, ndmin=1) for side in (left, right)]
    if any(side.dtype.kind not in "iu" for side in places) or places[0].shape != places[1].shape:
        raise ValueError("left and right are the places of the factors, so they are equally many whole numbers.")
    return Product(_plain(inputs), *(side.astype(np.int64) for side in places))


def distance(centres: ArrayLike, gamma: ArrayLike = 1.0) -> Distance:
    """y[i] = exp(-gamma[i] |u - centres[i]|^2), where `centres` has a row for each output."""
    matrix = _matrix("centres", centres)
    return Distance(matrix, _each("gamma", gamma, len(matrix)))


def _matrix(name: str, value: Any) -> Array:
    matrix = np.asarray(value.toarray() if sparse.issparse(value) else value)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be a matrix of real numbers, but has the shape {matrix.shape} of {matrix.dtype}."
        )
    return np.array(matrix, np.float64, order="C")


def _each(name: str, value: Any, width: int) -> Array:
    if np.asarray(value).dtype.kind not in "biuf":
        raise ValueError(f"{name}={value!r} is not allowed: {name} must be one or more real numbers.")
    if np.shape(value) not in ((), (width,)):
        raise ValueError(
            f"{name} has the shape {np.shape(value)}. Give one number, or one for each of {width} outputs."
        )
    return np.full(width, value, np.float64)


def _plain(number: Any) -> Any:
    return number.item() if isinstance(number, np.generic) else number
