"""Checks of the arrays and sizes that stages hold."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from rcsim import limits

Array = NDArray[Any]


def require_array(name: str, array: Any, *shape: int | None, dtype: type[np.generic] = np.float64) -> None:
    """Checks a finite array, where None is any length but 0, and makes it read-only."""
    if not isinstance(array, np.ndarray) or array.dtype != dtype or array.ndim != len(shape):
        raise ValueError(f"{name} must be an array of {dtype.__name__} in {len(shape)} dimensions.")
    for length, wanted in zip(array.shape, shape, strict=True):
        if length == 0 if wanted is None else length != wanted:
            raise ValueError(f"{name} has the shape {array.shape}, which does not fit the rest of the model.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity.")
    array.flags.writeable = False


def require_state_fits(size: int, parameters: str) -> None:
    if size > limits.STATE:
        raise ValueError(f"A state of {size:,} values is over the limit of {limits.STATE:,}. Lower {parameters}.")


def require_indices(name: str, array: Any, count: int, *shape: int | None) -> None:
    require_array(name, array, *shape, dtype=np.int64)
    if array.min() < 0 or array.max() >= count:
        raise ValueError(f"{name} must lie between 0 and {count - 1}.")


def entries_of(name: str, matrix: csr_array) -> Array:
    """Of a sparse matrix, once its indices are checked."""
    matrix.check_format(full_check=True)
    if not matrix.has_canonical_format:
        raise ValueError(f"The columns in each row of {name} must be sorted and distinct.")
    return matrix.data
