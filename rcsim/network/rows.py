"""Arrays that are too long to hold, whose rows are read or computed when a slice of them is asked for.

Each function here takes arrays or `Rows`, and gives `Rows` only if it was given some. So one piece of code serves data
in memory and on disk, and both meet the same blocks and the same rounding.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn, cast

import numpy as np

from rcsim.network.arrays import Array

BLOCK_ROWS = 2**16
BLOCK_VALUES = 2**20


class Rows:
    """Stands in for an array wherever only its shape is used, and slices or row numbers to index it."""

    def __init__(self, length: int, read: Callable[[slice], Array]) -> None:
        first = read(slice(0, 1))
        self.shape, self.dtype, self.ndim, self._read = (int(length), *first.shape[1:]), first.dtype, first.ndim, read

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: slice | int | Array) -> Array:
        if isinstance(key, slice):
            start, stop, step = key.indices(len(self))
            assert step == 1
            return self._read(slice(start, stop)) if start < stop else np.empty((0, *self.shape[1:]), self.dtype)
        wanted = np.ravel(key) % len(self)
        result = np.empty((len(wanted), *self.shape[1:]), self.dtype)
        order = np.argsort(wanted, kind="stable")
        wanted, done = wanted[order], 0
        while done < len(wanted):
            stop = int(np.searchsorted(wanted, wanted[done] + block_length(self)))
            near = wanted[done:stop]
            result[order[done:stop]], done = self[near[0] : near[-1] + 1][near - near[0]], stop
        return result.reshape(np.shape(key) + self.shape[1:])

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError("These rows are read in blocks, and must not be loaded whole.")


def are_lazy(*arrays: Any) -> bool:
    return any(isinstance(array, Rows) for array in arrays)


def made(length: int, read: Callable[[slice], Array], is_lazy: bool = True) -> Array:
    """The rows that `read` gives for any slice of them: on demand, or else at once."""
    return cast(Array, Rows(length, read)) if is_lazy and length else read(slice(0, length))


def mapped(function: Callable[..., Array], *arrays: Array) -> Array:
    """For a function that treats each row on its own."""
    return made(len(arrays[0]), lambda rows: function(*(array[rows] for array in arrays)), are_lazy(*arrays))


def taken(array: Array, numbers: Array) -> Array:
    """array[numbers]"""
    return made(len(numbers), lambda rows: array[numbers[rows]], are_lazy(array, numbers))


def cut(array: Array, start: int, stop: int) -> Array:
    """array[start:stop]"""
    return made(stop - start, lambda rows: array[start + rows.start : start + rows.stop], are_lazy(array))


def joined(arrays: Sequence[Array]) -> Array:
    """One after the other."""
    if not are_lazy(*arrays):
        return np.concatenate(arrays)
    bounds = bounds_of([len(array) for array in arrays])
    kind = np.result_type(*{array.dtype for array in arrays})

    def read(rows: slice) -> Array:
        first, edges = within(bounds, rows)
        starts = np.maximum(rows.start - bounds[first : first + len(edges) - 1], 0)
        places = enumerate(zip(starts, np.diff(edges), strict=True), first)
        return np.concatenate([arrays[at][start : start + count] for at, (start, count) in places], dtype=kind)

    return made(bounds[-1], read)


def tiled(length: int, step: int, tile: Callable[[slice], Array], is_lazy: bool = True) -> Array:
    """For rows that can only be made `step` at a time. The tiles of the latest read are kept for the next."""
    kept: dict[int, Array] = {}

    def read(rows: slice) -> Array:
        nonlocal kept
        starts = range(rows.start // step * step, max(rows.stop, 1), step)
        kept = {at: kept[at] if at in kept else tile(slice(at, min(at + step, length))) for at in starts}
        return np.concatenate([part[max(rows.start - at, 0) : rows.stop - at] for at, part in kept.items()])

    return made(length, read, is_lazy)


def spans(starts: Array, counts: Array, is_lazy: bool) -> Array:
    """The numbers from each start on, as many as its count."""
    bounds = bounds_of(counts)
    shifts = starts - bounds[:-1]
    return made(bounds[-1], lambda rows: np.arange(rows.start, rows.stop) + spread(shifts, bounds, rows), is_lazy)


def numbers_where(test: Callable[[Array], Any], array: Array) -> Array:
    """np.flatnonzero(test(array)), for a test that treats each row on its own."""

    def found(block: slice, wanted: slice = slice(None)) -> Array:
        return block.start + np.flatnonzero(test(array[block]))[wanted]

    readers = [partial(found, block) for block in slices(len(array), block_length(array))]
    return joined([made(len(read()), read, are_lazy(array)) for read in readers])


def block_length(*arrays: Any) -> int:
    width = max(int(np.prod(array.shape[1:])) for array in arrays)
    return max(1, min(BLOCK_ROWS, BLOCK_VALUES // max(1, width)))


def slices(length: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def blocks(*arrays: Array) -> Iterator[tuple[Array, ...]]:
    """The same rows of each, block after block."""
    return (tuple(array[rows] for array in arrays) for rows in slices(len(arrays[0]), block_length(*arrays)))


# Sequence i has the rows from bounds[i] up to bounds[i + 1].


def bounds_of(lengths: Sequence[int] | Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def within(bounds: Array, rows: slice) -> tuple[int, Array]:
    """The first sequence that these rows are part of, and the bounds as they see them."""
    first, last = np.searchsorted(bounds, rows.start, side="right") - 1, np.searchsorted(bounds, rows.stop)
    return int(first), np.clip(bounds[min(first, last) : last + 1], rows.start, rows.stop) - rows.start


def spread(values: Array, bounds: Array, rows: slice) -> Array:
    """For each of these rows, its sequence's value."""
    first, edges = within(bounds, rows)
    return np.repeat(values[first : first + len(edges) - 1], np.diff(edges), axis=0)


def ages(bounds: Array, rows: slice) -> Array:
    """For each of these rows, its step in its sequence."""
    return np.arange(rows.start, rows.stop) - spread(bounds, bounds, rows)


def restarts(bounds: Array, rows: slice) -> Array:
    """For each of these rows, whether a sequence other than the first starts there."""
    is_start = np.zeros(rows.stop - rows.start, bool)
    is_start[bounds[slice(*np.searchsorted(bounds, [max(rows.start, 1), rows.stop]))] - rows.start] = True
    return is_start
