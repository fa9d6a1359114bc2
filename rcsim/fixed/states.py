"""The format of a stage's states, and whether their codes count from zero or from the middle of their range."""

from __future__ import annotations

import math

import numpy as np

from rcsim import checks
from rcsim.fixed import ends
from rcsim.fixed.ranges import Span
from rcsim.fixed.settings import Fixed
from rcsim.network import Array, Format
from rcsim.network.formats import fraction_for

# Bits that centring must save for "auto" to do it, and the most that it may: the table must carry them too.
_WORTH_CENTRING, _MOST_SAVED = 4, 16


def state_format(
    fixed: Fixed, whole: Span, settled: Span, *, signed: bool, is_start_hidden: bool, bound: float = math.inf
) -> tuple[Format, Array]:
    """The format, and the values that code 0 stands for. `bound` is a size that the states never pass."""
    asked, zero, is_auto = fixed._asked("states"), np.zeros(1), checks.is_auto(fixed.centre)
    if isinstance(asked, Format):
        middle = settled.middle if fixed.centre and not is_auto else zero
        ends.require_resolved("states", fixed._completed(asked), Span(whole.low - middle, whole.high - middle))
        return fixed._completed(asked), middle
    fraction = fraction_for(whole.peak * fixed._room(asked), asked, signed)
    if 0 < bound < math.inf:
        fraction = max(fraction, asked - signed - math.ceil(math.log2(bound)))
    centred = fraction_for(float(settled.reach.max()) * fixed._room(asked), asked)
    may_centre = is_start_hidden if is_auto else fixed.centre
    if may_centre and settled.reach.any() and centred - fraction >= (_WORTH_CENTRING if is_auto else 1):
        return fixed._completed(Format(asked, min(centred, fraction + _MOST_SAVED))), settled.middle
    return fixed._completed(Format(asked, fraction, signed)), zero
