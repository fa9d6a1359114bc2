"""The one sample rate that the files of a command, and the model that they are for, must share."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rcsim.data import timeline
from rcsim.tables.table import Table

# A logger's clock is off by less, and 44.1 and 48 kHz are further apart.
_SLACK = 0.05
# Fewer time stamps can be even by chance, and more tell no more.
_FEWEST_ROWS, _ENOUGH_ROWS = 20, 1000


def shared_rate(tables: Sequence[Table], wanted: float | None, by_time: bool) -> float | None:
    """In Hz, the first that a file states. `by_time`, the even steps of a time column must agree too."""
    first: Table | None = None
    for table in tables:
        if (rate := table.rate or (_measured(table) if by_time else None)) is None:
            continue
        if wanted is None:
            first, wanted = table, rate
        elif not math.isclose(rate, wanted, rel_tol=_SLACK):
            other = "the model was trained on" if first is None else f"{first.path} has"
            timed = next((each.time_column for each in (table, first) if each is not None and not each.rate), None)
            raise ValueError(
                f"{table.path} has a sample rate of {rate:,.7g} Hz, but {other} {wanted:,.7g} Hz. Resample it, or "
                f"leave it out.{f' If the steps are alike all the same, remove the column {timed!r}.' if timed else ''}"
            )
    return next(filter(None, (table.rate for table in tables)), None)


def _measured(table: Table) -> float | None:
    if table.times is None or len(times := table.times[: min(table.lengths[0], _ENOUGH_ROWS)]) < _FEWEST_ROWS:
        return None
    seconds = (times[-1] - times[0]) * table.time_scale
    return (len(times) - 1) / seconds if seconds > 0 and timeline.are_even(times, table.lengths[:1]) else None
