"""The float64 Gram sum of a block of rows.

BLAS would need the rows selected, centred and converted to float64 in memory first, and its `syrk` is slow
on narrow matrices. Here that happens on the way into the cache, into panels of TILE columns: one register.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rcsim.kernels.compiling import kernel
from rcsim.kernels.tile import TILE
from rcsim.kernels.vector import Emitter, lowered
from rcsim.network import Array

# Rows in a panel, which stays in the first cache, and the panels that stay in the second.
DEPTH = 192
_BAND = 144 // TILE
# With a spare row, so that the panels do not all compete for the same places in a cache.
PANEL = (DEPTH + 1) * TILE


@intrinsic
def _centre(_: Any, panels: Any, place: Any, values: Any, index: Any, centre: Any, column: Any) -> Any:
    """One row of a panel."""

    def emit(out: Emitter, into: Any, to: Any, data: Any, at: Any, means: Any, first: Any) -> None:
        mean = out.load(out.address(means, first), TILE)
        value = out.builder.fpext(out.load(out.address(data, at), TILE), mean.type)
        out.store(out.address(into, to), out.builder.fsub(value, mean))

    return lowered(types.void, (panels, place, values, index, centre, column), emit)


def _block(count: int) -> Any:
    """A function that adds one panel's products with `count` others to the Gram matrix, summed in registers.

    Meanwhile it fetches `stride` elements of `later` for each row, from `ahead` on.
    """

    def emit(out: Emitter, gram: Any, size: Any, panels: Any, left: Any, right: Any, depth: Any, *fetch: Any) -> None:
        builder, number, (later, ahead, stride) = out.builder, depth.type, fetch
        corner = builder.mul(builder.add(builder.mul(left, size), right), number(TILE))
        zero, sums = ir.VectorType(ir.DoubleType(), TILE)(None), {}
        for row in range(TILE):
            for other in range(count):
                target = out.address(gram, builder.add(corner, builder.mul(size, number(row))), other * TILE)
                sums[row, other] = target, cgutils.alloca_once_value(builder, zero)
                out.prefetch(target)
        factors, others = (out.address(panels, builder.mul(panel, number(PANEL))) for panel in (left, right))
        with cgutils.for_range(builder, depth) as loop:
            at = builder.mul(loop.index, number(TILE))
            out.prefetch(out.address(later, builder.add(ahead, builder.mul(loop.index, stride))))
            vectors = [out.load(out.address(others, at, other * PANEL), TILE) for other in range(count)]
            for row in range(TILE):
                factor = out.splat(builder.load(out.address(factors, at, row)), TILE)
                for other, vector in enumerate(vectors):
                    total = sums[row, other][1]
                    builder.store(out.call("fmuladd", factor, vector, builder.load(total)), total)
        for target, total in sums.values():
            out.store(target, builder.fadd(out.load(target, TILE), builder.load(total)))

    def typed(
        _: Any,
        gram: Any,
        size: Any,
        panels: Any,
        left: Any,
        right: Any,
        depth: Any,
        later: Any,
        ahead: Any,
        stride: Any,
    ) -> Any:
        return lowered(types.void, (gram, size, panels, left, right, depth, later, ahead, stride), emit)

    return intrinsic(typed)


_add_one, _add_two, _add_three = map(_block, (1, 2, 3))


@kernel
def _pack(wide: Array, narrow: Array, rows: Array, centre: Array, panels: Array) -> None:
    width = wide.shape[1]
    whole = width // TILE
    for place, row in enumerate(rows):
        for panel in range(whole):
            _centre(panels, panel * PANEL + place * TILE, wide, row * width + panel * TILE, centre, panel * TILE)
    for column in range(whole * TILE, len(centre)):
        target, mean = panels[column // TILE, column % TILE :: TILE], centre[column]
        if column < width:
            for place, row in enumerate(rows):
                target[place] = wide[row, column] - mean
        else:
            for place, row in enumerate(rows):
                target[place] = narrow[row, column - width] - mean


@kernel
def add_gram(
    wide: Array,
    narrow: Array,
    rows: Array,
    centre: Array,
    panels: Array,
    gram: Array,
    share: int,
    shares: int,
) -> None:
    """Adds Z'Z to the lower triangle of `gram`, for Z = [wide, narrow][rows] - centre.

    A call does every `shares`th TILE of its rows, so that threads need no sums of their own.
    `gram` is padded to whole tiles on both sides, and `panels` is zeros of (tiles, PANEL).
    """
    size, count, width = len(gram), len(panels), wide.shape[1]
    # The rows that come next, as a rule, are fetched bit by bit during the sums over these.
    stride = 6 * shares * width // (count * (count + 1)) + 1
    for first in range(0, len(rows), DEPTH):
        chosen = rows[first : first + DEPTH]
        depth, ahead = len(chosen), chosen[-1] * width
        _pack(wide, narrow, chosen, centre, panels)
        for band in range(0, count, _BAND):
            for left in range(band + (share - band) % shares, count, shares):
                right, end = band, min(band + _BAND, left + 1)
                while right < end:
                    if end - right == 1:
                        _add_one(gram, size, panels, left, right, depth, wide, ahead, stride)
                        right += 1
                    elif end - right in (2, 4):
                        _add_two(gram, size, panels, left, right, depth, wide, ahead, stride)
                        right += 2
                    else:
                        _add_three(gram, size, panels, left, right, depth, wide, ahead, stride)
                        right += 3
                    ahead += depth * stride


@kernel
def mirror(gram: Array) -> None:
    """Fills the upper triangle from the lower, a few rows at a time so that each cache line is read once."""
    for first in range(0, len(gram), TILE):
        for column in range(first + 1, len(gram)):
            for row in range(first, min(first + TILE, column)):
                gram[row, column] = gram[column, row]
