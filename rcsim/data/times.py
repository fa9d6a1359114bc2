"""Time stamps as numbers, and whether they show the rows to be one step after another."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from rcsim.data import roles
from rcsim.data.cells import MONTHS
from rcsim.network import Array
from rcsim.network.rows import bounds_of

_DAY_AND_MONTH = re.compile(r"\A(\d\d?)[-/.](\d\d?)[-/.](\d\d(?:\d\d)?)\b")
_CLOCK = re.compile(r"\d\d?:\d\d")
_HOUR = re.compile(r"(?<![^ T])(\d\d?)(:\d\d[\d:.]*) ?([ap])m", re.I)
_NAMED_MONTH = re.compile(
    rf"\A(?:(\d\d?)[ -])?({'|'.join(MONTHS)})[a-z]*\.?[ -](?:(\d\d?),? )?(\d\d(?:\d\d)?)(?![\d:])", re.I
)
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


def as_times(column: pd.Series) -> Array:
    """Numbers as they are; dates and clock times in seconds, with NaN for one that cannot be read."""
    if not roles.holds(column, "date"):
        times = roles.as_floats(column)
        return np.where(np.isfinite(times), times, np.nan)
    text = column.astype(str).str.replace(r"(?<=:\d\d),", ".", regex=True)
    first = str(column.dropna().iloc[0])
    if first[-1] in "mM":
        text = text.str.replace(_HOUR, _of_24_hours, regex=True)
    if _NAMED_MONTH.match(first):
        return _seconds(text.str.replace(_NAMED_MONTH, _in_digits, regex=True))
    if _CLOCK.match(first):
        seconds = _seconds("2000-01-01 " + text.str.replace(r"\A(?=\d:)", "0", regex=True))
        return seconds + 86400 * np.cumsum(np.diff(seconds, prepend=seconds[0]) < -43200)  # Past midnight.
    if not _DAY_AND_MONTH.match(first):
        return _seconds(text)

    def read(day: int, month: int) -> Array:
        def in_order(date: re.Match[str]) -> str:
            return _iso(date[3], date[month], date[day])

        return _seconds(text.str.replace(_DAY_AND_MONTH, in_order, regex=True))

    # 01/02 has two meanings. The one that reads more dates, and then runs more evenly, gives no false alarm.
    return min(read(1, 2), read(2, 1), key=lambda times: (np.isnan(times).sum(), np.abs(np.diff(times, 2)).sum()))


def _of_24_hours(clock: re.Match[str]) -> str:
    hour, rest, half = clock.groups()
    return f"{int(hour) % 12 + 12 * (half in 'pP'):02}{rest}"


def _in_digits(date: re.Match[str]) -> str:
    day, month, year = date[1] or date[3], MONTHS.index(date[2].lower()) + 1, date[4]
    if not day and len(year) == 2:  # Jan 24 is a day or a month.
        return ""
    return _iso(year, str(month), day or "1")


def _iso(year: str, month: str, day: str) -> str:
    return f"{'20' * (len(year) == 2)}{year}-{month:0>2}-{day:0>2}"


def _seconds(text: pd.Series) -> Array:
    stamps = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    return np.asarray((stamps - stamps.min()).dt.total_seconds(), float)


def time_fault(times: Array | None, lengths: Array) -> TimeFault | None:
    """Of the first sequence whose stamps are unsorted or uneven."""
    for sequence, (start, stop) in enumerate(pairwise(bounds_of(lengths)) if times is not None else ()):
        assert times is not None
        with np.errstate(all="ignore"):
            what, rows = _odd_steps(times[start:stop])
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
