"""What the user asks of a fixed-point model."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any

from rcsim import checks, limits
from rcsim.component import Component
from rcsim.network.formats import MAX_ACCUMULATOR, MAX_WORD, OVERFLOWS, ROUNDINGS, Format

# The signals that have `bits` bits unless they are named.
SIGNALS = ("inputs", "weights", "states", "readout", "outputs")

# Up to this length, a word has no bit to spare for headroom.
SHORT_WORD = 12

Asked = int | Format


@dataclass(eq=False, repr=False)
class Fixed(Component):
    """Bit-true fixed-point arithmetic. Each signal takes a word length, or a whole `Format`.

    Given a word length, the fraction comes from the signal's range on the training data.

    Parameters
    ----------
    bits : the word length of the next five, from 2 to 32.
    inputs, weights, states, readout, outputs : `weights` are the layer's, and `readout` the readout's.
    accumulator : by default just as wide as is proved to hold every sum. A narrower one is refused.
    preactivation, table : the activation's argument and its entries. By default, three bits finer than the states.
    rounding : "floor", "toward-zero", "ties-up", "ties-away" or "ties-even". Constants round to the nearest.
    overflow : "saturate" or "wrap". The inputs saturate, as a converter does, unless their own Format wraps.
    table_size : the intervals in an activation table, a power of two. "auto" is the fewest, up to 4,096, that
        keep its error within half of the states' last bit.
    interpolate : between two entries of the table; False takes the nearest.
    headroom : the share by which each measured range is widened. "auto" is a quarter for words of up to 12 bits, and
        gives longer ones up to two bits more.
    centre : whether a unit's code counts from the middle of its range. That saves bits where the states move
        little. "auto" does it where that saves four bits or more. Weights that were given then start there and not
        at zero, so they also need a washout.
    """

    bits: int = 16
    _: KW_ONLY
    inputs: Asked | None = None
    weights: Asked | None = None
    states: Asked | None = None
    readout: Asked | None = None
    outputs: Asked | None = None
    accumulator: Asked | None = None
    preactivation: Asked | None = None
    table: Asked | None = None
    rounding: str = "ties-up"
    overflow: str = "saturate"
    table_size: int | str = "auto"
    interpolate: bool = True
    headroom: float | str = "auto"
    centre: bool | str = "auto"

    def __repr__(self) -> str:
        others = (field.name for field in fields(self)[1:] if getattr(self, field.name) != field.default)
        return f"Fixed({', '.join([str(self.bits), *(f'{name}={getattr(self, name)!r}' for name in others)])})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(self.get_params().items()))

    def __post_init__(self) -> None:
        """It is checked again when it is used, since `set_params` may have come between."""
        checks.integer("bits", self.bits, 2, MAX_WORD)
        for name in (*SIGNALS, "preactivation", "table", "accumulator"):
            value, longest = getattr(self, name), MAX_ACCUMULATOR if name == "accumulator" else MAX_WORD
            if isinstance(value, Format) and value.word > longest:
                raise ValueError(f"{name}={value} is not allowed: only an accumulator has more than {longest} bits.")
            if not isinstance(value, Format | None):
                checks.integer(name, value, 2, longest, also="a Format")
        if isinstance(self.accumulator, Format) and not self.accumulator.signed:
            raise ValueError(f"accumulator={self.accumulator} is not allowed: an accumulator is signed.")
        checks.choice("rounding", self.rounding, ROUNDINGS)
        checks.choice("overflow", self.overflow, OVERFLOWS)
        if not checks.is_auto(self.table_size):
            size = checks.integer("table_size", self.table_size, 4, limits.TABLE_SIZE, also="'auto'")
            if size & size - 1:
                raise ValueError(
                    f"table_size={size} is not allowed: the table's address is the top bits of the pre-activation, "
                    f"so its intervals number a power of two, such as {1 << size.bit_length() - 1}."
                )
        checks.flag("interpolate", self.interpolate)
        if not checks.is_auto(self.headroom):
            checks.number("headroom", self.headroom, 0, 1000, also="'auto'")
        if not checks.is_auto(self.centre):
            checks.flag("centre", self.centre, also="'auto'")


def require_fixed(name: str, value: Any) -> Fixed:
    if not isinstance(value, Fixed):
        raise ValueError(f"{name}={value!r} is no fixed-point arithmetic. Give one such as rcsim.Fixed(12).")
    value.__post_init__()
    return value


def changed(fixed: Fixed, **settings: Any) -> Fixed:
    """A copy with other settings, which are checked at once."""
    return Fixed(**fixed.get_params() | settings)


def asked_for(fixed: Fixed, signal: str) -> Asked:
    """The word length or format of one of `SIGNALS`."""
    value = getattr(fixed, signal) or fixed.bits
    return value if isinstance(value, Format) else int(value)


def word_of(fixed: Fixed, signal: str) -> int:
    asked = asked_for(fixed, signal)
    return asked.word if isinstance(asked, Format) else asked


def room_in(fixed: Fixed, word: int) -> float:
    """The factor on a measured range that a word of this length is to hold."""
    if checks.is_auto(fixed.headroom):
        return 1.25 * 2.0 ** min(max((word - SHORT_WORD) / 2, 0), 2)
    return 1 + float(fixed.headroom)


def completed(fixed: Fixed, given: Format, overflow: str | None = None) -> Format:
    """The format with the modes that it leaves open."""
    overflow = given.overflow or overflow or fixed.overflow
    return replace(given, rounding=given.rounding or fixed.rounding, overflow=overflow)
