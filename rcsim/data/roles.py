"""What a column is for (a signal, a setting, the time or a row counter), and which unit it has."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rcsim.data.cells import GAPS, UNIT, Kind, in_seconds, mostly

_SECONDS = {"s": 1.0, "sec": 1.0, "second": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_SECONDS |= {"\u03bcs": 1e-6, "min": 60.0, "h": 3600.0, "sekunden": 1.0}
_HERTZ = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
_TIME = re.compile(
    r"(t|(?:(?:elapsed|relative)[ _]?)?time(?:[ _]?stamp)?|date(?:[ _]?time)?|seconds?(?:[ _]elapsed)?|tout|x_value"
    r"|x-axis|zeit|datum|temps|tiempo|tempo)"
    rf"(?:[ _/(\[]+({'|'.join(_SECONDS)})[)\]]?| ?[(\[].*[)\]])?"
)
# A name that only hints at time, in units that it does not give.
_TIMELIKE = re.compile(r"time|stamp|zeit|epoch|elapsed|millis|micros|unix|^ts$|_at$")
_DIGITS_OF_A_DATE = re.compile(r"(?:19|20)\d{6}(?:\d{4}|\d{6})?")
_TRUTHS = {"true": 1.0, "false": 0.0}
_BRACKETS = re.compile(r"(.*?) ?(?:\[([^][]*)\]|\(([^()]*)\))")
_COUNTER = re.compile(r"idx|row|#|n|k|no\.?|nr\.?|samples?|step|record|scan|frame")
_STATED = re.compile(
    r"\W*(?:(ts|dt|increment|delta_x|sampl(?:e|ing).(?:interval|period|time))|fs|sampl(?:e|ing).(?:rate|frequency))"
    r"(?: ?[(\[]([^)\]]+)[)\]])?[ :=]+(?:ch\d:)?\+?(\d*[.,]?\d+(?:e[+-]?\d+)?)(?: ?([^\W\d]\S*))?(?: .*)?"
)
# So few rows can fall into a pattern by chance.
_FEW = 20

_POWERS = {"f": -15, "p": -12, "n": -9, "u": -6, "\u03bc": -6, "m": -3, "c": -2, "": 0, "h": 2, "k": 3, "K": 3}
_POWERS |= {"M": 6, "G": 9}
_SYMBOLS = {"V", "A", "W", "Wh", "Ah", "VA", "s", "Hz", "m", "g", "Pa", "bar", "N", "Nm", "J", "K", "\u03a9", "F"}
_SYMBOLS |= {"H", "T", "S", "l", "rad", "mol", "eV", "lx"}
_SPELLINGS = {"v": "V", "volt": "V", "amp": "A", "ampere": "A", "watt": "W", "ohm": "\u03a9", "hz": "Hz", "pa": "Pa"}
_SPELLINGS |= {"sec": "s", "second": "s", "degc": "C", "deg c": "C", "\u00b0c": "C", "celsius": "C", "l": "l"}


def as_floats(column: pd.Series | NDArray[Any]) -> NDArray[np.float64]:
    """A new array of the column's numbers, with NaN for anything else."""
    if column.dtype.kind in "iuf":
        return np.array(column.to_numpy(np.float64) if isinstance(column, pd.Series) else column, np.float64)
    if pd.api.types.infer_dtype(cells := np.asarray(column, object), skipna=False) == "string":
        return np.full(len(cells), np.nan)
    return np.array([np.nan if isinstance(cell, str) else cell for cell in cells], np.float64)


def as_truths(column: pd.Series) -> NDArray[np.float64] | None:
    """1, 0 and NaN, if the column has nothing but true, false and gaps."""
    first = next((cell for cell in column if isinstance(cell, str)), "")
    if first.casefold() not in _TRUTHS:
        return None
    codes, distinct = pd.factorize(column)
    truths = [np.nan if cell in GAPS else _TRUTHS.get(str(cell).casefold()) for cell in distinct]
    return None if None in truths else np.array([*truths, np.nan])[codes]


def holds(column: pd.Series | NDArray[Any], what: Kind) -> bool:
    """Whether the cells are mostly meant as a "number", a "date" or "text"."""
    return what == "number" if column.dtype.kind in "iuf" else mostly(np.asarray(column, object), what)


