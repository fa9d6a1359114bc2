"""What a column is for: a signal, a setting, the time or a row counter."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rcsim.data.cells import GAPS, PLAIN, Kind, kind

_SECONDS = {"s": 1.0, "sec": 1.0, "second": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_SECONDS |= {"\u03bcs": 1e-6, "min": 60.0, "h": 3600.0}
_TIME = re.compile(
    r"(t|(?:(?:elapsed|relative)[ _]?)?time(?:[ _]?stamp)?|date(?:[ _]?time)?|seconds?(?:[ _]elapsed)?|tout|x_value"
    r"|x-axis|zeit|datum|temps|tiempo|tempo)"
    rf"(?:[ _/(\[]+({'|'.join(_SECONDS)})[)\]]?| ?[(\[].*[)\]])?"
)
# A name that only hints at time, in units that it does not give.
_TIMELIKE = re.compile(r"time|stamp|zeit|epoch|elapsed|millis|micros")
_TRUTHS = {"true": 1.0, "false": 0.0}
_THOUSANDS_SPACE = re.compile(r"(?<=\d) (?=\d{3}\b)")
_COUNTER = re.compile(r"idx|row|#|n|k|no\.?|nr\.?|samples?|step|record|scan|frame")
_INTERVAL = re.compile(r"(?:ts|dt|increment|sampl(?:e|ing)[ _](?:interval|period|time))(?: ?\(s\))? ?[:=]?", re.I)
_RATE = re.compile(r"(?:fs|sampl(?:e|ing)[ _](?:rate|frequency))(?: ?\(hz\))? ?[:=]?", re.I)
# So few rows can fall into a pattern by chance.
_FEW = 20


def as_floats(column: pd.Series) -> NDArray[np.float64]:
    """A new array of the column's numbers, with NaN for anything else."""
    if column.dtype.kind in "iuf":
        return np.array(column, dtype=np.float64)
    return np.array([np.nan if isinstance(cell, str) else cell for cell in column], dtype=np.float64)


def as_truths(column: pd.Series) -> NDArray[np.float64] | None:
    """1, 0 and NaN, if the column has nothing but true, false and gaps."""
    first = next((cell for cell in column if isinstance(cell, str)), "")
    if first.casefold() not in _TRUTHS:
        return None
    codes, distinct = pd.factorize(column)
    truths = [np.nan if cell in GAPS else _TRUTHS.get(str(cell).casefold()) for cell in distinct]
    return None if None in truths else np.array([*truths, np.nan])[codes]


def is_empty(column: pd.Series) -> bool:
    return bool(pd.isna(column.iloc[0]) and column.count() == 0)


def is_setting(column: pd.Series) -> bool:
    return len(column) > 2 and pd.notna(column.iloc[0]) and is_empty(column.iloc[1:])


