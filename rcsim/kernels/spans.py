"""Pooling over spans of a block's rows, with the vectors running along time.

What is pooled are sparse sums of the block's columns, which are made in registers and never stored.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from rcsim.kernels.compiling import kernel
from rcsim.kernels.expression import Expression, binary
from rcsim.kernels.pooling import LAST, MAX, MEAN, POSITIVE, STD
from rcsim.kernels.tile import transpose
from rcsim.kernels.vector import add, lane_count, largest, load, multiply_add, splat, store, subtract, total
from rcsim.network import Array

# The rows that are turned on their side at a time.
STRETCH = 128
# The tallies have a row for each kind. Those of "mean" and "std" are the sums of the values and of their squares.
TALLIES = 5
_TILE_ROWS = np.arange(32) * STRETCH


class Sums(NamedTuple):
    """Sum i is bias[i] plus the entries from ends[i] up to ends[i + 1] times their columns; but `least` at least."""

    bias: Array
    ends: Array
    columns: Array
    entries: Array
    least: float
    are_threes: bool


@binary
def _larger(first: Expression, second: Expression) -> Expression:
    return first.replaced(second > first, second)


@binary
def _counted(count: Expression, value: Expression) -> Expression:
    return count + value.where(value > 0.0, 1.0)


@kernel
def _count_threes(sums: Sums, tile: Array, length: int, counts: Array) -> None:
    """`_tally` for "positive" alone, if each sum has three terms."""
    lanes = lane_count(tile)
    whole, columns, entries = length + -length % lanes, sums.columns, sums.entries
    for at in range(len(sums.bias)):
        a, b, c = columns[3 * at] * STRETCH, columns[3 * at + 1] * STRETCH, columns[3 * at + 2] * STRETCH
        u, v, w = splat(tile, entries[3 * at]), splat(tile, entries[3 * at + 1]), splat(tile, entries[3 * at + 2])
        bias = value = splat(tile, sums.bias[at])
        count = splat(tile, 0)
        for step in range(0, whole, lanes):
            value = multiply_add(v, load(tile, b + step), multiply_add(u, load(tile, a + step), bias))
            value = multiply_add(w, load(tile, c + step), value)
            count = _counted(count, value)
        counts[at] += total(count)
        if whole > length:
            store(tile, tile.size - lanes, value)
            counts[at] -= (whole - length) * (tile[-1, -1] > 0)


@kernel
def _tally(sums: Sums, tile: Array, length: int, has_moments: bool, is_first: bool, tallies: Array) -> None:
    """The tile has a row for each column and a spare one. Its last step is repeated up to whole vectors."""
    lanes, spare, columns, entries = lane_count(tile), (len(tile) - 1) * STRETCH, sums.columns, sums.entries
    whole, zero, least = length + -length % lanes, splat(tile, 0), splat(tile, sums.least)
    for at in range(len(sums.bias)):
        first, stop, bias = sums.ends[at], sums.ends[at + 1], splat(tile, sums.bias[at])
        peak, count = splat(tile, -math.inf), zero
        if stop - first == 3:
            a, b, c = columns[first] * STRETCH, columns[first + 1] * STRETCH, columns[first + 2] * STRETCH
            u, v, w = splat(tile, entries[first]), splat(tile, entries[first + 1]), splat(tile, entries[first + 2])
            for step in range(0, whole, lanes):
                value = multiply_add(v, load(tile, b + step), multiply_add(u, load(tile, a + step), bias))
                value = _larger(multiply_add(w, load(tile, c + step), value), least)
                peak, count = _larger(peak, value), _counted(count, value)
                store(tile, spare + step, value)
        else:
            for step in range(0, whole, lanes):
                value = bias
                for entry in range(first, stop):
                    column = load(tile, columns[entry] * STRETCH + step)
                    value = multiply_add(splat(tile, entries[entry]), column, value)
                value = _larger(value, least)
                peak, count = _larger(peak, value), _counted(count, value)
                store(tile, spare + step, value)
        last = tallies[LAST, at] = float(tile[-1, length - 1])
        tallies[MAX, at] = largest(peak) if is_first else max(tallies[MAX, at], largest(peak))
        tallies[POSITIVE, at] += total(count) - (whole - length) * (last > 0)
        if has_moments:  # About the last value, so that nothing cancels and its repeats add nothing.
            plain = squares = zero
            for step in range(0, whole, lanes):
                change = subtract(load(tile, spare + step), splat(tile, last))
                plain, squares = add(plain, change), multiply_add(change, change, squares)
            tallies[MEAN, at] += total(plain) + length * last
            tallies[STD, at] += total(squares) + last * (2.0 * total(plain) + length * last)


@kernel
def _turn(rows: Array, tile: Array) -> None:
    (length, width), lanes = rows.shape, lane_count(tile)
    turned = length - length % (lanes // 2) if width >= lanes else 0
    for first in range(0, width if turned else 0, lanes):
        column = min(first, width - lanes)
        for step in range(0, turned, lanes // 2):
            transpose(rows, step * width + column, width, tile, _TILE_ROWS, column * STRETCH + step)
    for step in range(turned, length + -length % lanes):
        for column in range(width):
            tile[column, step] = rows[min(step, length - 1), column]


@kernel
def add_span(sums: Sums, rows: Array, kinds: Array, is_first: bool, tile: Array, tallies: Array) -> None:
    """Adds the rows to one decision's tallies, which are zeros at `is_first`."""
    has_moments = False
    for kind in kinds:
        has_moments |= kind in (MEAN, STD)
    for start in range(0, len(rows), STRETCH):
        length = min(STRETCH, len(rows) - start)
        _turn(rows[start : start + length], tile)
        if sums.are_threes and len(kinds) == 1 and kinds[0] == POSITIVE:
            _count_threes(sums, tile, length, tallies[POSITIVE])
        else:
            _tally(sums, tile, length, has_moments, is_first and not start, tallies)


@kernel
def finish(kinds: Array, tallies: Array, count: int, stride: int, output: Array) -> None:
    """Writes each kind `stride` after the one before, and clears the tallies."""
    share = 1 / max(count, 1)
    for number, kind in enumerate(kinds):
        own, tally, plain = output[number * stride :], tallies[kind], tallies[MEAN]
        if kind == STD:
            for at in range(len(tally)):
                own[at] = math.sqrt(max(tally[at] - plain[at] ** 2 * share, 0) * share)
        else:
            factor = share if kind in (MEAN, POSITIVE) else 1.0
            for at in range(len(tally)):
                own[at] = tally[at] * factor
    for kind in range(TALLIES):
        for at in range(tallies.shape[1]):
            tallies[kind, at] = 0


@kernel
def pool_spans(
    sums: Sums, rows: Array, spans: Array, kinds: Array, column: int, tile: Array, tallies: Array, outputs: Array
) -> None:
    """A whole decision for each row (start, stop) of `spans`, from `column` on in each kind's part of the outputs."""
    for number in range(len(spans)):
        start, stop = spans[number, 0], spans[number, 1]
        # A literal True would have a kernel of its own compiled.
        add_span(sums, rows[start:stop], kinds, start >= 0, tile, tallies)
        finish(kinds, tallies, stop - start, outputs.shape[1] // len(kinds), outputs[number, column:])
