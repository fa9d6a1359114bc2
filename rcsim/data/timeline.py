"""What time stamps say of their rows: their order, where a run restarts, and whether they are one even series."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rcsim.data import roles
from rcsim.network import Array

_DAY = 86400
# In hours, in minutes, as 2359, and in seconds.
_DAYS = (24, 1440, 2400, _DAY)
# A step back is a restart if it undoes all but this share of the run.
_NEAR_START = 0.1
# A step back of less than this share of a step is the jitter of the stamps.
_JITTER = 0.6
# A pause of more steps than this leaves a reservoir's state unrelated to the rows that follow.
_LONG_PAUSE = 10

# A step that is off the usual one by half of it is uneven. Months, of 28 to 31 days, are not.
_SLACK = 0.5


def stamps(column: pd.Series | Array, others: Iterable[pd.Series | Array]) -> Array:
    """The time of each row. A time of day runs on past midnight, or takes its date from one of the `others`."""
    times = _as_numbers(column)
    steps = np.diff(times)
    is_dated = _is_dated(column)
    is_clock = is_dated and ":" in str(next(filter(pd.notna, column)))[:3]
    turns = (steps < 0).any() and (steps > 0).any()
    # A clock time runs on by itself, so only the date beside it shows a pause of whole days.
    if not (turns or (is_clock and (steps > 0).any())):
        return times
    step = np.nanmedian(np.abs(steps))
    period = _DAY if is_clock else np.nanmax(times) - np.nanmin(times) + step
    for other in filter(_is_dated, others) if is_clock or not is_dated else ():
        days = _as_numbers(other) / _DAY
        if np.nanmax(days, initial=0) > 0 and not np.nanmax(days % 1) and (turns or not (np.diff(days) < 0).any()):
            if is_clock:
                times = roles.as_times(np.append(np.asarray(column, object), "00:00:00"))[:-1] % _DAY
            return days * period + times
    is_cyclic = is_clock or (not is_dated and np.abs(np.subtract(_DAYS, period)).min() < step / 2)
    is_one_way = max((steps < 0).mean(), (steps > 0).mean()) > 0.9 and not np.isnan(times).any()
    return np.unwrap(times, period=period) if turns and is_cyclic and is_one_way else times


def _is_dated(column: pd.Series | Array) -> bool:
    return column.dtype.kind == "M" or (column.dtype.kind == "O" and roles.holds(column, "date"))


def _as_numbers(column: pd.Series | Array) -> Array:
    if column.dtype.kind in "Mm":
        column = pd.Series(column)
        return np.asarray((column - column.min()).dt.total_seconds(), float)
    return roles.as_times(column)


@np.errstate(all="ignore")
def are_even(times: Array, lengths: Array) -> Array:
    """For each sequence, whether its time rises in nearly equal steps. Nothing here finds fault with such a one."""
    if len(lengths) > 1:
        ends = np.cumsum(lengths)
        # The step after a sequence's last row is none of its own, so the one before stands in for it.
        steps = np.diff(times, append=np.nan)
        steps[ends - 1] = steps[ends - 2]
        least, most = (extreme.reduceat(steps, ends - lengths) for extreme in (np.minimum, np.maximum))
    else:
        steps = times[1:] - times[:-1]
        least, most = steps.min(initial=np.inf), steps.max(initial=-np.inf)
    return (most < (1 + _SLACK / 2) * least) & (most > 0) & np.greater(lengths, 1)


def runs(times: Array) -> list[Array]:
    """The rows of each run, in the order of time. A short step back, as after summer time, keeps the rows' order."""
    rows = np.arange(len(times))
    if np.isnan(times).any():  # A row without a stamp stays with the one before it.
        times = pd.Series(times).ffill().bfill().to_numpy()
    steps = np.diff(times)
    if np.sum(steps < 0) > np.sum(steps > 0):
        rows, times, steps = rows[::-1], times[::-1], -steps[::-1]
    usual = _usual(steps)
    backs = np.flatnonzero(steps < -_JITTER * usual) + 1
    if not len(backs):
        return [rows]
    order = np.argsort(times, kind="stable")
    # Sorting mends rows or blocks that changed places. It would merge runs that overlap, and tear out a wrong stamp.
    are_moved = np.count_nonzero(np.diff(order) != 1) <= 3 * len(backs)
    if are_moved and _uneven(np.diff(times[order]), usual) < _uneven(steps, usual):
        return [rows[order]]
    starts = [0]
    for back in backs.tolist():
        first, last = times[starts[-1]], times[back - 1]
        is_lasting = times[max(back - 2, 0)] >= times[back] and times[min(back + 1, len(times) - 1)] <= last
        if is_lasting and times[back] <= first + _NEAR_START * (last - first) and back + 1 < len(times):
            starts.append(back)
    is_shuffled = len(backs) - len(starts) + 1 > np.count_nonzero(steps) / 5
    return [rows[order]] if is_shuffled else np.split(rows, starts[1:])


