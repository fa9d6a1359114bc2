"""Pooling over spans of a block's rows, with the vectors running along time.

What is pooled are sparse sums of the block's columns, which are made in registers and never stored.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from rcsim.kernels.compiling import kernel
from rcsim.kernels.expression import Expression, binary
from rcsim.kernels.pooling import LAST, MAX, MEAN, POSITIVE, STD
from rcsim.kernels.vector import add, lane_count, largest, load, multiply_add, splat, store, subtract, total
from rcsim.network import Array

# The rows that are turned on their side at a time.
STRETCH = 128
# The tallies have a row for each kind. Those of "mean" and "std" are the sums of the values and of their squares.
TALLIES = 5


class Sums(NamedTuple):
    """Sum i is bias[i] plus the entries from ends[i] up to ends[i + 1] times their columns; but `least` at least."""

    bias: Array
    ends: Array
    columns: Array
    entries: Array
    least: float


@binary
def _larger(first: Expression, second: Expression) -> Expression:
    return first.replaced(second > first, second)


@binary
def _counted(count: Expression, value: Expression) -> Expression:
    return count.replaced(value > 0.0, count + 1.0)


@kernel
def _tally(sums: Sums, tile: Array, length: int, has_moments: bool, is_first: bool, tallies: Array) -> None:
    """The tile has a row for each column and a spare one. Its last step is repeated up to whole vectors."""
    lanes, spare = lane_count(tile), (len(tile) - 1) * STRETCH
    whole, zero, least = length + -length % lanes, splat(tile, 0), splat(tile, sums.least)
    for at in range(len(sums.bias)):
        first, stop, bias = sums.ends[at], sums.ends[at + 1], splat(tile, sums.bias[at])
        peak, count = splat(tile, -math.inf), zero
        if stop - first == 3:
            a, b, c = (
                sums.columns[first] * STRETCH,
                sums.columns[first + 1] * STRETCH,
                sums.columns[first + 2] * STRETCH,
            )
            u, v, w = (
                splat(tile, sums.entries[first]),
                splat(tile, sums.entries[first + 1]),
                splat(tile, sums.entries[first + 2]),
            )
            for step in range(0, whole, lanes):
                value = multiply_add(v, load(tile, b + step), multiply_add(u, load(tile, a + step), bias))
                value = _larger(multiply_add(w, load(tile, c + step), value), least)
                peak, count = _larger(peak, value), _counted(count, value)
                store(tile, spare + step, value)
        else:
            for step in range(0, whole, lanes):
                value = bias
                for entry in range(first, stop):
                    column = load(tile, sums.columns[entry] * STRETCH + step)
                    value = multiply_add(splat(tile, sums.entries[entry]), column, value)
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
def add_span(sums: Sums, rows: Array, has_moments: bool, is_first: bool, tile: Array, tallies: Array) -> None:
    """Adds the rows to one decision's tallies, which are zeros at `is_first`."""
    for start in range(0, len(rows), STRETCH):
        length = min(STRETCH, len(rows) - start)
        for first in range(0, rows.shape[1], 16):
            for step in range(length + -length % lane_count(tile)):
                row = rows[start + min(step, length - 1)]
                for column in range(first, min(first + 16, len(row))):
                    tile[column, step] = row[column]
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
    has_moments = False
    for kind in kinds:
        has_moments |= kind in (MEAN, STD)
    for number in range(len(spans)):
        start, stop = spans[number, 0], spans[number, 1]
        # A literal True would have a kernel of its own compiled.
        add_span(sums, rows[start:stop], has_moments, start >= 0, tile, tallies)
        finish(kinds, tallies, stop - start, outputs.shape[1] // len(kinds), outputs[number, column:])
