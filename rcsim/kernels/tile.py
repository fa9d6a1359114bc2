"""Tiles: several vectors that stay in registers while a matrix product or a transposition works on them."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rcsim.kernels.vector import VECTOR_BYTES, Emitter, Vector, lowered

# Vectors in a tile: half of the processor's registers, and enough to hide the latency of a multiply-add.
TILE = VECTOR_BYTES // 16

# Sparse offsets count this many bytes, the largest scale that an x86 address applies for free.
OFFSET_BYTES = 8


@intrinsic
def fill_tile(_: Any, vector: Any) -> Any:
    return lowered(types.UniTuple(vector, TILE), (vector,), lambda out, v: cgutils.pack_array(out.builder, [v] * TILE))


@intrinsic
def add_outer(_: Any, tile: Any, factors: Any, index: Any, stride: Any, vector: Any) -> Any:
    """tile[i] + factors[index + i stride] vector."""

    def emit(out: Emitter, sums: Any, data: Any, at: Any, step: Any, value: Any) -> Any:
        first = out.address(data, at)
        for row in range(TILE):
            factor = out.builder.load(out.address(first, out.builder.mul(step, step.type(row))))
            sums = _accumulate(out, sums, row, factor, value)
        return sums

    return lowered(tile, (tile, factors, index, stride, vector), emit)


@intrinsic
def add_sparse(_: Any, tile: Any, weights: Any, offsets: Any, index: Any, array: Any) -> Any:
    """tile[i] + weights[index + i] times the vector that lies offsets[index + i] into the array."""

    def emit(out: Emitter, sums: Any, factors: Any, table: Any, at: Any, data: Any) -> Any:
        builder = out.builder
        origin = builder.bitcast(data, ir.IntType(8 * OFFSET_BYTES).as_pointer())
        for row in range(TILE):
            offset = builder.zext(builder.load(out.address(table, at, row)), at.type)
            value = out.load(builder.bitcast(out.address(origin, offset), data.type), tile.dtype.count)
            sums = _accumulate(out, sums, row, builder.load(out.address(factors, at, row)), value)
        return sums

    return lowered(tile, (tile, weights, offsets, index, array), emit)


@intrinsic
def transpose(_: Any, source: Any, index: Any, stride: Any, target: Any, starts: Any, column: Any) -> Any:
    """Turns half a vector's count of vectors, `stride` apart, into one short row for each lane.

    Lane l's row goes to target[starts[l] + column], or nowhere if starts[l] is negative.
    """
    side = Vector(source.dtype).count // 2
    low = [lane // 2 + side * (lane % 2) for lane in range(side)]
    high = [lane + side // 2 for lane in low]

    def emit(out: Emitter, data: Any, at: Any, step: Any, into: Any, table: Any, shift: Any) -> None:
        builder = out.builder
        for half in (0, side):
            first = out.address(data, at, half)
            rows = [out.load(out.address(first, builder.mul(step, step.type(i))), side) for i in range(side)]
            for _ in range(side.bit_length() - 1):
                pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
                rows = [out.shuffle(a, b, order) for a, b in pairs for order in (low, high)]
            for lane, row in enumerate(rows):
                start = builder.load(out.address(table, at.type(half + lane)))
                with builder.if_then(builder.icmp_signed(">=", start, start.type(0)), likely=True):
                    out.store(out.address(into, builder.add(start, shift)), row)

    return lowered(types.void, (source, index, stride, target, starts, column), emit)


def _accumulate(out: Emitter, sums: Any, row: int, factor: Any, vector: Any) -> Any:
    factors = out.splat(factor, vector.type.count)
    updated = out.call("fmuladd", factors, vector, out.builder.extract_value(sums, row))
    return out.builder.insert_value(sums, updated, row)
