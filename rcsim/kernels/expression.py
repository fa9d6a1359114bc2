"""Arithmetic on vectors that writes LLVM instructions, so that a formula can be read as one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rcsim.kernels.vector import Emitter, Vector, lowered

_TOGETHER = 3


class Expression:
    """A float vector in the function being compiled. Comparisons give masks, and are false for NaN."""

    def __init__(self, out: Emitter, value: Any) -> None:
        self.out = out
        self.value = value

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if isinstance(self.value.type.element, ir.FloatType) else np.float64)

    def __add__(self, other: Operand) -> Expression:
        return self._new(self.out.builder.fadd(self.value, self._value(other)))

    def __sub__(self, other: Operand) -> Expression:
        return self._new(self.out.builder.fsub(self.value, self._value(other)))

    def __mul__(self, other: Operand) -> Expression:
        return self._new(self.out.builder.fmul(self.value, self._value(other)))

    def __truediv__(self, other: Operand) -> Expression:
        return self._new(self.out.builder.fdiv(self.value, self._value(other)))

    def __rtruediv__(self, other: float) -> Expression:
        return self._new(self._value(other)) / self

    def __gt__(self, other: Operand) -> Any:
        return self.out.builder.fcmp_ordered(">", self.value, self._value(other))

    def __lt__(self, other: Operand) -> Any:
        return self.out.builder.fcmp_ordered("<", self.value, self._value(other))

    def __le__(self, other: Operand) -> Any:
        return self.out.builder.fcmp_ordered("<=", self.value, self._value(other))

    def __abs__(self) -> Expression:
        return self.call("fabs")

    def call(self, name: str, *others: Operand) -> Expression:
        return self._new(self.out.call(name, self.value, *map(self._value, others)))

    def replaced(self, mask: Any, other: Operand) -> Expression:
        return self._new(self.out.builder.select(mask, self._value(other), self.value))

    def where(self, mask: Any, other: Operand) -> Expression:
        """`other` under the mask, and zero elsewhere."""
        return self._new(self._value(0.0)).replaced(mask, other)

    def polynomial(self, coefficients: Sequence[float]) -> Expression:
        """By Horner's rule, with the constant term first."""
        result = self._new(self._value(coefficients[-1]))
        for coefficient in reversed(coefficients[:-1]):
            result = result.call("fmuladd", self, coefficient)
        return result

    def shifted_bits(self, count: int) -> Expression:
        """The float whose bits are this one's, shifted left."""
        bits = self._bits()
        shift = ir.Constant(bits.type, [count] * bits.type.count)
        return self._new(self.out.builder.bitcast(self.out.builder.shl(bits, shift), self.value.type))

    def __xor__(self, other: Expression) -> Expression:
        builder = self.out.builder
        return self._new(builder.bitcast(builder.xor(self._bits(), other._bits()), self.value.type))

    def _bits(self) -> Any:
        integers = ir.VectorType(ir.IntType(8 * self.dtype.itemsize), self.value.type.count)
        return self.out.builder.bitcast(self.value, integers)

    def _new(self, value: Any) -> Expression:
        return Expression(self.out, value)

    def _value(self, operand: Operand) -> Any:
        if isinstance(operand, Expression):
            return operand.value
        return ir.Constant(self.value.type, [float(operand)] * self.value.type.count)


Operand = Expression | float


def in_place(formula: Callable[[Expression], Expression]) -> Any:
    """The formula as a function (values, start, count) that kernels can call; it rounds up to whole vectors."""

    def typed(_: Any, values: Any, start: Any, count: Any) -> Any:
        lanes = Vector(values.dtype).count

        def emit(out: Emitter, data: Any, first: Any, length: Any) -> None:
            builder, number = out.builder, first.type
            # A formula is one long chain of operations, so several vectors at once keep the processor busy.
            several = _TOGETHER * lanes
            middle = builder.sub(length, builder.srem(length, number(several)))
            for low, high, width in ((number(0), middle, several), (middle, length, lanes)):
                with cgutils.for_range_slice(builder, low, high, number(width)) as (offset, _):
                    address = out.address(data, builder.add(first, offset))
                    out.store(address, formula(Expression(out, out.load(address, width))).value)

        return lowered(types.void, (values, start, count), emit)

    return intrinsic(typed)


def binary(formula: Callable[[Expression, Expression], Expression]) -> Any:
    def typed(_: Any, x: Any, y: Any) -> Any:
        return lowered(x, (x, y), lambda out, a, b: formula(Expression(out, a), Expression(out, b)).value)

    return intrinsic(typed)
