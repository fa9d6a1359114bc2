"""Any data file as a table: text and workbooks by `tables`, and arrays by `array_tables`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from os import PathLike
from typing import Any

import pandas as pd

from rcsim.data.array_tables import ArrayTable
from rcsim.data.stored import Address, in_memory
from rcsim.data.tables import Table, load_table
from rcsim.data.times import time_fault


def read_table(
    path: str | PathLike[str],
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | int | None = None,
    variable: str | Sequence[str] | None = None,
    transpose: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV or space-separated file, an .xlsx workbook, or a .npy, .npz, .mat or HDF5 file.

    The block of numbers, its header, the delimiter and the decimal mark are found from the file. Gaps are NaN.
    `.attrs` has "notes" on what was left out and on uneven time stamps and, if it is known, the "sample_interval".

    Parameters
    ----------
    delimiter : one character, "tab", or "space" for any run of blanks.
    decimal : "." or ",".
    header : the header's line number from 1, or False for none. Without one, columns are numbered from 0.
    encoding : of a text file.
    sheet : of a workbook, as a name or a number from 1.
    variable : the array, struct or group to read, or a list of them. By default all, side by side.
    transpose : whether the matrices of an array file have their steps along the last axis.
    """
    table = open_table(
        path, variable, transpose, delimiter=delimiter, decimal=decimal, header=header, encoding=encoding, sheet=sheet
    )
    if isinstance(table, ArrayTable):
        table = table.holding(in_memory(table.arrays, str(table.path), "read_table", math.inf))
    fault = time_fault(table.times(), table.lengths)
    table.notes.extend([f"{fault.described()}."] if fault else [])
    return table.whole()


def open_table(
    path: str | PathLike[str], variable: str | Sequence[str] | None = None, transpose: bool = False, **options: Any
) -> Table:
    """`options` are those of `load_table`."""
    if (address := Address.of(path)) is not None:
        return ArrayTable.open(address, [variable] if isinstance(variable, str) else variable or (), transpose)
    if variable or transpose:
        option = "--variable" if variable else "--transpose"
        raise ValueError(f"{option} is for .npy, .npz, .mat and HDF5 files, and {path} is none. Leave it out.")
    return load_table(path, **options)
