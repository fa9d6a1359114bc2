"""Units that differ only in their spelling, or in an SI prefix."""

from __future__ import annotations

import re
import unicodedata

_POWERS = {"f": -15, "p": -12, "n": -9, "u": -6, "\u03bc": -6, "m": -3, "c": -2, "": 0, "h": 2, "k": 3, "K": 3}
_POWERS |= {"M": 6, "G": 9}
_SYMBOLS = {"V", "A", "W", "Wh", "Ah", "VA", "s", "Hz", "m", "g", "Pa", "bar", "N", "Nm", "J", "K", "\u03a9", "F"}
_SYMBOLS |= {"H", "T", "S", "l", "rad", "mol", "eV", "lx"}
_SPELLINGS = {"v": "V", "volt": "V", "amp": "A", "ampere": "A", "watt": "W", "ohm": "\u03a9", "hz": "Hz", "pa": "Pa"}
_SPELLINGS |= {"sec": "s", "second": "s", "degc": "C", "deg c": "C", "\u00b0c": "C", "celsius": "C", "l": "l"}


def factor(given: str, wanted: str) -> float | None:
    """What turns a number in one unit into the other, or None if that is not known."""
    (power, unit), (wanted_power, wanted_unit) = _parsed(given), _parsed(wanted)
    return 10.0 ** (power - wanted_power) if unit == wanted_unit else None


def _parsed(unit: str) -> tuple[int, str]:
    """The power of ten of its prefix, and the rest. Of mm/s that is -3 and m/s, but mm2 is taken whole."""
    head, *tail = re.split(r"(?=/)", unicodedata.normalize("NFKC", unit).strip(), maxsplit=1)
    for prefix, rest in (("", head), (head[:1], head[1:])):
        symbol = _SPELLINGS.get(rest.casefold()) or _SPELLINGS.get(rest.casefold().removesuffix("s"))
        if prefix in _POWERS and (rest in _SYMBOLS or symbol):
            return _POWERS[prefix], "".join([rest if rest in _SYMBOLS else str(symbol), *tail])
    return 0, "".join([head, *tail])
