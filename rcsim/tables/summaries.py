"""Rows among and below the data that are no samples: totals and remarks."""

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rcsim.data import roles
from rcsim.data.cells import ONE_COLUMN, VALUES, kind, split
from rcsim.tables.layout import Layout
from rcsim.tables.notes import Repair

_TOTAL = re.compile(r"\b(?:(?:sub|sous-)?totals?|(?:gesamt|zwischen|teil)?(?:summe|ergebnis)|gesamt)\b", re.I)
_SUMMARY = re.compile(
    rf"(?:(?:.* )?{_TOTAL.pattern}|sum|somme|suma|mean|average|avg|mittelwert|moyenne|promedio|median|count|anzahl"
    r"|std\.? ?(?:dev\.?)?|min(?:imum)?|max(?:imum)?):?",
    re.I,
)
_WORD = re.compile(r"[^\W\d]{3}")
# Lines of text below the data. More than these are reported as its bad cells.
_MOST_REMARKS = 300
# Rows from the sums on, such as the mean and the extremes.
_MOST_STATISTICS = 6


def end_of_data(lines: list[str], layout: Layout) -> int:
    """The number of lines without the empty ones, the labelled summaries and the remarks below the data."""
    end, notes = len(lines), layout.notes
    while end > layout.start + 1 and len(notes) < _MOST_REMARKS:
        cells = split(line := lines[end - 1], layout.delimiter)
        word = next((cell for cell in cells if kind(cell) == "text"), "")
        held = {kind(cell) for cell, usual in zip(cells, layout.kinds, strict=False) if usual in VALUES}
        is_summary = _SUMMARY.fullmatch(word) and "date" not in held
        is_remark = word and not held & {*VALUES, "gap"} and ("text" in held or len(cells) == 1)
        # A word that stands higher up too is a label.
        if line[:2] == "# " or ((is_summary or is_remark) and word not in "\n".join(lines[layout.start : end - 1])):
            note = f"Left out line {end}, {line[:40]!r}, as a summary or remark below the data."
            notes.append(Repair(note) if "number" in held else note)
        elif any(cells) or (layout.delimiter == ONE_COLUMN and line == '""'):
            break
        end -= 1
    return end


def worded_rows(column: NDArray[Any], name: str, usual: str) -> list[int]:
    """The rows that their first column shows to be summaries."""
    cells = enumerate(column) if column.dtype.kind == "O" else ()
    words = {row: cell for row, cell in cells if isinstance(cell, str) and _WORD.search(cell)}
    if usual != "date" and not (usual == "number" and roles.names_steps(name)):  # Excel puts North Total below North.
        return [row for row, word in words.items() if word.startswith(f"{column[row - 1]} ") and _TOTAL.search(word)]
    # Any word in the place of the time will do at either end. Further in, it may be a damaged stamp.
    plain = [row for row, word in words.items() if not re.search(r"\d", word) and kind(word) == "text"]
    ends = [row for count, row in enumerate(plain) if row in (count, len(column) - len(plain) + count)]
    labelled = [row for row, word in words.items() if _TOTAL.search(word) or _SUMMARY.fullmatch(word)]
    return ends + labelled if len({*ends, *labelled}) < len(column) else []


def rows_from_the_sums_on(columns: list[NDArray[Any]]) -> range:
    """The last rows, from one that sums those above it. In a series that doubles, the row before does so too."""
    rows = len(columns[0])
    last = range(max(rows - _MOST_STATISTICS, 3), rows)
    return range(next((row for row in last if _sums_up(columns, row) and not _sums_up(columns, row - 1)), rows), rows)


def _sums_up(columns: list[NDArray[Any]], row: int) -> bool:
    """Whether each number of the row is its column's sum, in several columns that vary or in one beside a label."""
    varying, terms, labels = 0, 0, []
    for column in columns:
        if isinstance(last := column[row], str) or not np.isfinite(last):
            labels.append(pd.Series(column[: row + 1]))
            continue
        above = roles.as_floats(column[:row])
        digit = 10.0 ** min(0, int(Decimal(repr(float(last))).normalize().as_tuple().exponent))
        with np.errstate(all="ignore"):
            error = abs(np.nansum(above) - last)
        if not error <= max(1e-4 * abs(last), digit * (0.5 + np.sqrt(row))):  # The terms may be rounded too.
            return False
        varying += np.fmax.reduce(above) > np.fmin.reduce(above)
        if abs(last) > 1.1 * np.fmax.reduce(abs(above)) and error <= min(1e-2, 1e-4 * row) * abs(last):
            terms += int(np.count_nonzero(above))  # Only a close match that no sample reaches shows anything.
    return terms > 4 and (varying > 1 or any(map(_ends_in_a_label, labels)))


def _ends_in_a_label(cells: pd.Series) -> bool:
    """In a word or an empty cell that no other row has, unless each row has its own name or date."""
    is_named = cells.is_unique and all(isinstance(cell, str) for cell in cells)
    return not (is_named or cells.duplicated().iloc[-1])
