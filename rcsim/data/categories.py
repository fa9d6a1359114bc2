"""Columns of text as inputs: a channel of 0 or 1 for each value, or a single one for true and false."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rcsim import checks, progress
from rcsim.data import roles
from rcsim.data.frames import bare, parts_of
from rcsim.network import Array
from rcsim.network.signature import Categories, channels_of, columns_of

MOST_CATEGORIES = 200
# With more values than this, and each in fewer than two rows, a column names its rows.
_FEW = 10


def is_text(column: pd.Series) -> bool:
    """Numbers with some bad cells are not, nor are true and false."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        cells = pd.Series(column.cat.categories)
        return cells.dtype.kind == "O" and roles.as_truths(cells) is None
    if column.dtype.kind != "O" or roles.as_truths(column) is not None or roles.holds(column, "number"):
        return False
    return any(isinstance(cell, str) for cell in column)


def values_of(columns: Sequence[pd.Series]) -> list[str]:
    """Of one column in several tables, each in its most frequent spelling. A categorical has those that it declares."""
    declared, counts = set[str](), Counter[str]()
    for column in columns:
        if hasattr(column, "cat"):
            declared.update(map(_as_text, column.cat.categories))
        else:
            for cell, count in Counter(column.dropna().tolist()).items():
                counts[_as_text(cell)] += count
    spellings = {_folded(value): value for value in sorted(sorted(counts), key=counts.__getitem__)}
    return sorted(declared | set(respelled(counts, sorted(declared) or list(spellings.values()))))


def respelled(cells: Iterable[str], values: Sequence[str]) -> list[str]:
    """Each cell as the one of the values that it differs from only as a typing slip does, or else as it is."""
    exact, alike = set(values), {_folded(value): value for value in values}
    return [cell if cell in exact else alike.get(_folded(cell), cell) for cell in cells]


def _folded(value: str) -> str:
    """LOW, Low and low. are one word. The case of a short code or within a word is meant, as in m and M, or mHz."""
    word = unicodedata.normalize("NFKC", value).strip().removesuffix(".") or value
    return word.casefold() if len(word) > 2 and word in (word.upper(), word.capitalize(), word.title()) else word


def slips(columns: Sequence[pd.Series], values: Sequence[str], name: str) -> str | None:
    """Says which cells are taken for one of the values, though they are spelled otherwise."""
    cells = sorted({_as_text(cell) for column in columns for cell in column.dropna().unique()})
    pairs = [f"{cell!r} as {own!r}" for cell, own in zip(cells, respelled(cells, values), strict=True) if cell != own]
    return f"Column {name!r} has several spellings of a value, and takes {', '.join(pairs[:5])}." if pairs else None


def why_not_coded(columns: Sequence[pd.Series]) -> str | None:
    """Completes "Column 'name' ..."."""
    count, rows = len(values_of(columns)), sum(column.count() for column in columns)
    is_declared = any(hasattr(column, "cat") for column in columns)
    if not is_declared and roles.holds(columns[0], "date"):
        return "holds dates"
    if count > MOST_CATEGORIES:
        return f"has {count:,} different values, and at most {MOST_CATEGORIES} are coded"
    if not is_declared and count > max(_FEW, rows / 2):
        return f"has {count:,} different values in {rows:,} rows, like names or ids"
    return None


def places(column: pd.Series, values: Sequence[str]) -> Array:
    """Each cell's place among the values: NaN for a gap, and -1 for any other text."""
    codes, distinct = pd.factorize(column)
    known = {value: place for place, value in enumerate(values)}
    return np.array([*(known.get(cell, -1) for cell in respelled(map(_as_text, distinct), values)), np.nan])[codes]


def one_hot(places: Array, count: int) -> Array:
    """A gap is NaN in every channel."""
    return np.where(np.isnan(places)[:, None], np.nan, places[:, None] == np.arange(count))


def listed(values: Sequence[str]) -> str:
    return checks.listed(map(repr, values), 12)


def found_in(X: Any) -> Categories:
    """The columns of text in a DataFrame, or in a list of them."""
    frames = [frame for part in parts_of(X) if (frame := _frame(part)) is not None]
    texts: dict[str, list[pd.Series]] = {name: [] for frame in frames for name in _text_columns(frame)}
    for frame in frames if texts else ():
        for place, name in enumerate(map(str, frame.columns)):
            if name in texts:
                texts[name].append(frame.iloc[:, place])
    categories: Categories = {}
    for name, columns in texts.items():
        if reason := why_not_coded(columns):
            raise checks.ArgumentError(f"Column {name!r} of X {reason}. Leave it out, or turn it into numbers.")
        categories[name] = values_of(columns)
        if merged := slips(columns, categories[name], name):
            progress.warn(UserWarning(f"{merged} A pandas categorical keeps them apart."))
    if categories:
        require_distinct(channels_of([str(name) for name in frames[0].columns], categories))
    return categories


