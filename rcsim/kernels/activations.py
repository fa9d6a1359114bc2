"""Activations on whole vectors, accurate to a few units in the last place. NaN stays NaN."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from rcsim.kernels.compiling import kernel
from rcsim.kernels.expression import Expression, binary, unary
from rcsim.kernels.vector import lane_count, load, multiply, splat, store
from rcsim.network import Array

NAMES = ("identity", "tanh", "sigmoid", "relu", "sine", "sign", "sine-squared", "mackey-glass")
IDENTITY, TANH, SIGMOID, RELU, SINE, SIGN, SINE_SQUARED, MACKEY_GLASS = range(len(NAMES))

_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")
_LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068001")


def _reduce(x: Expression, period: Fraction, parts: int, bias: int = 0) -> tuple[Expression, Expression]:
    """x = k period + rest. Returns the rest, and a float whose lowest bits hold k + bias."""
    # Adding this constant leaves no room for a fraction, and so rounds to a whole number.
    rounder = 1.5 * 2.0 ** np.finfo(x.dtype).nmant + bias
    rounded = x.call("fmuladd", float(1 / period), rounder)
    whole = rounded - rounder
    for _ in range(parts):
        part = float(x.dtype.type(float(period)))
        x = whole.call("fma", -part, x)
        period -= Fraction(part)
    return x, rounded


def _exponential(x: Expression) -> tuple[Expression, Expression]:
    """(p, m) with exp(x) = p + p m, where p is a power of two, for x whose exponential is a normal number."""
    info = np.finfo(x.dtype)
    rest, exponent = _reduce(x, _LN2, parts=2, bias=info.maxexp - 1)
    degree = 7 if x.dtype == np.float32 else 13
    series = rest.polynomial([1 / math.factorial(power) for power in range(2, degree + 1)])
    return exponent.shifted_bits(info.nmant), (rest * rest).call("fmuladd", series, rest)


@unary
def tanh(x: Expression) -> Expression:
    twice = abs(x + x)
    power, excess = _exponential(twice.replaced(twice > 40.0, 40.0))
    minus_one = power.call("fmuladd", excess, power - 1.0)
    return (minus_one / (minus_one + 2.0)).call("copysign", x)


@unary
def sigmoid(x: Expression) -> Expression:
    largest = math.floor(-math.log(np.finfo(x.dtype).tiny))
    x = x * -1.0
    x = x.replaced(x > largest, largest).replaced(x < -40.0, -40.0)
    power, excess = _exponential(x)
    return 1.0 / power.call("fmuladd", excess, power + 1.0)


@unary
def sine(x: Expression) -> Expression:
    single = x.dtype == np.float32
    rest, turns = _reduce(x, _PI, parts=3)
    square = rest * rest
    terms = range(1, 7 if single else 11)
    series = square.polynomial([(-1) ** term / math.factorial(2 * term + 1) for term in terms])
    result = (rest * square).call("fmuladd", series, rest) ^ turns.shifted_bits(8 * x.dtype.itemsize - 1)
    # Beyond this, three parts of pi no longer find the rest.
    return result.rarely_replaced(abs(x) > (1e5 if single else 1e12), lambda: x.call("sin"))


@unary
def relu(x: Expression) -> Expression:
    return x.replaced(x < 0.0, 0.0)


@unary
def sign(x: Expression) -> Expression:
    return x.replaced(x > 0.0, 1.0).replaced(x < 0.0, -1.0)


@binary
def power(x: Expression, exponent: Expression) -> Expression:
    return x.call("pow", exponent)


@binary
def mackey_glass(z: Expression, raised: Expression) -> Expression:
    """NaN at the pole and beyond it, where the formula gives numbers that no circuit would."""
    denominator = raised + 1.0
    return (z / denominator).replaced(denominator <= 0.0, math.nan)


@kernel
def activate(kind: int, exponent: float, values: Array, start: int, count: int) -> None:
    """Applies the function in place to `count` values, rounded up to whole vectors."""
    span = range(start, start + count, lane_count(values))
    if kind == TANH:
        for index in span:
            store(values, index, tanh(load(values, index)))
    elif kind == SIGMOID:
        for index in span:
            store(values, index, sigmoid(load(values, index)))
    elif kind == RELU:
        for index in span:
            store(values, index, relu(load(values, index)))
    elif kind == SIGN:
        for index in span:
            store(values, index, sign(load(values, index)))
    elif kind == MACKEY_GLASS:
        for index in span:
            z = raised = load(values, index)
            if exponent == int(exponent):
                for _ in range(int(exponent) - 1):
                    raised = multiply(raised, z)
            else:
                raised = power(z, splat(values, exponent))
            store(values, index, mackey_glass(z, raised))
    elif kind != IDENTITY:
        for index in span:
            value = sine(load(values, index))
            store(values, index, value if kind == SINE else multiply(value, value))
