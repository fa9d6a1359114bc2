"""Dates, clock times and durations: how they are spelled, and their seconds."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|\d{4}-[01]\d|\d\d \d\d \d{4}(?= \d+:)"
    rf"|(?:\d\d?[ -])?{_MONTH}[ -](?:\d\d?,? )?\d\d(?:\d\d)?"
)
_CLOCK = r"(\d+):(\d\d)(?::(\d\d))?([.,]\d+)? ?([ap]m)? ?(?:z|utc|([+-]\d\d):?(\d\d))?"
_COMPACT = r"(?:19|20)\d\d[01]\d[0-3]\d[T_ -][0-2]\d[0-5]\d(?:[0-5]\d(?:\.\d+)?)?Z?"
DATE = re.compile(rf"(?:{_DAY})(?:[T _]+{_CLOCK})?|(?:\d+ days?,? )?{_CLOCK}|{_COMPACT}", re.I)
_DAY_AND_CLOCK = re.compile(r"^([^:\n]*)((?<!\d)\d+:.*|$)|^.*", re.M)
# With their parts between slashes.
_ORDERS = ("dmY", "mdY", "Ymd", "dmy", "mdy", "ymd", "dbY", "dby", "bdY", "bdy", "bY")


def seconds(stamps: pd.Series) -> NDArray[np.float64]:
    """From some start, with NaN for one that cannot be read."""
    text = [str(stamp).strip() for stamp in stamps.to_numpy()]
    first = next(filter(DATE.fullmatch, text), "")
    if re.match(r"\d{4}[^: ]", first) and first[-1] not in "mM":
        if re.search(r"[_,]|\d{8}-", first):
            text = [re.sub(r"_|(?<=\A\d{8})-", "T", stamp).replace(",", ".") for stamp in text]
        return _parsed(text, "ISO8601")
    # Few days and few clock times make many stamps, so each is parsed once.
    parts = np.array(_DAY_AND_CLOCK.findall("\n".join(stamp.replace("\n", " ") for stamp in text)), object)
    (day, days), (clock, clocks) = pd.factorize(parts[:, 0]), pd.factorize(parts[:, 1])
    times = np.array([*map(_of_the_day, clocks)])[clock]
    if re.match(r"\d+(?::| day)", first):
        times += np.array([float(re.sub(r"\D", "", each) or 0) for each in days])[day] * 86400
        period = 3600 if re.fullmatch(r"\d+:\d\d[.,]\d+", first) else 86400
        return _running_on(np.where(parts[:, 1] == "", np.nan, times), period)
    days = ["/".join(re.findall(r"\d+|\b[a-z]{3}", each.lower())) for each in days]
    readings = [_parsed(days, "%" + "/%".join(order))[day] + times for order in _ORDERS]
    # 01/02 has two meanings. The one that reads more dates, and then runs more evenly, is right.
    times = min(readings, key=lambda each: (np.isnan(each).sum(), np.nansum(np.abs(np.diff(each, 2)))))
    return times if re.search(r"\d{4}", first) else _running_on(times, 36525 * 86400)


def _of_the_day(clock: str) -> float:
    if not (match := re.fullmatch(_CLOCK, clock.lower())):
        return np.nan if clock else 0.0
    hours, minutes, whole, fraction, half, zone, zone_minutes = match.groups("")
    if fraction and not whole:  # 0:00.004 has minutes and seconds.
        hours, minutes, whole = "0", hours, minutes
    hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
    offset = int(zone) * 60 + int(zone[0] + zone_minutes) if zone else 0
    return 3600 * hour + 60 * (int(minutes) - offset) + float(f"0{whole}{fraction}".replace(",", "."))


def _parsed(text: list[str], form: str) -> NDArray[np.float64]:
    stamps = pd.to_datetime(np.array(text, object), format=form, errors="coerce", utc=True)
    return np.asarray((stamps - stamps.min()).total_seconds(), float)


def _running_on(times: NDArray[np.float64], period: float) -> NDArray[np.float64]:
    """Past midnight, or past the end of a century, in the direction that most steps take."""
    steps = np.diff(pd.Series(times).ffill(), prepend=np.nan)
    way = -1 if (steps < 0).sum() > 4 * (steps > 0).sum() else 1
    return times + way * period * np.cumsum((way * steps < -0.5 * period) & (np.abs(steps) <= period))