def holds(column: pd.Series, what: Kind) -> bool:
    """Whether at least half of the cells, gaps aside, are meant as a "number", or as a "date"."""
    if column.dtype.kind in "iuf":
        return what == "number"
    cells = column.iloc[:: len(column) // 999 + 1].dropna()
    kinds = [
        kind(_THOUSANDS_SPACE.sub("", cell)) if isinstance(cell, str) else "number"
        for cell in (cells if len(cells) else column.dropna())
    ]
    return 0 < 2 * kinds.count(what) >= len(kinds) - kinds.count("gap")


def time_scale(name: str, unit: str, column: pd.Series) -> float | None:
    """Seconds for each unit of a time column (1 if it names none, NaN if that is unclear), or None for any other."""
    if holds(column, "date"):
        return 1.0
    match = _TIME.fullmatch(name.casefold())
    unit = (match and match[2]) or unit.strip("()[]").casefold()
    if not (match or (name.casefold() == "x" and unit in _SECONDS)):
        is_hinted = _TIMELIKE.search(name.casefold()) and len(column) > _FEW and holds(column, "number")
        return np.nan if is_hinted and _rises(column) else None
    # T is a temperature, and a reaction time is a signal. Time runs one way, but for restarts.
    if match and match[1] == "t" and unit not in _SECONDS and name != "t":
        return None
    # Even stamps show in any order.
    if is_ramp(np.sort(as_floats(column))):
        return _SECONDS.get(unit, 1.0)
    steps = _steps(column)
    forward, back = (steps > 0).sum(), (steps < 0).sum()
    if not max(forward, back) >= 2 * min(forward, back) or (len(steps) > _FEW and min(forward, back) > len(steps) / 4):
        return None
    if name == "t" and forward < len(steps) / 2:
        return None
    return _SECONDS.get(unit, 1.0) if holds(column, "number") else None


def names_steps(name: str) -> bool:
    """Whether a column of this name is likely the time or a row counter."""
    return name != "T" and bool(_TIME.fullmatch(name.casefold()) or _COUNTER.fullmatch(name.casefold()))


def is_ramp(values: NDArray[np.float64]) -> bool:
    """Whether nearly all of more than a few values rise by one and the same step."""
    with np.errstate(all="ignore"):
        steps = np.diff(values)
        return len(steps) > _FEW and bool((abs(steps / np.median(steps) - 1) < 0.02).mean() > 0.95) and steps.sum() > 0


def time_and_counters(
    columns: Mapping[str, pd.Series], units: Mapping[str, str]
) -> tuple[str | None, float, list[str]]:
    """The time column and its scale; and the row counters, with any further columns of time."""
    scales = {name: time_scale(name, units.get(name, ""), column) for name, column in columns.items()}
    times = {name: scale for name, scale in scales.items() if scale}
    # Of a date and a clock time side by side, the clock tells the steps apart.
    finest = max(times, key=lambda name: (times[name] > 0, columns[name].iloc[:1000].nunique()), default=None)
    rising = {name for name in times.keys() - {finest} if columns[name].dtype.kind in "iuf" and _rises(columns[name])}
    counters = [
        name
        for name, column in columns.items()
        if name in rising or (name != finest and is_counter(name, units.get(name, ""), column))
    ]
    return finest, times.get(finest or "", 1.0), counters


def _rises(column: pd.Series) -> bool:
    return bool((_steps(column) > 0).sum() > 0.95 * (len(column) - 1))


def _steps(column: pd.Series) -> NDArray[np.float64]:
    with np.errstate(all="ignore"):
        return np.diff(as_floats(column))


def is_counter(name: str, unit: str, column: pd.Series) -> bool:
    name = name.casefold()
    named = name in ("index", "id", "unnamed: 0")
    if not (named or _COUNTER.fullmatch(name) or unit == "Sequence") or not holds(column, "number"):
        return False
    values = as_floats(column)
    values = values[np.isfinite(values)]
    if not len(values) or (values % 1).any():
        return False
    # An index stays one when its rows have been shuffled or filtered.
    return bool((np.diff(values) == 1).all() or name == "id" or (named and pd.Index(values).is_unique))


def stated_interval(settings: list[list[str]], decimal: str) -> float | None:
    """The sample interval among pairs of a name and a value."""
    for name, value, *_ in (row for row in settings if len(row) > 1):
        if PLAIN[decimal].fullmatch(value) or PLAIN["."].fullmatch(value):
            number = float(value.replace(",", "."))
            if 0 < number < np.inf and (_INTERVAL.fullmatch(name) or _RATE.fullmatch(name)):
                return 1 / number if _RATE.fullmatch(name) else number
    return None


def measured_interval(column: pd.Series, scale: float) -> float | None:
    """The mean step, if the steps are even. Only ISO dates are read, as 01/02 has two meanings."""
    if holds(column, "date"):
        if not re.match(r"\d{4}\D", str(column.iloc[0])):
            return None
        stamps = pd.to_datetime(column.astype(str), format="ISO8601", errors="coerce", utc=True)
        steps = stamps.diff().dt.total_seconds().to_numpy()[1:]
    else:
        steps = _steps(column)
    if (
        np.isnan(scale)
        or not len(steps)
        or not np.isfinite(steps).all()
        or not (abs(steps - steps.mean()) < steps.mean() / 4).all()
    ):
        return None
    return float(f"{steps.mean() * scale:.12g}")