def split_unit(name: str) -> tuple[str, str]:
    """`x [mV]` and `x (mV)` as ("x", "mV"). What is no known unit stays in the name, as in `V(out)` and `x[0]`."""
    match = _BRACKETS.fullmatch(name)
    unit = (match[2] or match[3] or "").strip() if match else ""
    return (match[1], unit) if match and unit != "1" and (UNIT.fullmatch(unit) or unit in _SECONDS) else (name, "")


def names_time(name: str) -> bool:
    return name != "T" and bool(_TIME.fullmatch(name.casefold()) or _TIMELIKE.search(name.casefold()))


def names_steps(name: str) -> bool:
    """Whether a column of this name is likely the time or a row counter."""
    return name != "T" and bool(_TIME.fullmatch(name.casefold()) or _COUNTER.fullmatch(name.casefold()))


def time_scale(name: str, unit: str, column: pd.Series | NDArray[Any]) -> float | None:
    """Seconds for each unit of a time column (1 if it names none, NaN if that is unclear), or None for any other."""
    if holds(column, "date"):
        return 1.0
    match = _TIME.fullmatch(name.casefold())
    unit = (match and match[2]) or unit.strip("()[] ").casefold()
    is_named = bool(match) or (name.casefold() == "x" and unit in _SECONDS)
    if not (is_named or unit in _SECONDS or _TIMELIKE.search(name.casefold())) or not holds(column, "number"):
        return None
    values = as_floats(column)
    # The size of a Unix time gives its unit.
    unix = (each for each in (1.0, 1e-3, 1e-6, 1e-9) if 9e8 < np.fmax.reduce(values) * each < 3e9)
    scale = _SECONDS.get(unit) or next(unix, 1.0 if is_named else np.nan)
    if not is_named:
        is_hinted = _TIMELIKE.search(name.casefold()) and len(column) > _FEW and (_rises(values) or _rises(-values))
        return scale if is_hinted or (unit in _SECONDS and is_ramp(values)) else None
    # T is a temperature, and a reaction time is a signal. Time runs one way, but for restarts.
    if match and match[1] == "t" and unit not in _SECONDS and name != "t":
        return None
    if is_ramp(np.sort(values)):  # Even stamps show in any order.
        return scale
    steps, forward, back = len(values) - 1, (values[1:] > values[:-1]).sum(), (values[1:] < values[:-1]).sum()
    is_one_way = max(forward, back) >= 2 * min(forward, back) and (steps <= _FEW or min(forward, back) <= steps / 4)
    return scale if is_one_way and (name != "t" or forward >= steps / 2) else None


def is_ramp(values: NDArray[np.float64]) -> bool:
    """Whether nearly all of more than a few values rise by one and the same step."""
    with np.errstate(all="ignore"):
        steps = np.diff(values)
        if len(steps) > _FEW and 0 < steps.max() < 1.01 * steps.min():
            return True
        return len(steps) > _FEW and bool((abs(steps / np.median(steps) - 1) < 0.02).mean() > 0.95) and steps.sum() > 0


def time_and_counters(columns: Mapping[str, Any], units: Mapping[str, str]) -> tuple[str | None, float, list[str]]:
    """The time column and its scale; and the row counters, with any further columns of time."""
    scales = {name: time_scale(name, units.get(name, ""), column) for name, column in columns.items()}
    times = {name: scale for name, scale in scales.items() if scale}
    # Of a date and a clock time side by side, the clock tells the steps apart.
    finest = next(iter(times), None)
    if len(times) > 1:
        finest = max(times, key=lambda name: (times[name] > 0, len(pd.unique(columns[name][:1000]))))
    rising = {name for name in times.keys() - {finest} if columns[name].dtype.kind in "iuf" and _rises(columns[name])}
    counters = [name for name in columns if name in rising or _is_counter(name, units.get(name, ""), columns[name])]
    return finest, times.get(finest or "", 1.0), [name for name in counters if name != finest]


def _rises(column: Any) -> bool:
    values = as_floats(column)
    return bool((values[1:] > values[:-1]).sum() > 0.95 * (len(column) - 1))


