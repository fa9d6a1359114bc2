"""Tables of data, read from text files and workbooks as instruments and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rcsim.data import categories, roles
from rcsim.data.block import Block, parse_block
from rcsim.data.cells import each_line, kind
from rcsim.data.dialect import find_delimiter
from rcsim.data.gaps import Missing
from rcsim.data.layout import find_layout, stated_header
from rcsim.data.source import read_source
from rcsim.data.times import as_times

_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SAMPLE_LINES = 300


@dataclass(frozen=True, eq=False)
class Table:
    """A file's data, with what it takes to say where in the file a bad cell is."""

    path: Path
    frame: pd.DataFrame = field(repr=False)
    notes: list[str]
    has_header: bool
    numeric: list[str]
    time_column: str | None
    index_columns: list[str]
    units: dict[str, str]  # From a row of units.
    _places: dict[str, int] = field(repr=False)  # Of every column in the file, the empty ones too.
    _block: Block = field(repr=False)

    def __len__(self) -> int:
        return len(self.frame)

    @cached_property
    def names(self) -> list[str]:
        return [str(label) for label in self.frame.columns]

    @cached_property
    def _held(self) -> set[str]:
        return set(self.names)

    @property
    def lengths(self) -> NDArray[Any]:
        """Of the sequences that the file itself tells apart."""
        return np.array([len(self)])

    def find(self, name: str) -> str:
        """The column of this name, or else the only one that differs from it in case or outer spaces."""
        name = str(name)
        matches = [name] if name in self._places else [n for n in self._places if _fold(n) == _fold(name)]
        if len(matches) > 1:
            raise ValueError(f"{self.path}: {name!r} could mean any of {matches}. Give the exact name.")
        if matches and matches[0] in self._held:
            return matches[0]
        if matches:
            raise ValueError(f"{self.path}: Column {matches[0]!r} is empty. Choose another column.")
        folded = {_fold(each): each for each in self.names}
        close = "".join(f" Did you mean {folded[n]!r}?" for n in get_close_matches(_fold(name), folded, 1))
        close *= self.has_header
        listed = ", ".join(map(repr, self.names[:40])) + (", ..." if len(self.names) > 40 else "")
        which = "Its columns are" if self.has_header else "It has no header, so its columns are numbered:"
        raise ValueError(f"{self.path} has no column {name!r}.{close} {which} {listed}. {self._where_else}")

    def find_all(self, names: Sequence[str]) -> list[str]:
        return [self.find(name) for name in names]

    @property
    def _where_else(self) -> str:
        return "If the names are on another line, give its number with --header."

    def numbers(
        self, names: Sequence[str], fill: str | None = None, groups: Sequence[NDArray[Any]] = ()
    ) -> NDArray[np.float64]:
        """These columns as (rows, columns). A gap is an error unless `fill` is "previous" or "linear".

        If the rows fall into `groups`, a gap is filled from its own group alone. True and false are 1 and 0.
        """
        result = np.empty((len(self), len(names)))
        for place, name in enumerate(map(self.find, names)):
            result[:, place] = self._filled(name, self.with_gaps(name), fill, groups, "a finite number")
        return result

    def one_hot(
        self, name: str, values: Sequence[str], fill: str | None = None, groups: Sequence[NDArray[Any]] = ()
    ) -> NDArray[np.float64]:
        """A column of text as (rows, values). Either `fill` repeats the previous value."""
        column = self.column(name := self.find(name))
        if column.dtype.kind in "if" and (typed := self._as_typed(name)) is not None:
            column = pd.Series(typed, column.index).where(column.notna())
        places = categories.places(column, values)
        if (places < 0).any():
            raise ValueError(
                f"{self._describe(name, places < 0, 'a value that the model was trained on')} It knows "
                f"{categories.listed(values)}. Correct the cell, or train on data that has it."
            )
        places = self._filled(name, places, "previous" if fill == "linear" else fill, groups, "a value")
        return categories.one_hot(places, len(values))

    def with_gaps(self, name: str) -> NDArray[np.float64]:
        """A column's numbers, with NaN for a gap."""
        column = self.column(name)
        if column.dtype.kind == "O" and (truths := roles.as_truths(column)) is not None:
            return truths
        values = roles.as_floats(column)
        text = np.isnan(values) & column.notna().to_numpy()
        if text.all():
            raise ValueError(
                f"{self._describe(name, text, 'a number')} If these are the classes to predict, give --classify. "
                "If they are numbers, write them plainly or give --decimal. --input chooses other inputs."
            )
        if text.any():
            raise ValueError(
                f"{self._describe(name, text, 'a number')} Write a plain number, with no unit or "
                "thousands separator, or empty the cell and give --fill previous|linear. "
                "If the file is misread, give --delimiter or --header, or --decimal for numbers such as 1,234. "
                "--input chooses other inputs."
            )
        return values

    def _filled(
        self, name: str, values: NDArray[np.float64], fill: str | None, groups: Sequence[NDArray[Any]], wanted: str
    ) -> NDArray[np.float64]:
        if fill not in (None, "previous", "linear"):
            raise ValueError(f"--fill must be previous or linear, not {fill!r}.")
        good = np.isfinite(values)
        for rows in () if good.all() else groups or [np.arange(len(self))]:
            known, gaps = np.flatnonzero(good[rows]), np.flatnonzero(~good[rows])
            if fill is None or not len(known):
                bad = ~good if fill is None else np.isin(np.arange(len(self)), rows)
                raise ValueError(
                    f"{self._describe(name, bad, wanted)} Correct it, or fill the gaps with "
                    "--fill previous|linear. Deleting the line shifts time if a sample is missing there."
                )
            given = values[rows[known]]
            previous = given[np.maximum(np.searchsorted(known, gaps) - 1, 0)]
            values[rows[gaps]] = previous if fill == "previous" else np.interp(gaps, known, given)
        return values

    def labels(self, name: str, unlabelled: Any = None) -> NDArray[Any]:
        """Class labels or sequence ids: int64 if all are whole numbers, else floats or strings.

        A gap is an error, unless there is a label for the `unlabelled`.
        """
        name = self.find(name)
        column = self.column(name)
        if (gaps := column.isna().to_numpy()).any():
            if unlabelled is None:
                raise ValueError(f"{self._describe(name, gaps, 'a label')} Give that row a label or remove it.")
            column = column.astype(object).where(~gaps, unlabelled).infer_objects()
        if column.dtype.kind in "if" and (typed := self._as_typed(name)) is not None:
            return np.where(gaps, str(unlabelled), typed) if gaps.any() else typed
        if column.dtype.kind == "i":
            return np.array(column, dtype=np.int64)
        if column.dtype.kind == "f":
            values = roles.as_floats(column)
            whole = (abs(values) <= 2**53).all() and not (values % 1).any()
            return values.astype(np.int64) if whole else values
        return np.array([cell if isinstance(cell, str) else str(cell).removesuffix(".0") for cell in column])

    def _as_typed(self, name: str) -> NDArray[np.str_] | None:
        """A numeric column's text, if it holds codes that are not their numbers: 007, or 1.10 beside 1.1."""
        values = roles.as_floats(self.column(name))
        has_fractions = bool((values[np.isfinite(values)] % 1).any())
        if not has_fractions and not re.search(r"(?<![\w.:/-])0\d+(?![\w.:/-])", self._block.text):
            return None
        rows, place = islice(self._block.rows(), len(self)), self._places[name]
        cells = np.array(["".join(row[place : place + 1]) for _, row in rows])
        spellings = np.unique(cells)
        are_merged = has_fractions and len(spellings) > len(np.unique(values))
        return cells if are_merged or any(re.fullmatch(r"0\d+", each) for each in spellings) else None

    def times(self) -> NDArray[np.float64] | None:
        """The time column as numbers, or None if there is none."""
        return None if self.time_column is None else as_times(self.column(self.time_column))

    def whole(self) -> pd.DataFrame:
        """What `read_table` gives."""
        return self.frame

    def column(self, name: str) -> pd.Series:
        return self.frame[name if self.has_header else int(name)]

    def _describe(self, name: str, bad: NDArray[np.bool_], wanted: str) -> str:
        line, cell = self._block.cell(int(bad.argmax()), self._places[name])
        what = "is empty" if kind(cell) == "empty" else f"holds {cell[:40]!r}, which is not {wanted}"
        others = f" ({bad.sum()} of its {len(bad)} cells are like this)" if bad.sum() > 1 else ""
        return f"{self.path}: On line {line}, column {name!r} {what}{others}."


