"""A Product stage in integers. The codes are multiplied, and the result's coding carries their scales."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rcsim.fixed.ranges import Span
from rcsim.fixed.settings import Fixed
from rcsim.fixed.states import state_format
from rcsim.network import Array, Coding, Factor, Format, IntegerProduct, Product
from rcsim.network.formats import MAX_SUM
from rcsim.network.integer_products import ZEROS, product_word

# A factor that must give up bits keeps at least these.
_FEWEST_BITS = 8


def integer_product(
    fixed: Fixed, stage: Product, sources: Sequence[Coding], whole: Span, settled: Span
) -> IntegerProduct:
    """Where the product would pass 63 bits, as it does for words of 32, the wider factor gives up its lowest."""
    _, scale = Coding.side_by_side(sources)
    # The largest unit is rounded down to a power of two, so that a format which holds the values holds the codes.
    unit = scale[stage.left] * scale[stage.right]
    finest = math.ceil(-math.log2(unit.max()))
    gain = np.ldexp(unit, finest)
    whole, settled = (Span(span.low / gain, span.high / gain) for span in (whole, settled))
    is_square = bool((stage.left == stage.right).all())
    states, middle = state_format(fixed, whole, settled, signed=not is_square, is_start_hidden=True)
    factors = [_factor(sources, columns, 0) for columns in (stage.left, stage.right)]
    while True:
        left, right = factors
        fraction = finest - left.shift - right.shift
        if states.fraction > fraction and not isinstance(fixed._asked("states"), Format):
            states = replace(states, fraction=fraction)
        held = max(fraction, states.fraction)
        bias = np.array([-round(value) for value in np.ldexp(np.broadcast_to(middle, stage.width), held)], object)
        word = max(product_word(left, right, held - fraction, bias), 1 + held - min(fraction, states.fraction))
        if word <= MAX_SUM:
            return IntegerProduct(
                stage.inputs, left, right, fraction, bias.astype(np.int64), Format(word, held), states
            )
        if states.fraction > fraction:
            raise ValueError(
                f"An exact product into states={states._without_modes()} needs an accumulator of {word} bits, and "
                f"{MAX_SUM} is the most. Give a word length in place of the format."
            )
        side = int(right.word > left.word)
        factors[side] = _factor(sources, factors[side].columns, factors[side].shift + 1)


def _factor(sources: Sequence[Coding], columns: Array, shift: int) -> Factor:
    """With that shift, or the next larger one at which its zeros fit."""
    offset, scale = (values[columns] for values in Coding.side_by_side(sources))
    operand = Coding.holding(sources, columns)
    while not shift or operand.word - shift >= _FEWEST_BITS:
        # A shift floors, so what is left of a code stands for the middle of those that share it.
        zero = np.rint(np.ldexp(-offset / scale - (2**shift - 1) / 2, -shift))
        if np.abs(zero).max() <= ZEROS.highest:
            return Factor(columns, zero.astype(np.int64), operand, shift)
        shift += 1
    distance = np.abs(offset / scale).max() / 2**operand.word
    raise ValueError(
        f"Fixed point cannot multiply signals that lie {distance:.3g} times their own range away from zero. Give "
        "scale=True and centre=False, or take the offset out of the inputs."
    )