def require_distinct(channels: Sequence[str]) -> None:
    for name in pd.Index(channels)[pd.Index(channels).duplicated()][:1]:
        raise ValueError(f"With the text coded, two inputs would be named {name!r}. Rename a column.")


def coded(X: Any, channels: Sequence[str] | None, categories: Categories, name: str, *, gaps: bool = False) -> Any:
    """With numbers in the place of the text that a model with these channels reads. With `gaps`, some may be NaN."""
    parts, columns = parts_of(X), None if channels is None else columns_of(channels, categories)
    if not categories and not isinstance(parts[0], pd.DataFrame | pd.Series):
        return X
    if parts is not X:
        return _coded(X, columns, categories, name, gaps)
    return [_coded(part, columns, categories, f"Sequence {at} of {name}", gaps) for at, part in enumerate(parts)]


def _coded(part: Any, columns: list[str] | None, categories: Categories, label: str, gaps: bool) -> Any:
    frame = _frame(part)
    if frame is None and columns and isinstance(part, list | tuple | np.ndarray) and _has_text(part, len(columns)):
        frame = pd.DataFrame(np.ma.array(part, object).reshape(-1, len(columns)).tolist(), columns=columns)
    if frame is None:
        return part
    own = [str(name) for name in frame.columns]
    if categories and columns and set(own) != set(columns) and list(frame.columns) == list(range(len(columns))):
        own = columns
    held, wanted = set(own), categories.keys() & (categories if columns is None else columns)
    for name in (name for name in sorted(wanted - held) if not held.issuperset(channels_of([name], categories))):
        raise ValueError(f"{label} has no column {name!r}.{checks.suggestion(name, own)} It has {', '.join(own)}.")
    if not wanted and all(kind.kind != "O" for kind in frame.dtypes):
        return part
    frame, result, done = frame.set_axis(own, axis=1) if wanted else frame, [], 0
    for place, (name, kind) in enumerate(zip(own, frame.dtypes, strict=True)):
        if name in wanted:
            codes = _known_places(frame.iloc[:, place], categories[name], label, name, gaps)
            channels = channels_of([name], categories)
            new = pd.DataFrame(one_hot(codes, len(channels)), frame.index, channels)
        elif kind.kind == "O" and (truths := roles.as_truths(frame.iloc[:, place])) is not None:
            new = pd.Series(truths, frame.index, name=frame.columns[place])
        else:
            continue
        if isinstance(part, pd.Series):
            return new
        result += [frame.iloc[:, done:place], new] if done < place else [new]
        done = place + 1
    return pd.concat([*result, frame.iloc[:, done:]], axis=1) if result else part


def _known_places(column: pd.Series, values: Sequence[str], label: str, name: str, gaps: bool) -> Array:
    codes = places(column, values)
    for row in () if gaps else np.flatnonzero(np.isnan(codes))[:1]:
        raise ValueError(f"{label} has no value in row {row}, column {name!r}. Fill the gap, if need be with 'none'.")
    for row in np.flatnonzero(codes < 0)[:1]:
        raise ValueError(
            f"{label} has {_as_text(column.iloc[row])!r} in row {row}, column {name!r}, and the model knows only "
            f"{listed(values)}. Correct it, or train on data that has it."
        )
    return codes


def _text_columns(frame: pd.DataFrame) -> list[str]:
    places = (place for place, kind in enumerate(frame.dtypes) if kind.kind == "O")
    return [str(frame.columns[place]) for place in places if is_text(frame.iloc[:, place])]


def _has_text(rows: Any, width: int) -> bool:
    """Whether these are rows of the model's columns, and not of its channels."""
    first = np.array(rows[:1], object)
    return first.size == width and any(isinstance(cell, str) for cell in first.flat)


def _frame(part: Any) -> pd.DataFrame | None:
    if isinstance(part, pd.Series) and part.name is not None:
        return bare(part.to_frame())
    return bare(part) if isinstance(part, pd.DataFrame) else None


def _as_text(cell: Any) -> str:
    """A file whose codes happen all to be digits is read as numbers."""
    return str(cell) if isinstance(cell, str) else str(cell).removesuffix(".0")
