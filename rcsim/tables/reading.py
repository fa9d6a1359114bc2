"""Data files as a DataFrame, for Python's callers."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rcsim import progress
from rcsim.checks import listed
from rcsim.data import timeline
from rcsim.tables.gaps import Missing
from rcsim.tables.rates import shared_rate
from rcsim.tables.sources import read_tables
from rcsim.tables.table import Repair, Table, by_sequence


def read_table(
    path: str | PathLike[str],
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    missing: Missing = None,
    variable: str | Sequence[str] | None = None,
    transpose: bool = False,
    axes: str | Sequence[str] | None = None,
    row_sequences: str | int | None = None,
    names: str | None = None,
) -> pd.DataFrame:
    """Read a table of text, an .xlsx workbook, sound, or a .npy, .npz, .mat, HDF5, Parquet, .ts or Edge Impulse file.

    The block of numbers, its header, the delimiter and the decimal mark are found from the file. Gaps are NaN, and a
    row that was left out or repaired gives a warning. `.attrs` has "notes" on what was left out and on uneven time
    stamps and, where they are known, the "sample_interval" and the columns' "units". The files of a folder or a zip
    archive become sequences, with an index of (sequence, step), and "files" has the file of each.

    Parameters
    ----------
    delimiter : one character, "tab", or "space" for any run of blanks.
    decimal : "." or ",".
    header : the header's line number from 1, or False for none. Without one, columns are numbered from 0.
    encoding : of a text file, if it is not UTF-8, UTF-16 or Windows-1252.
    sheet : of a workbook, as a name or a number from 1.
    missing : the code or codes for a gap, or False for none. By default, a usual one that lies far from the data.
    variable : the array, struct, group or pattern to read, or a list of them. By default all, side by side.
    transpose : whether the matrices of an array file have their steps along the last axis.
    axes : those of an array in turn, such as "steps,sequences,columns".
    row_sequences : if each row is a sequence, the column of its label, or False if there is none.
    names : a pattern that makes columns of parts of the path, such as "{person}/{label}_*".
    """
    text: dict[str, Any] = {"delimiter": delimiter, "decimal": decimal, "header": header, "encoding": encoding}
    arrays: dict[str, Any] = {
        "variable": variable,
        "transpose": transpose,
        "axes": axes,
        "row_sequences": row_sequences,
    }
    tables = read_tables([Path(path)], names, loaded_for="read_table", sheet=sheet, missing=missing, **text, **arrays)
    shared_rate(tables, None, by_time=False)
    frames = [_frame(table) for table in tables]
    return frames[0] if len(frames) == 1 else _joined(tables, frames)


def _frame(table: Table) -> pd.DataFrame:
    table.require_parts()
    for note in table.notes:
        if isinstance(note, Repair):
            progress.warn(UserWarning(f"{table.path}: {note}"))
    if fault := timeline.time_fault(times := table.times, table.lengths):
        table.notes.append(f"{fault.described()}.")
    if fault and times is not None and timeline.rearranges(times, table.lengths):
        progress.warn(
            UserWarning(
                f"{table.path}: {fault.described()}. The rows are as in the file. fit and predict put them in the "
                f"order of time only if X has the column {table.time_column!r}, or a DatetimeIndex."
            )
        )
    frame = table.whole()
    if units := {name: unit for name, unit in table.units.items() if unit and name in frame.columns}:
        frame.attrs["units"] = units
    return frame


def _joined(tables: Sequence[Table], frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    def described(frame: pd.DataFrame) -> list[str]:
        units = frame.attrs.get("units", {})
        return sorted(f"{name!r} in {units[name]}" if name in units else repr(name) for name in frame.columns)

    first = described(frames[0])
    for table, own in zip(tables, map(described, frames), strict=True):
        if own != first:
            raise ValueError(
                f"{table.path} has the columns {listed(own, 20)}, but {tables[0].path} has {listed(first, 20)}. "
                "Read these files one by one."
            )
    columns = {}
    for name in frames[0].columns:
        if name in tables[0].constants:
            values = pd.Series([table.columns[name][0] for table in tables])
            if values.dtype.kind not in "if":
                values = pd.Series([table.constants[name] for table in tables], dtype="category")
            columns[name] = values.array.repeat([len(table) for table in tables])
        else:
            columns[name] = np.concatenate([frame[name].to_numpy() for frame in frames])
    joined = by_sequence(pd.DataFrame(columns, copy=False), np.concatenate([table.lengths for table in tables]))
    joined.attrs = frames[0].attrs | {"notes": [f"{each.path}: {note}" for each in tables for note in each.notes]}
    joined.attrs["files"] = [str(table.path) for table in tables for _ in table.lengths]
    if len({table.interval for table in tables}) > 1:
        joined.attrs.pop("sample_interval", None)
    return joined