def _is_counter(name: str, unit: str, column: Any) -> bool:
    name = name.casefold()
    named = name in ("index", "id", "unnamed: 0")
    is_stated = unit == "Sequence" or (unit and stated_interval([[name, unit]]))
    if not (named or is_stated or _COUNTER.fullmatch(name)) or not holds(column, "number"):
        return False
    values = as_floats(column)
    values = values[np.isfinite(values)]
    if not len(values) or (values % 1).any():
        return False
    # An index stays one when its rows have been shuffled or filtered.
    return bool((np.diff(values) == 1).all() or name == "id" or (named and pd.Index(values).is_unique))


def stated_interval(settings: list[list[str]]) -> float | None:
    """The sample interval among lines of cells such as `Ts, 0.1` or `% Sample Rate = 200 Hz`."""
    for match in filter(None, (_STATED.fullmatch(" ".join(row[:6]).strip().casefold()) for row in settings)):
        number, unit = float(match[3].replace(",", ".")), match[2] or match[4]
        prefix = re.fullmatch(r"(.?)(?:hz|sa?/s|sps)", unit or "hz")
        scale = _SECONDS.get(unit or "s") if match[1] else prefix and _HERTZ.get(prefix[1])
        if scale and 0 < number < np.inf:
            return number * scale if match[1] else 1 / (number * scale)
    return None


def as_times(column: pd.Series | NDArray[Any]) -> NDArray[np.float64]:
    """Numbers as they are; dates and clock times in seconds, with NaN for one that cannot be read."""
    if holds(column, "date"):
        return in_seconds(column)
    times = as_floats(column)
    if column.dtype.kind == "i" and _DIGITS_OF_A_DATE.fullmatch(first := str(np.asarray(column)[0])):
        # 20240102120000 is a date, if all the others are too.
        digits = (column := pd.Series(column)).astype(str).str.ljust(14, "0")
        seconds = in_seconds(digits.str[:8] + "T" + digits.str[8:])
        return seconds if len(first) == len(str(column.iloc[-1])) and np.isfinite(seconds).all() else times
    return np.where(np.isfinite(times), times, np.nan)


def measured_interval(column: pd.Series, scale: float) -> float | None:
    """The mean step, if the steps are even. 12:30 may be minutes, and in a short column 01/02 has two meanings."""
    first = str(column.iloc[0])
    if re.fullmatch(r"\d+:\d\d", first) or (len(column) <= 12 and re.match(r"\d\d?[-/. ]\d\d?[-/. ]", first)):
        return None
    times = as_times(column)
    with np.errstate(all="ignore"):
        steps = np.diff(times)
        if not len(steps) or not (abs(steps - steps.mean()) < steps.mean() / 4).all() or np.isnan(scale):
            return None
    # The digits that floats of this size leave of a step.
    digits = np.clip(np.log10(abs(times[-1] - times[0]) / np.spacing(np.abs(times).max())) - 1, 3, 12)
    return float(f"{steps.mean() * scale:.{int(digits)}g}")


def unit_factor(given: str, wanted: str) -> float | None:
    """What turns a number in one unit into the other, or None unless they differ only in spelling or SI prefix."""
    (power, unit), (wanted_power, wanted_unit) = _split_prefix(given), _split_prefix(wanted)
    return 10.0 ** (power - wanted_power) if unit == wanted_unit else None


def _split_prefix(unit: str) -> tuple[int, str]:
    """The power of ten of its prefix, and the rest. Of mm/s that is -3 and m/s, but mm2 is taken whole."""
    head, *tail = re.split(r"(?=/)", unicodedata.normalize("NFKC", unit).strip(), maxsplit=1)
    for prefix, rest in (("", head), (head[:1], head[1:])):
        symbol = _SPELLINGS.get(rest.casefold()) or _SPELLINGS.get(rest.casefold().removesuffix("s"))
        if prefix in _POWERS and (rest in _SYMBOLS or symbol):
            return _POWERS[prefix], "".join([rest if rest in _SYMBOLS else str(symbol), *tail])
    return 0, "".join([head, *tail])
