"""The layouts in which the kernels want their matrices."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from rcsim.kernels.tile import OFFSET_BYTES, TILE
from rcsim.kernels.vector import VECTOR_BYTES, aligned_zeros, lanes_of, padded
from rcsim.network import Array

# The vectors that fit the first cache beside the stream of weights, and that 16-bit offsets can reach.
_CACHED_COLUMNS = 22 * 1024 // VECTOR_BYTES
_REACHABLE_COLUMNS = 2**16 * OFFSET_BYTES // VECTOR_BYTES
# With fewer entries a row in each band, reloading the sums costs more than the cache saves.
_BAND_ENTRIES = 10


def dense_panels(weights: Array, bias: Array, dtype: DTypeLike) -> Array:
    """(panels, 1 + inputs, lanes): for each vector of units, its bias and then its weights by column."""
    units, lanes = len(bias), lanes_of(dtype)
    matrix = np.zeros((padded(units, dtype), 1 + weights.shape[1]), dtype)
    matrix[:units, 0], matrix[:units, 1:] = bias, weights
    panels = aligned_zeros((len(matrix) // lanes, matrix.shape[1], lanes), dtype)
    panels[:] = matrix.reshape(-1, lanes, matrix.shape[1]).transpose(0, 2, 1)
    return panels


def interleave(matrix: csr_array, height: int) -> tuple[Array, Array, Array]:
    """Groups of `height` rows, each stored entry by entry across its rows and filled up with zeros.

    Returns where each group ends, and the entries' columns and values.
    """
    counts = np.diff(matrix.indptr)
    longest = np.maximum.reduceat(counts, np.arange(0, len(counts), height)).astype(np.int64)
    ends = np.cumsum(longest * height)
    row = np.repeat(np.arange(len(counts)), counts)
    rank = np.arange(matrix.nnz) - matrix.indptr[row]
    place = (ends - longest * height)[row // height] + rank * height + row % height
    columns, values = np.zeros(ends[-1], np.int32), np.zeros(ends[-1])
    columns[place], values[place] = matrix.indices, matrix.data
    return ends, columns, values


def sparse_tiles(matrix: csr_array, dtype: DTypeLike) -> tuple[Array, Array, Array, Array]:
    """The matrix for `recurrent_lanes`, whose column j is row j of the kernel's memory.

    It is cut into bands of columns that fit the first cache. Within a band the rows are sorted by their
    length, so that loops end predictably, and interleaved in groups of TILE. Returns each group's band and
    end, the place of each row's sum, and the entries' offsets in their band and their weights.
    """
    (units, columns), lanes = matrix.shape, lanes_of(dtype)
    bands = min(-(-columns // _CACHED_COLUMNS), matrix.nnz // (units * _BAND_ENTRIES))
    band_width = min(-(-columns // max(bands, 1)), _REACHABLE_COLUMNS)
    groups, places, offsets, weights = [], [], [], []
    entries = 0
    for start in range(0, columns, band_width):
        band = matrix[:, start : start + band_width]
        counts = np.diff(band.indptr)
        # The first band visits every row, since it starts the sums.
        order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts) if start else units]
        if not len(order):
            continue
        ends, indices, values = interleave(band[order], TILE)
        groups.append(np.column_stack([np.full(len(ends), start * lanes), entries + ends]))
        places.append((columns + np.pad(order, (0, -len(order) % TILE), constant_values=units)) * lanes)
        offsets.append((indices * (VECTOR_BYTES // OFFSET_BYTES)).astype(np.uint16))
        weights.append(values.astype(dtype))
        entries += len(values)
    return np.concatenate(groups), np.concatenate(places), np.concatenate(offsets), np.concatenate(weights)
