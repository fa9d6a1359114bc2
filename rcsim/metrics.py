"""Errors of a prediction. Several columns are judged one by one and averaged; a list of sequences as one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rcsim.network import Array

__all__ = ["nmse", "nrmse", "rmse", "symbol_error_rate"]


def nmse(y: Any, prediction: Any) -> float:
    """The mean squared error over the variance of `y`. Always predicting the mean gives 1."""
    truth, guess = _paired(y, prediction)
    if not np.ptp(truth, axis=0).all():
        raise ValueError("y is constant, so it has no variance to divide the error by. Use rmse.")
    return float((np.square(guess - truth).mean(axis=0) / truth.var(axis=0)).mean())


def nrmse(y: Any, prediction: Any) -> float:
    """The root of `nmse`."""
    return math.sqrt(nmse(y, prediction))


def rmse(y: Any, prediction: Any) -> float:
    """The root of the mean squared error, in the units of `y`."""
    truth, guess = _paired(y, prediction)
    return math.sqrt(np.square(guess - truth).mean())


def symbol_error_rate(y: Any, prediction: Any) -> float:
    """The share of wrong symbols, once each prediction is moved to the nearest value that occurs in `y`."""
    truth, guess = _paired(y, prediction)
    symbols = np.unique(truth)
    nearest = symbols[np.searchsorted((symbols[:-1] + symbols[1:]) / 2, guess)]
    return float(np.mean((nearest != truth) | np.isnan(guess)))


def _paired(y: Any, prediction: Any) -> tuple[Array, Array]:
    truth, guess = _rows(y), _rows(prediction)
    if truth.shape != guess.shape or not truth.size:
        raise ValueError(
            f"y has {truth.shape} rows and columns, and the prediction {guess.shape}. They must be equal and not 0."
        )
    if not np.isfinite(truth).all():
        raise ValueError(f"y has NaN or infinity in row {np.argwhere(~np.isfinite(truth))[0, 0]}.")
    return truth, guess


def _rows(values: Any) -> Array:
    if isinstance(values, list | tuple) and values and isinstance(values[0], np.ndarray):
        values = np.concatenate(values)
    array = np.asarray(values, np.float64)
    return array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)