def rearranges(times: Array, lengths: Array) -> bool:
    """Whether `runs` takes the rows of any of these sequences in another order than they stand in."""
    return any((np.diff(np.concatenate(runs(own))) < 0).any() for own in np.split(times, np.cumsum(lengths)[:-1]))


def _usual(steps: Array) -> float:
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else np.inf


def _uneven(steps: Array, usual: float) -> int:
    return int(np.count_nonzero(np.abs(steps / usual - 1) > 0.4))


def resumptions(times: Array) -> Array:
    """The rows that follow a long pause. A single wrong stamp is none."""
    steps = np.diff(times)
    is_long = steps > _LONG_PAUSE * _usual(steps)
    is_undone = np.convolve(steps < -_LONG_PAUSE * _usual(steps), [1, 0, 1])[1:-1] if len(steps) else is_long
    return np.flatnonzero(is_long & (is_undone == 0)) + 1


def doubled(times: Array, values: Array) -> int:
    """How many rows were logged again, if over a tenth were. Where stamps are only rounded, the values go on."""
    is_still, is_same = np.diff(times) == 0, (values[1:] == values[:-1]).all(axis=1)
    count = np.count_nonzero(is_still & is_same)
    is_clear = count > max(10, len(times) / 10, 0.95 * is_still.sum()) and is_same[~is_still].sum() < count / 4
    return int(count) if is_clear and not is_still.all() else 0


def interleaved(times: Array, values: Array) -> tuple[int, int] | None:
    """If the rows of several series share their stamps and take turns: how many series, and a column that shows it.

    Stamps that are only rounded repeat too, but there a value is nearer to the next row's than to the next stamp's.
    """
    if len(times) < 20 or not times[-1] > times[0]:
        return None
    steps = np.diff(times)
    # The mean step, but for pauses.
    is_same = np.abs(steps) < np.minimum(steps, np.nanquantile(steps, 0.99)).mean() / 4
    starts = np.flatnonzero(np.concatenate([[True], ~is_same, [True]]))
    count = int(np.median(np.diff(starts)))
    starts = starts[:-1][np.diff(starts) == count][:2000]
    if count < 2 or len(starts) < 10 or len(starts) < min(len(times) / count / 2, 2000):
        return None
    rows = values[starts[:, None] + np.arange(count)]

    def square(differences: Array) -> Array:
        known = np.isfinite(differences)
        return np.square(differences, where=known, out=np.zeros_like(differences)).sum((0, 1)) / known.sum((0, 1))

    with np.errstate(all="ignore"):
        near = np.min([square(rows - np.roll(rows, lag, axis=1)) for lag in (1, 2)[: count - 1]], axis=0)
        spread = square(rows - rows.mean(axis=1, keepdims=True))
        # Few rows need a clearer difference. A smooth wave with the period of the stamps is no set of sensors.
        alternates = (3 + 300 / len(rows)) * square(np.diff(rows, axis=0)) < near
        columns = np.flatnonzero(alternates & (near > 0.6 * spread))
    return (count, int(columns[0])) if len(columns) else None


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
    if times is None:
        return None
    ends = np.cumsum(lengths)
    for sequence in np.flatnonzero(~are_even(times, lengths)).tolist():
        with np.errstate(all="ignore"):
            what, rows = _odd_steps(times[ends[sequence] - lengths[sequence] : ends[sequence]])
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
