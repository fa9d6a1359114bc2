"""The stages that have fewer rows than they take, as integer stages. Neither can overflow."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import scipy

from rcsim.fixed.settings import Fixed, completed, word_of
from rcsim.network import Array, Coding, Format, IntegerLevels, IntegerPool, Levels, Pool
from rcsim.network.levels import FILTER_BITS, LOG_FRACTION, LOG_WORD, OCTAVE_CELLS, POLE_BITS


def integer_pool(stage: Pool, sources: Sequence[Coding]) -> IntegerPool:
    held_in, (offset, scale) = Coding.holding(sources, np.arange(stage.inputs)), Coding.side_by_side(sources)
    zeros = np.floor(-offset / scale + 1e-9).clip(held_in.lowest, held_in.highest)
    return IntegerPool(**asdict(stage), zeros=zeros.astype(np.int64), format=held_in)


def integer_levels(fixed: Fixed, stage: Levels, sources: Sequence[Coding]) -> IntegerLevels:
    """The filters have 32 bits whatever the `fixed` says, since loud and quiet sounds lie far apart."""
    operand, (_, scale) = Coding.holding(sources, np.arange(stage.inputs)), Coding.side_by_side(sources)
    poles = np.rint(np.ldexp(stage.poles, POLE_BITS)).astype(np.int64)
    # A signed code leaves one bit spare, for the rounding within the filters.
    lift = FILTER_BITS - operand.word - (not operand.signed) - math.ceil(math.log2(max(map(_most_gain, stage.poles))))
    units = np.ldexp(np.outer(scale, stage.gains).ravel(), (stage.frame - 1).bit_length() - lift)
    floors = np.rint(stage.floor / units).clip(1, 2 ** (FILTER_BITS - 1)).astype(np.int64)
    octave = np.rint(np.ldexp(np.log2(np.linspace(1, 2, OCTAVE_CELLS + 1)), LOG_FRACTION)).astype(np.int64)
    word = min(word_of(fixed, "states"), LOG_WORD)
    result = completed(fixed, Format(word, word - LOG_WORD + LOG_FRACTION))
    return IntegerLevels(stage.inputs, poles, stage.frame, lift, floors, units, octave, operand, result)


def _most_gain(poles: Array) -> float:
    """Of any bounded input: the sum of the sizes of the response to one pulse."""
    steps = math.ceil(20 / (1 - np.abs(np.roots([1, *-poles])).max()))
    return float(np.abs(scipy.signal.lfilter([1, 0, -1], [1, *-poles], np.arange(steps + 3) == 0)).sum())
