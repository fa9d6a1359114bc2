"""A sparse matrix as the three arrays of its CSR form."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from scipy.sparse import csr_array

from rcsim import checks, limits
from rcsim.network import Array

_PARTS = ("data", "indices", "indptr")


def split(prefix: str, matrix: Any) -> dict[str, Array]:
    return {prefix + part: getattr(matrix, part) for part in _PARTS}


def joined(prefix: str, arrays: Mapping[str, Array], shape: Any) -> csr_array:
    """SciPy's own check rounds indices, and lets rows reach beyond a matrix that has no entries."""
    data, indices, starts = (arrays[prefix + part] for part in _PARTS)
    rows, columns = (checks.integer("a side of a sparse matrix", side, 1, limits.STEP_VALUES) for side in shape)
    if not (
        data.dtype.kind in "biuf"
        and indices.dtype.kind == starts.dtype.kind == "i"
        and starts.shape == (rows + 1,)
        and starts[0] == 0
        and (starts[:-1] <= starts[1:]).all()
        and data.shape == indices.shape == (starts[-1],)
        and ((indices >= 0) & (indices < columns)).all()
    ):
        raise ValueError(f"{prefix[:-1]} is no sparse matrix of {rows:,} rows and {columns:,} columns.")
    return csr_array((data, indices, starts), shape=(rows, columns))