def load_table(
    path: str | PathLike[str],
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    missing: Missing = None,
) -> Table:
    """A text file or a workbook, with the options of `read_table`."""
    if delimiter is not None:
        delimiter = _DELIMITERS.get(delimiter, delimiter)
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
            raise ValueError(f"--delimiter must be one ASCII character, tab or space, not {delimiter!r}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ',', not {decimal!r}.")
    if header is not None and header is not False and (type(header) is not int or header < 1):
        raise ValueError(f"--header must be a line number from 1, or none (False in Python), not {header!r}.")

    notes: list[str] = []
    try:
        text, from_workbook = read_source(Path(path), encoding or "utf-8-sig", sheet, notes)
        if not text or text.isspace():
            raise ValueError("The file is empty. Export the data again.")
        count = _SAMPLE_LINES + (header or 0)
        lines = [line.removesuffix("\n") for line in islice(each_line(text), count)]
        if from_workbook:
            delimiter = "\t"
        header = stated_header(lines) if header is None else header
        delimiter = delimiter or find_delimiter(lines, decimal, header)
        layout = find_layout(lines, delimiter, decimal, header, notes)
        frame, block = parse_block(text, layout, delimiter, notes)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None

    given = layout.names or [str(place) for place in frame.columns]
    places = {name or _unnamed(place, given): place for place, name in enumerate(given)}
    columns = {name: frame[place] for name, place in places.items() if not roles.is_empty(frame[place])}
    empty = [name for name, place in places.items() if name not in columns and given[place]]
    if empty := [name for name in empty if layout.header or places[name] < len(given) - 1]:
        notes.append(f"Left out the empty column{'s' * (len(empty) > 1)} {', '.join(map(repr, empty))}.")
    units = dict.fromkeys(places, "") | dict(zip(places, layout.units, strict=False))
    time_column, scale, counters = roles.time_and_counters(columns, units)
    settings = {name: str(column.iloc[0]) for name, column in columns.items() if roles.is_setting(column)}
    stated = [*layout.preamble, *map(list, units.items()), *map(list, settings.items())]
    interval = roles.stated_interval(stated, layout.decimal)
    if interval is None and time_column is not None:
        interval = roles.measured_interval(columns[time_column], scale)

    # A few cells without a name beside the data, such as a spreadsheet's formulas or a scope's settings.
    unnamed = (name for name in columns if not (layout.header and given[places[name]]))
    aside = {*settings, *(name for name in unnamed if 10 * columns[name].count() < len(frame))}

    frame = frame[[places[name] for name in columns]]
    frame.columns = list(columns) if layout.header else [places[name] for name in columns]
    frame.attrs = {"notes": notes} | ({} if interval is None else {"sample_interval": interval})
    return Table(
        path=Path(path),
        frame=frame,
        notes=notes,
        has_header=layout.header is not None,
        numeric=[name for name, column in columns.items() if name not in aside and roles.holds(column, "number")],
        time_column=time_column,
        units=units,
        index_columns=counters,
        _places=places,
        _block=block,
    )


def _unnamed(place: int, taken: list[str]) -> str:
    name = f"Unnamed: {place}"
    while name in taken:
        name += ".1"
    return name


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()
