"""Tables of data, read from text files and workbooks as instruments and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rcsim.checks import choice, on_a_command, option
from rcsim.data import categories, roles, timeline
from rcsim.data.cells import kind
from rcsim.network.rows import bounds_of
from rcsim.tables import gaps
from rcsim.tables.block import Block, read_block
from rcsim.tables.dialect import NEW_SEQUENCE, take_labels, text_lines
from rcsim.tables.layout import Layout
from rcsim.tables.opening import read_source

_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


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
    units: dict[str, str]  # From a row of units, a heading such as `x [mV]`, or the cells.
    _places: dict[str, int] = field(repr=False)  # Of every column in the file, the empty ones too.
    _block: Block = field(repr=False)
    lengths: NDArray[Any] = field(repr=False)  # Of the sequences that the file itself tells apart.

    def __len__(self) -> int:
        return int(self.lengths.sum())

    @cached_property
    def names(self) -> list[str]:
        return [str(label) for label in self.frame.columns]

    @cached_property
    def _held(self) -> set[str]:
        return set(self.names)

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self._places:
            found.setdefault(_fold(name), []).append(name)
        return found

    def find(self, name: str) -> str:
        """The column of this name, or else the only one that differs from it in case or outer spaces."""
        name = str(name)
        matches = [name] if name in self._places else self._by_folded_name.get(_fold(name), [])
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
        return f"If the names are on another line, give its number with {option('header')}."

    def numbers(self, names: Sequence[str], fill: str | None = None) -> NDArray[np.float64]:
        """These columns as (rows, columns). A gap is an error unless `fill` is "previous" or "linear"."""
        result = np.empty((len(self), len(names)))
        for place, name in enumerate(map(self.find, names)):
            result[:, place] = values = self.with_gaps(name)
            if (is_gap := ~np.isfinite(values)).any():
                if fill is None or is_gap.all():
                    raise self._gap(name, is_gap, "a finite number")
                known = pd.Series(values).mask(is_gap)
                is_linear = choice(option("fill"), fill, ("previous", "linear")) == "linear"
                result[:, place] = (known.interpolate() if is_linear else known.ffill()).bfill()
        return result

    def one_hot(self, name: str, values: Sequence[str], takes_gaps: bool = False) -> NDArray[np.float64]:
        """A column of text as (rows, values). A gap is NaN in each, if it is no error."""
        column = self.column(name := self.find(name))
        if column.dtype.kind in "if" and (typed := self._as_typed(name)) is not None:
            column = pd.Series(typed, column.index).where(column.notna())
        places = categories.places(column, values)
        if (places < 0).any():
            raise ValueError(
                f"{self._describe(name, places < 0, 'a value that the model was trained on')} It knows "
                f"{categories.listed(values)}. Correct the cell, or train on data that has it."
            )
        if np.isnan(places).any() and not takes_gaps:
            raise self._gap(name, np.isnan(places), "a value")
        return categories.one_hot(places, len(values))

    def with_gaps(self, name: str) -> NDArray[np.float64]:
        """A column's numbers, with NaN for a gap."""
        values = roles.as_floats(column := self.column(name))
        if column.dtype.kind in "iuf" or not (is_text := np.isnan(values) & column.notna().to_numpy()).any():
            return values
        if (truths := roles.as_truths(column)) is not None:
            return truths
        code = option("missing", str(column.iloc[is_text.argmax()])[:40])
        gap = f"If it stands for a gap, give {code}{on_a_command(' and --fill previous|linear')}."
        classes = on_a_command("If these are the classes to predict, give --classify.") if is_text.all() else ""
        raise ValueError(
            f"{self._describe(name, is_text, 'a number')} {classes or gap} If the file is misread, give "
            f"{option('delimiter')} or {option('header')}, or {option('decimal')} for numbers such as 1,234."
            f"{on_a_command(' --input chooses other inputs.')}"
        )

    def _gap(self, name: str, bad: NDArray[np.bool_], wanted: str) -> ValueError:
        advice = f"Correct it{on_a_command(', or fill the gaps with --fill previous|linear')}."
        return ValueError(f"{self._describe(name, bad, wanted)} {advice} Deleting the line would shift time.")

    def labels(self, name: str, unlabelled: Any = None) -> NDArray[Any]:
        """Class labels or sequence ids: int64 if all are whole numbers, else floats or strings.

        A gap is an error, unless there is a label for the `unlabelled`.
        """
        name = self.find(name)
        column = self.column(name)
        if (empty := column.isna().to_numpy()).any():
            if unlabelled is None:
                raise ValueError(f"{self._describe(name, empty, 'a label')} Give that row a label or remove it.")
            column = column.astype(object).where(~empty, unlabelled).infer_objects()
        if column.dtype.kind in "if" and (typed := self._as_typed(name)) is not None:
            return np.where(empty, str(unlabelled), typed)
        if column.dtype.kind == "i":
            return np.array(column, dtype=np.int64)
        if column.dtype.kind == "f":
            values = roles.as_floats(column)
            whole = (abs(values) <= 2**53).all() and not (values % 1).any()
            return values.astype(np.int64) if whole else values
        return np.array([cell if isinstance(cell, str) else str(cell).removesuffix(".0") for cell in column])

    def _as_typed(self, name: str) -> NDArray[np.str_] | None:
        """A numeric column's text, if it holds codes that are not their numbers: 007, 5V, or 1.10 beside 1.1."""
        values = roles.as_floats(self.column(name))
        cells = np.array([self._block.cell(row, self._places[name]) for row in range(len(self))])
        spellings = np.unique(cells[np.isfinite(values)])
        are_merged = (values[np.isfinite(values)] % 1).any() and len(spellings) > len(np.unique(values))
        return cells if are_merged or any(re.fullmatch(r"0\d+|.*[^\d.,]", each) for each in spellings) else None

    def times(self) -> NDArray[np.float64] | None:
        """The time column as numbers, or None if there is none. A clock time takes the date beside it."""
        texts = map(self.column, sorted(self._held - {*self.numeric, self.time_column}))
        return None if self.time_column is None else timeline.stamps(self.column(self.time_column), texts)

    def whole(self) -> pd.DataFrame:
        """What `read_table` gives. Several sequences have an index of (sequence, step)."""
        if len(self.lengths) == 1:
            return self.frame
        sequences = np.repeat(np.arange(len(self.lengths)), self.lengths)
        steps = np.arange(len(self)) - bounds_of(self.lengths)[sequences]
        return self.frame.set_axis(pd.MultiIndex.from_arrays([sequences, steps], names=["sequence", "step"]))

    def column(self, name: str) -> pd.Series:
        return self.frame[name if self.has_header else int(name)]

    def _describe(self, name: str, bad: NDArray[np.bool_], wanted: str) -> str:
        row, place = int(bad.argmax()), self._places[name]
        line, cell = self._block.lines[row], self._block.cell(row, place)
        is_code = kind(cell) == "number" and pd.isna(self.column(name).iloc[row])
        what = f"holds {cell[:40]!r}, which " + ("stands for a gap" if is_code else f"is not {wanted}")
        others = f" ({bad.sum()} of its {len(bad)} cells are like this)" if bad.sum() > 1 else ""
        return f"{self.path}: On line {line}, column {name!r} {what if cell else 'is empty'}{others}."


