"""Rows among and below the data that are no samples: totals, means and remarks."""

import math
import re
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rcsim.data import roles
from rcsim.data.cells import ONE_COLUMN, VALUES, kind, split
from rcsim.data.layout import Layout
from rcsim.data.notes import Repair

_TOTAL = r"(?:grand |sub|sous-)?totals?|(?:gesamt|zwischen|teil)?(?:summe|ergebnis)|gesamt"
_SUMMARY = re.compile(
    rf"(?:(?:.* )?(?:{_TOTAL})|sum|somme|suma|mean|average|avg|mittelwert|moyenne|promedio|median|count|anzahl"
    r"|std\.? ?(?:dev\.?)?|min(?:imum)?|max(?:imum)?):?",
    re.I,
)
_WORD = re.compile(r"\D*[^\W\d]{3}\D*")
# Lines of text below the data. More than these are reported as its bad cells.
_MOST_REMARKS = 300
# Rows from the sums on, such as the mean and the extremes.
_MOST_STATISTICS = 6
_CERTAIN = 1e-300


def end_of_data(lines: list[str], layout: Layout, notes: list[str]) -> int:
    """The number of lines without the empty ones, the labelled summaries and the remarks below the data."""
    end, most_notes, above = len(lines), len(notes) + _MOST_REMARKS, ""
    while end > layout.start + 1 and len(notes) < most_notes:
        cells = split(line := lines[end - 1], layout.delimiter)
        word = next((cell for cell in cells if kind(cell) == "text"), "")
        held = [kind(cell) for cell, usual in zip(cells, layout.kinds, strict=False) if usual in VALUES]
        is_labelled = _SUMMARY.fullmatch(word) or (held[:1] == ["text"] and _WORD.fullmatch(word) and held[1:])
        is_remark = word and not {*held} & {*VALUES, "gap"} and ("text" in held or len(cells) == 1)
        if is_footer := is_remark or (is_labelled and "date" not in held):
            above = above or "\n".join(lines[layout.start : end])
            is_footer = above.count(word) == line.count(word)  # A word that stands higher up too is a label.
        if is_footer or line.startswith("# "):
            note = f"Left out line {end}, {line[:40]!r}, as a summary or remark below the data."
            notes.append(Repair(note) if "number" in held else note)
        elif any(cells) or (layout.delimiter == ONE_COLUMN and line == '""'):
            break
        end -= 1
    return end


def rows_that_sum_up(columns: list[NDArray[Any]], layout: Layout) -> list[int]:
    """The rows with a word in the place of the time, or with numbers that show them to be sums or means."""
    place = next((place for place, usual in enumerate(layout.kinds) if usual != "empty"), 0)
    first, usual, name = columns[place], layout.kinds[place], "".join(layout.names[place : place + 1])
    is_time = usual == "date" or (usual == "number" and roles.names_steps(name))
    pattern = _WORD if is_time else re.compile(rf"(?:.* )?(?:{_TOTAL}):?", re.I)
    texts = (cell for cell in pd.unique(first) if isinstance(cell, str)) if first.dtype.kind == "O" else ()
    words = [cell for cell in texts if pattern.fullmatch(cell) and kind(cell) == "text"]
    worded = np.flatnonzero(pd.Series(first).isin(words)).tolist() if words else []
    rows: list[int] = []
    for count, (previous, row) in enumerate(zip([-1, *worded], worded, strict=False)):
        is_at_an_end = row == count or len(first) - row == len(worded) - count
        is_sure = is_time and (is_at_an_end or _SUMMARY.fullmatch(first[row])) and len(worded) < len(first)
        is_subtotal = usual == "text" and str(first[row]).startswith(f"{first[row - 1]} ")  # As Excel labels one.
        if is_sure or is_subtotal or (row > previous + 2 and _sums_up(columns, previous + 1, row)):
            rows.append(row)
    last = range(len(first) - 1, max(2, len(first) - 1 - _MOST_STATISTICS), -1)
    top = min((row for row in last if _sums_up(columns, 0, row)), default=len(first))
    return sorted({*rows, *range(top, len(first))})


def _sums_up(columns: list[NDArray[Any]], start: int, row: int) -> bool:
    """Whether each number of the row is the sum of those above it, or each is their mean, beyond what chance gives.

    One column is not enough, unless the row stands out by a new label or an empty cell.
    """
    for is_sum in (True, False):
        numbers = (each for each in columns if not isinstance(each[row], str) and np.isfinite(each[row]))
        chances = []
        for column in numbers:
            chances.append(_chance(column[start:row], column[row], is_sum))
            if not chances[-1]:
                break
        if chances and all(chances):
            others = (each for each in columns if each.dtype.kind == "O" or np.isnan(each[row]))
            chances.append(0.01 if any(_stands_out(pd.Series(each[start:row]), each[row]) for each in others) else 1)
            if _CERTAIN in chances or (sorted(chances)[1] < 0.1 and math.prod(chances) < 5e-4):
                return True
    return False


def _chance(above: NDArray[Any], last: float, is_sum: bool) -> float:
    """That a sample would be so close to the sum or the mean, to the digits that it shows. 0 if it is not close."""
    above = roles.as_floats(above)
    if not len(above := above[np.isfinite(above)]):
        return 0
    digit = 10.0 ** min(0, int(Decimal(repr(float(last))).normalize().as_tuple().exponent))
    with np.errstate(all="ignore"):
        has_fractions = is_sum and bool((above[:300] % 1).any())  # Then the terms may be rounded too.
        rounding = min(digit * np.sqrt(len(above)), 1e-2 * abs(last), 1e-4 * len(above) * abs(last)) * has_fractions
        slack = max(0.51 * digit, 1e-12 * abs(last), rounding)
        if not abs(last - (above.sum() if is_sum else above.mean())) <= slack:
            return 0
        # A smooth signal that runs on, or one that doubles, shows nothing.
        runs_on = abs(last - above[-1]) <= 1.5 * np.abs(np.diff(above[-20:])).max(initial=0) <= above.std()
        doubles = abs(last - 2 * above[-1]) + abs(last - 4 * above[-2:][0]) < 0.01 * abs(last)
        if runs_on or doubles or abs(last) <= slack or not np.ptp(above):
            return 1
        size, terms = abs(last) / np.abs(above).max(), np.count_nonzero(above)
        if has_fractions and size > 3 and terms > 9:
            return _CERTAIN
        return min(0.01 if size > 1.1 and terms > 2 else 1, 2 * slack / above.std())


def _stands_out(above: pd.Series, cell: Any) -> bool:
    if not isinstance(cell, str):
        return bool(np.isnan(cell) and above.notna().all())
    is_label = roles.holds(above, "text") and 4 * above.nunique() > len(above)  # Every row has a name of its own.
    return kind(cell) == "text" and not is_label and not (above == cell).any()
