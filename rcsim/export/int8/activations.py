"""Activations from int8 to int8.

An NPU's table serves all units alike, so its 256 codes must span every unit's bias. Where the units move little
around their biases, as with the default settings, that leaves each only a few codes. A polynomial around each unit's
own middle then keeps all eight bits, and needs only products and sums.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rcsim.export.int8.graph import HIGHEST, UNIT, Add, Builder, Function, Multiply, Tensor
from rcsim.fixed import Span
from rcsim.fixed.tables import Activation
from rcsim.network import Array, Scaling

HEADROOM = 0.1
_CODES = np.arange(-HIGHEST - 1, HIGHEST + 1)[:, None]
_DEGREES = (2, 3, 5)
_JUDGED_ROWS = 512
# Beyond this, tanh is 1 in eight bits.
_FLAT = 3.0


@dataclass(frozen=True)
class Plan:
    """The codings of z and f(z), and the operations between them. The tensor of z must have the scale `scale`."""

    argument: Scaling
    value: Scaling
    add: Callable[[Builder, Tensor], Tensor] = lambda _, z: z
    scale: float = UNIT


def centred(span: Span) -> Scaling:
    """Each column fills the codes. One that hardly moves gets no finer steps than a 16th of the usual one's."""
    moving = span.reach[span.reach > 0]
    return Scaling(span.middle, _steps(np.maximum(span.reach, np.median(moving) / 16 if len(moving) else 0)))


def filling(span: Span) -> Scaling:
    """For the inputs and outputs, whose channels have units of their own."""
    return Scaling(span.middle, _steps(span.reach))


def plan(activation: Activation, z: Array) -> Plan:
    """For pre-activations like the samples `z`."""
    span, zeros = Span.of(z), np.zeros(z.shape[1])
    if activation.name in ("identity", "relu", "sign") and activation.gain != 1:
        plain = plan(replace(activation, gain=1.0), z)
        return replace(plain, value=Scaling(activation.gain * plain.value.offset, activation.gain * plain.value.scale))
    if activation.name == "identity":
        return Plan(centred(span), centred(span))
    if activation.name == "relu":
        coding = Scaling(zeros, centred(Span(-span.high.clip(0), span.high.clip(0))).scale)
        return Plan(coding, coding, lambda builder, x: builder.added(Function((x,), Tensor(x.width), activation)))
    if activation.name == "sign":
        # The sum saturates, except within a 64th of its usual reach from 0.
        reach = np.maximum(span.high, -span.low)
        return Plan(Scaling(zeros, centred(Span(-reach, reach)).scale / 64), Scaling(zeros, zeros + 1 / HIGHEST))

    rows = z[:: -(-len(z) // _JUDGED_ROWS)]

    def error(candidate: tuple[Plan, Array]) -> float:
        found, table = candidate
        places = _saturated(found.argument.apply(rows)).astype(int) + HIGHEST + 1
        codes = np.take_along_axis(np.broadcast_to(table, (len(table), len(zeros))), places, axis=0)
        return float(np.sqrt(np.mean(np.square(found.value.invert(codes) - activation(rows)))))

    table, best = _table(activation, z), _polynomial(activation, span, _DEGREES[0])
    for degree in _DEGREES[1:]:
        if error(higher := _polynomial(activation, span, degree)) < 0.8 * error(best):
            best = higher
    # A polynomial is more operations than tanh, but fewer than a round trip to the CPU, which the others may take.
    worth = 0.7 if activation.name in ("tanh", "sigmoid") else 1.5
    return (best if error(best) < worth * error(table) else table)[0]


def _table(activation: Activation, z: Array) -> tuple[Plan, Array]:
    """The plan, and the code that it gives for each code."""
    stretch, offset, gain, function = 1.0, 0.0, activation.gain, replace(activation, gain=1.0)
    if activation.name == "sigmoid":  # It is (1 + tanh(z / 2)) / 2, which has the zero point 0 and a bit more.
        stretch, offset, gain, function = 2.0, gain / 2, gain / 2, Activation("tanh")
    middle = 0.0
    if activation.curve is not None:  # It is a table in any case, so both of its axes can count from their middles.
        middle, level = (float(values.min() + values.max()) / 2 for values in (z, function(z)))
        z, offset, function = z - middle, gain * level, replace(function, curve=activation.curve - [middle, level])
    step, scale = float(_steps(np.abs(z).max() / stretch)), UNIT
    if function.name == "tanh":
        step = min(step, _FLAT / HIGHEST)
    elif not 0.5 < (peak := np.abs(function(z)).max()) <= 1:
        scale = float(_steps(peak))

    def add(builder: Builder, x: Tensor) -> Tensor:
        value = builder.added(Function((x,), Tensor(x.width, scale), function))
        return value if scale == UNIT else builder.rescaled(value, UNIT)

    ones = np.ones(z.shape[1])
    argument, value = Scaling(middle * ones, stretch * step * ones), Scaling(offset * ones, abs(gain) * scale * ones)
    return Plan(argument, value, add, step), table_of(function, step, scale)[:, None]


def table_of(function: Activation, source_scale: float, result_scale: float) -> Array:
    """The result's code for each code from -128 up."""
    return _saturated(function(_CODES[:, 0] * source_scale) / result_scale)


def _polynomial(activation: Activation, span: Span, degree: int) -> tuple[Plan, Array]:
    """f(middle + t) - f(middle) = t (a1 + t (a2 + ...)), fitted for each unit over its own range."""
    argument, t = centred(span), _CODES * UNIT
    rises = activation(argument.invert(_CODES)) - activation(argument.offset)
    reach = np.abs(rises).max(axis=0) / (1 + HEADROOM)
    value = Scaling(activation(argument.offset), centred(Span(-reach, reach)).scale)
    coefficients = np.linalg.lstsq(t ** np.arange(degree, 0, -1), rises / value.scale * UNIT)[0]

    def filled(values: Array) -> tuple[float, Array]:
        scale = max(float(np.abs(values).max()) / HIGHEST, 2.0**-16)
        return scale, np.rint(values / scale) * scale

    constants, scales = [], []
    for row in coefficients:
        scale, rounded = filled(row)
        constants.append(Tensor(len(row), scale, np.rint(rounded / scale).astype(np.int8)))
        if len(constants) == 1:
            factor = rounded
        else:
            product_scale, product = filled(t * factor)
            sum_scale, factor = filled(product + rounded)
            scales.append((product_scale, sum_scale))

    def add(builder: Builder, x: Tensor) -> Tensor:
        total = constants[0]
        for constant, (product_scale, sum_scale) in zip(constants[1:], scales, strict=True):
            term = builder.added(Multiply((x, total), Tensor(x.width, product_scale)))
            total = builder.added(Add((term, constant), Tensor(x.width, sum_scale)))
        return builder.added(Multiply((x, total), Tensor(x.width)))

    return Plan(argument, value, add), _saturated(t * factor / UNIT)


def _steps(reach: Array) -> Array:
    return np.where(reach > 0, reach * (1 + HEADROOM) / HIGHEST, 1e-6)


def _saturated(codes: Array) -> Array:
    return np.clip(np.rint(codes), -HIGHEST - 1, HIGHEST)
