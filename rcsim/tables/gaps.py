"""The numbers that loggers and instruments write in the place of a missing sample."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rcsim.checks import listed, option
from rcsim.data.cells import FEW_LEVELS, PLAIN
from rcsim.data.roles import as_floats
from rcsim.network.rows import BLOCK_VALUES, slices
from rcsim.tables.table import Repair

# None for the usual codes, False for no code, or the codes themselves, which may be words.
Missing = float | str | Sequence[float | str] | None

# With SCPI's overflow and not-a-number.
_USUAL = (-99.9, -200, -999, -999.9, -999.99, -9999, -99999, 999.9, 9999, 9999.9, 9.9e37, -9.9e37, 9.91e37)


def named(missing: Missing) -> tuple[list[float], list[str]]:
    """The numbers and the words among the codes that the user gave."""
    if missing is None or missing is False:
        return [], []
    codes = np.array(missing, object).ravel()
    if any(isinstance(code, bool) or not isinstance(code, Real | str) for code in codes):
        raise ValueError(f"{option('missing')} takes numbers or words, or is {option('missing', False)}.")
    words = [code for code in codes if isinstance(code, str) and not PLAIN["."].fullmatch(code)]
    return [float(code) for code in codes if code not in words], words


def coded(values: NDArray[Any], missing: Missing = None) -> NDArray[np.bool_]:
    """Which of the numbers, (rows,) or (rows, columns), stand for gaps.

    A code that the user names always does. A usual one does where it lies far from its column's other values,
    and those are more than a few levels.
    """
    codes = np.array(_USUAL if missing is None else named(missing)[0], float)
    with np.errstate(over="ignore"):
        codes = np.concatenate([codes, codes.astype(np.float32)])
    found = np.abs(values, dtype=float) >= np.fmin.reduce(np.abs(codes), initial=np.inf)
    if not found.any():
        return found
    found[found] = np.isin(values[found], codes, kind="sort")
    if missing is None:
        columns, marks = values.reshape(len(values), -1), found.reshape(len(values), -1)
        for place in np.flatnonzero(marks.any(axis=0)):
            column, rows = columns[:, place].astype(float), marks[:, place].copy()
            others = np.unique(column[~rows & np.isfinite(column)])
            marks[rows, place] = len(others) > FEW_LEVELS and _is_far(column[rows], others)
        found = marks.reshape(values.shape)
    return found


def _is_far(codes: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.bool_]:
    """By half the range of the others. A negative code is also far from any that hardly go below zero."""
    low, high = others[0], others[-1]
    is_below = (codes < 0) & (low > codes / 10) & (low - codes > 3 * (others[1] - low))
    return is_below | (np.maximum(low - codes, codes - high) > high / 2 - low / 2)


def blank(columns: dict[str, NDArray[Any]], names: Sequence[str], missing: Missing) -> Repair | None:
    """Puts NaN in the place of the codes in these columns, and says so."""
    found = {}
    for part in slices(len(names), max(1, BLOCK_VALUES // len(next(iter(columns.values()))))):
        some = (columns[name] for name in names[part])
        numbers = np.array([as_floats(cells) if cells.dtype.kind == "O" else cells for cells in some], float).T
        marks = coded(numbers, missing)
        for at in np.flatnonzero(marks.any(axis=0)):
            name, holes = names[part.start + at], marks[:, at]
            found[name], columns[name] = numbers[holes, at], np.where(holes, np.nan, columns[name])
    if not found:
        return None
    codes = np.concatenate(list(found.values()))
    values = " and ".join(f"{code:g}" for code in np.unique(codes)[:5])
    return Repair(
        f"Took {values} for a gap in {len(codes):,} of the cells of {listed(map(repr, found), 5)}. "
        f"If these are measured values, give {option('missing', False)}."
    )
