"""Columns of results as .npy, or as CSV that a spreadsheet shows as they are."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from rcsim.data.results import require_npy, write
from rcsim.files import Kind, PathLike, replacing, require_replaceable
from rcsim.network import Array
from rcsim.network.rows import BLOCK_ROWS, BLOCK_VALUES, mapped, slices

_FORMULA = re.compile(r"\s*[=+\-@].|[\t\r]", re.DOTALL)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_csv(stream: TextIO, columns: Sequence[tuple[str, Array]]) -> None:
    header = [_as_text(name) for name, _ in columns]
    step = max(1, min(BLOCK_ROWS, BLOCK_VALUES // len(columns)))
    for rows in slices(len(columns[0][1]), step):
        parts = (values[rows] for _, values in columns)
        cells = [part if part.dtype.kind in "biuf" else np.array([*map(_as_text, part)], object) for part in parts]
        frame = pd.DataFrame(dict(enumerate(cells)))
        frame.to_csv(stream, header=not rows.start and header, index=False, lineterminator="\n")


def require_csv(path: PathLike, names: Sequence[str], force: bool = False, inputs: Iterable[PathLike] = ()) -> None:
    """The file may be replaced by a table with this header."""
    header, inputs = [str(_as_text(name)) for name in names], list(inputs)

    def holds(file: Path) -> bool:
        with file.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
            start = stream.read(sum(2 * len(name) + 4 for name in header))
        try:
            return next(csv.reader(start.splitlines(keepends=True)), None) == header
        except csv.Error:
            return False

    listed = ",".join(header[:8]) + ",..." * (len(header) > 8)
    require_replaceable(path, Kind(f"a table with the header {listed}", holds), force, inputs, alike=inputs)


def save_csv(
    path: PathLike, columns: Sequence[tuple[str, Array]], force: bool = False, inputs: Iterable[PathLike] = ()
) -> None:
    require_csv(path, [name for name, _ in columns], force, inputs)
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
        write_csv(stream, columns)


def save_npy(
    path: PathLike, columns: Sequence[tuple[str, Array]], force: bool = False, inputs: Iterable[PathLike] = ()
) -> None:
    """(rows, columns), or (rows,) of a single column."""
    arrays = [values for _, values in columns]
    table = arrays[0] if len(arrays) == 1 else mapped(lambda *parts: np.column_stack(parts), *arrays)
    require_npy(path, table.shape, table.dtype, force, inputs)
    with replacing(path) as temporary:
        write(table, np.lib.format.open_memmap(temporary, "w+", table.dtype, table.shape))


def _as_text(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a name or a label as a formula."""
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value
