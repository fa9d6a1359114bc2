"""Rows among and below the data that are no samples: totals, remarks and a header that comes again."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd

from rcsim.data import roles
from rcsim.data.cells import ONE_COLUMN, VALUES, kind, split
from rcsim.data.layout import Layout

_TOTAL = r"(?:grand |sub|sous-)?totals?|(?:gesamt|zwischen|teil)?(?:summe|ergebnis)|gesamt"
_SUMMARY = re.compile(
    rf"(?:{_TOTAL}|sum|somme|suma|mean|average|avg|mittelwert|moyenne|promedio|median|count|anzahl"
    r"|std\.? ?(?:dev\.?)?|min(?:imum)?|max(?:imum)?):?",
    re.I,
)
_SUBTOTAL = re.compile(rf"\b(?:{_TOTAL})\b", re.I)
# Lines of text below the data. More than these are reported as its bad cells.
_MOST_REMARKS = 300
# Rows without a label from the sums on, such as the mean and the extremes.
_MOST_STATISTICS = 6


def end_of_data(text: str, begin: int, layout: Layout, delimiter: str, notes: list[str]) -> int:
    """Where the text ends without the empty lines, summaries and remarks below the data."""
    # Empty lines need no closer look.
    end, most_notes = max(begin, len(text.rstrip("\n"))), len(notes) + _MOST_REMARKS
    while len(notes) < most_notes and (previous := text.rfind("\n", begin, end)) >= 0:
        line = text[previous + 1 : end].replace("\x1a", "")  # DOS ends a file with Ctrl-Z.
        cells = split(line, delimiter)
        word = next((cell for cell in cells if kind(cell) == "text"), "")
        held = {kind(cell) for cell, usual in zip(cells, layout.kinds, strict=False) if usual in VALUES}
        summary = _SUMMARY.fullmatch(word) and "date" not in held
        remark = word and not held & {*VALUES, "gap"} and ("text" in held or len(cells) == 1)
        # A word that stands higher up too is a label, and a lone quotation mark ends a cell of several lines.
        footer = (summary or remark) and text.find(word, begin, previous) < 0 and line.count('"') % 2 == 0
        if footer or line.startswith("# "):
            number = text.count("\n", 0, end) + 1
            notes.append(f"Left out line {number}, {line[:40]!r}, as a summary or remark below the data.")
        elif any(cells) or (delimiter == ONE_COLUMN and line == '""'):
            break
        end = previous
    return end


def worded_rows(frame: pd.DataFrame, layout: Layout) -> tuple[dict[int, str], dict[int, str]]:
    """By row, the words that lead rows which are surely no samples, and those which lead rows that may be none.

    A word in the place of a time tells a summary in any language. Within the data it may also be a damaged stamp.
    """
    place = next((place for place, usual in enumerate(layout.kinds) if usual != "empty"), 0)
    column, usual, name = frame[place], layout.kinds[place], "".join(layout.names[place : place + 1])
    if column.dtype.kind != "O":
        return {}, {}
    lettered = re.compile(rf"[^\W\d]{{3}}|\A{re.escape(name)}\Z").search
    words = {
        row: cell.strip() for row, cell in enumerate(column.to_numpy()) if isinstance(cell, str) and lettered(cell)
    }
    sure = {row: word for row, word in words.items() if word == name and usual in VALUES}
    totals = {row: word for row, word in words.items() if _SUBTOTAL.search(word)}
    if usual != "date" and not (usual == "number" and roles.names_steps(name)):
        return sure, totals if usual == "text" and 4 * len(totals) <= len(column) else {}
    words = {row: word for row, word in words.items() if not re.search(r"\d", word) and kind(word) == "text"}
    sure |= totals | {row: word for row, word in words.items() if _SUMMARY.fullmatch(word)}
    for rows in (range(len(column)), reversed(range(len(column)))):
        for row in rows:
            if row in words:
                sure[row] = words[row]
            elif row not in sure:
                break
    return ({}, {}) if len(sure) == len(column) else (sure, {row: words[row] for row in words.keys() - sure.keys()})


def rows_from_the_sums_on(frame: pd.DataFrame) -> int:
    """How many of the last rows start with one that holds the sums of those above it."""
    numbers = frame.select_dtypes("number")
    counts = range(1, min(_MOST_STATISTICS, len(frame) - 1) + 1)
    return next((count for count in counts if _ends_in_sums(numbers.iloc[: len(frame) + 1 - count])), 0)


def _ends_in_sums(frame: pd.DataFrame) -> bool:
    """In each of the last row's numbers, to the digits that it shows, and beyond what chance would give."""
    terms = 0
    for _, column in frame.items():
        if np.isfinite(last := float(column.iloc[-1])):
            rest = column.iloc[:-1].dropna().to_numpy(float)
            digit = 10.0 ** min(0, int(Decimal(repr(last)).normalize().as_tuple().exponent))
            with np.errstate(all="ignore"):
                error = abs(rest.sum() - last)
            # The terms may be rounded too.
            if not error <= max(1e-4 * abs(last), digit * (0.5 + np.sqrt(len(rest)))):
                return False
            if abs(last) > 1.1 * np.abs(rest).max(initial=0) and error <= min(1e-2, 1e-4 * len(rest)) * abs(last):
                terms += int(np.count_nonzero(rest))
    return terms > 4
