"""The Levels stage, which turns raw samples into the logarithm of each band's level, in floats and in integers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rcsim import checks, limits
from rcsim.network.arrays import Array, require_array, require_state_fits
from rcsim.network.formats import Format, require_codes
from rcsim.network.pace import Pace

# The fraction bits of an integer filter's poles, and the bits that its outputs and their sums stay within.
POLE_BITS = FILTER_BITS = 30
# An integer logarithm to the base 2 has these fraction bits, and five before the point.
LOG_FRACTION, LOG_WORD = 16, 21
# It is interpolated in a table over one octave.
OCTAVE_CELLS = 32


@dataclass(frozen=True, eq=False)
class _Filters:
    """Each input channel goes through each band: y[n] = u[n] - u[n-2] + poles[b, 0] y[n-1] + poles[b, 1] y[n-2].

    There is a row of outputs at the end of each `frame` of steps, channel by channel, and the later stages run only
    then. The state is the steps of this frame so far; u[n-1] and u[n-2]; and y[n-1], y[n-2] and the sums of |y|.
    """

    inputs: int
    poles: Array
    frame: int

    can_diverge: ClassVar[bool] = False
    may_split_time: ClassVar[bool] = False

    def _require_stable(self, one: float) -> None:
        checks.integer("inputs", self.inputs)
        checks.integer("frame", self.frame, 1, limits.FRAME)
        require_state_fits(self.state_size, "bands")
        if (self.poles[:, 1] <= -one).any() or (np.abs(self.poles[:, 0]) >= one - self.poles[:, 1]).any():
            raise ValueError("The poles of a band must lie within the unit circle.")

    @property
    def width(self) -> int:
        return self.inputs * len(self.poles)

    @property
    def state_size(self) -> int:
        return 1 + 2 * self.inputs + 3 * self.width

    @property
    def arithmetic(self) -> int:
        return self.width

    @property
    def pace(self) -> Pace:
        return Pace(self.frame, self.frame)


@dataclass(frozen=True, eq=False)
class Levels(_Filters):
    """A band's output is log(gains[b] (the sum of |y| over the frame) + floor)."""

    gains: Array
    floor: float

    def __post_init__(self) -> None:
        require_array("poles", self.poles, None, 2)
        require_array("gains", self.gains, len(self.poles))
        checks.number("gains", self.gains.min(), 0, above=True)
        checks.number("floor", self.floor, 1e-12, 1e20)
        self._require_stable(1)


@dataclass(frozen=True, eq=False)
class IntegerLevels(_Filters):
    """On codes in `operand`. docs/fixed-point.md has the arithmetic, in which `lift` leaves the filters room.

    `floors` are added to the sums, and a sum of 1 stands for the level `units`; each output has its own. `octave` has
    the logarithms from 1 to 2.
    """

    lift: int
    floors: Array
    units: Array
    octave: Array
    operand: Format
    result: Format

    def __post_init__(self) -> None:
        require_codes("poles", self.poles, Format(32, POLE_BITS), None, 2)
        checks.integer("lift", self.lift, -FILTER_BITS, FILTER_BITS - self.operand.word)
        require_codes("floors", self.floors - 1, Format(FILTER_BITS - 1, 0, signed=False), self.width)
        require_array("units", self.units, self.width)
        require_codes("octave", self.octave, Format(LOG_FRACTION + 1, 0, signed=False), OCTAVE_CELLS + 1)
        if (np.diff(self.octave) < 0).any() or self.octave[-1] > 2**LOG_FRACTION:
            raise ValueError("The logarithms of an octave must rise, to 1 at most.")
        if self.result.word > LOG_WORD or not self.result.signed or self.operand.highest >= 2**31:
            raise ValueError(f"Band levels take codes of 32 bits with their sign, and give up to {LOG_WORD}.")
        self._require_stable(2**POLE_BITS)

    @property
    def drop(self) -> int:
        """The bits of |y| that its sum leaves out."""
        return (self.frame - 1).bit_length()

    def state_limits(self) -> Array:
        """A row with the lowest code for each value of the state, and one with the highest."""
        top, held_in = 2**FILTER_BITS, self.operand
        parts = [(0, self.frame - 1), (held_in.lowest, held_in.highest), (-top, top), (0, top)]
        return np.repeat(parts, [1, 2 * self.inputs, 2 * self.width, self.width], axis=0).T