def load_table(
    path: str | PathLike[str],
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    missing: gaps.Missing = None,
) -> Table:
    """A text file or a workbook, with the options of `read_table`."""
    if delimiter is not None:
        delimiter = _DELIMITERS.get(delimiter, delimiter)
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
            raise ValueError(f"{option('delimiter')} must be one ASCII character, tab or space, not {delimiter!r}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"{option('decimal')} must be '.' or ',', not {decimal!r}.")
    if header is not None and header is not False and (type(header) is not int or header < 1):
        raise ValueError(
            f"{option('header', header)} is no line number from 1. Give one, or {option('header', False)}."
        )
    words, notes = gaps.named(missing)[1], list[str]()
    try:
        text, from_workbook = read_source(Path(path), encoding, sheet, notes)
        lines, own_header = text_lines(text)
        del text
        labels = take_labels(lines) if header is None and not from_workbook else []
        header = False if labels else own_header if header is None else header
        layout = Layout(lines, "\t" if from_workbook or labels else delimiter, decimal, header, words)
        layout.names = labels or layout.names
        breaks = np.flatnonzero(np.array(lines, object) == NEW_SEQUENCE) if own_header else np.zeros(0)
        return _table(Path(path), *read_block(lines, layout), breaks, missing, notes + layout.notes)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _table(
    path: Path, block: Block, parsed: list[Any], in_cells: dict[int, str], breaks: Any, missing: Any, notes: list[str]
) -> Table:
    """The columns under their names, and what each is for. New sequences start after the `breaks` among the lines."""
    layout, rows, taken = block.layout, len(block.rows), set(block.layout.names)
    given = layout.names or [str(place) for place in range(len(parsed))]
    places = {name or _unnamed(place, taken): place for place, name in enumerate(given)}
    columns = dict(zip(places, parsed, strict=False))
    values = np.array([roles.as_floats(column) for column in parsed]).T
    if (coded := gaps.coded(values, missing)).any():
        holed = {name: coded[:, place] for name, place in places.items() if coded[:, place].any()}
        notes.append(gaps.note(list(holed), values[coded]))
        columns |= {name: np.where(holes, np.nan, columns[name]) for name, holes in holed.items()}
    counts = {name: np.count_nonzero(column == column) for name, column in columns.items()}
    if not (columns := {name: column for name, column in columns.items() if counts[name]}):
        raise ValueError(f"Every cell is a gap. Check the file, and {option('missing')}.")
    if empty := [name for name in (given if taken else given[:-1]) if name and name not in columns]:
        notes.append(f"Left out the empty column{'s' * (len(empty) > 1)} {', '.join(map(repr, empty))}.")
    in_row = dict(enumerate(unit.strip("()[] ") for unit in layout.units))
    units = {name: in_row.get(at) or roles.split_unit(name)[1] or in_cells.get(at, "") for name, at in places.items()}

    # A value in the first row alone is a setting. So are a few cells without a name beside the data.
    settings = {name: each[0] for name, each in columns.items() if counts[name] == 1 < rows - 1 and pd.notna(each[0])}
    aside = {name for name in columns if name not in taken and 10 * counts[name] < rows} | {*settings}
    beside = [row[:3] for row in layout.rows[layout.start :] if row[2:] and layout.kinds[0] == "empty"]
    pairs = [[name, str(value)] for name, value in (*units.items(), *settings.items()) if value != ""]
    interval = roles.stated_interval([*layout.rows[: layout.start], *pairs, *beside])
    time_column, scale, counters = roles.time_and_counters(columns, units)
    numeric = [name for name, column in columns.items() if name not in aside and roles.holds(column, "number")]
    if interval and not time_column and numeric[1:] and roles.is_ramp(first := values[:, places[numeric[0]]]):
        time_column = numeric[0] if abs(np.ptp(first) / (rows - 1) / interval - 1) < 1e-3 else None
        counters += numeric[:1] if not (taken or time_column) and (np.diff(first) == 1).all() else []
    lengths = np.diff(np.unique([0, *np.searchsorted(block.lines, breaks, "right"), rows]))
    if interval is None and time_column is not None:
        interval = roles.measured_interval(pd.Series(columns[time_column][: lengths[0]]), scale)
    frame = pd.DataFrame({name if taken else places[name]: column for name, column in columns.items()})
    frame.attrs = {"notes": notes} | ({} if interval is None else {"sample_interval": interval})
    return Table(path, frame, notes, bool(taken), numeric, time_column, counters, units, places, block, lengths)


def _unnamed(place: int, taken: set[str]) -> str:
    name = f"Unnamed: {place}"
    while name in taken:
        name += ".1"
    return name


def _fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()
