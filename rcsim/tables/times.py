"""Whether time stamps show the rows to be one step after another."""

from dataclasses import dataclass

import numpy as np

from rcsim.network import Array

# A step that is off the usual one by half of it is uneven. Months, of 28 to 31 days, are not.
_SLACK = 0.5


@dataclass(frozen=True)
class TimeFault:
    """What time does, first after that row of that sequence. Rows count from 1."""

    what: str
    count: int
    sequence: int
    row: int

    def described(self, of: str = "") -> str:
        times = f" {self.count:,} times, first" if self.count > 1 else ""
        return f"Time {self.what}{times} after row {self.row:,}{of and f' of {of}'}"


def time_fault(times: Array | None, lengths: Array) -> TimeFault | None:
    """Of the first sequence whose stamps are unsorted or uneven."""
    for sequence, own in enumerate(() if times is None else np.split(times, np.cumsum(lengths)[:-1])):
        with np.errstate(all="ignore"):
            what, rows = _odd_steps(own)
        if len(rows):
            return TimeFault(what, len(rows), sequence, int(rows[0]) + 1)
    return None


def _odd_steps(times: Array) -> tuple[str, Array]:
    steps = np.diff(times)
    if (steps < 0).any() or not (steps > 0).any():
        return "runs backwards", np.flatnonzero(steps < 0)
    usual = np.quantile(steps[steps > 0], 0.5, method="lower")
    odd = np.flatnonzero((steps > (1 + _SLACK) * usual) | (steps < (1 - _SLACK) * usual))
    if not len(odd) or _are_rounded(times, steps, len(odd)):
        return "", odd[:0]
    kinds = {"jumps": steps[odd] > usual, "stands still": steps[odd] == 0}
    return next((what for what, is_so in kinds.items() if is_so.all()), "takes an uneven step"), odd


def _are_rounded(times: Array, steps: Array, odd: int) -> bool:
    """Even times that were rounded to a tick stay within one tick of a straight line. So does one missing row."""
    tick = np.ptp(steps)
    if odd < max(4, len(steps) / 50) or not tick <= 1.01 * steps[steps > 0].min():
        return False
    places = np.arange(len(times))
    slope = np.polynomial.polynomial.polyfit(places, times - times[0], 1)[1]
    return bool(np.ptp(times - times[0] - slope * places) <= 1.25 * tick)
