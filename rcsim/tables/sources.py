"""The data files of a command."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rcsim.data.stored import ARRAY_SUFFIXES, Address, in_memory
from rcsim.data.variables import variables
from rcsim.tables.array_tables import ArrayTable
from rcsim.tables.reading import open_table
from rcsim.tables.table import Table

_LOGS = (".log",)
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".lvm", ".xlsx", ".ts", ".parquet", *_LOGS, *ARRAY_SUFFIXES)
_PACKED = re.compile(r"\.(gz|bz2|xz)\Z", re.IGNORECASE)


def read_tables(paths: Sequence[Path], **options: Any) -> list[Table]:
    """Every file, and every data file in or below a folder. `options` are those of `read_table`."""
    tables = []
    for path in paths:
        if not path.is_dir():
            tables.append(open_table(path, **options))
            continue
        files, passed = files_in(path)
        if not files:
            raise ValueError(f"The folder {path} holds no file that ends in {', '.join(SUFFIXES)}.")
        places = [file.parts[len(path.parts) : -1] for file in files]
        own = None if any(places) else path.resolve().name
        for file, place in zip(files, places, strict=True):
            tables.append(open_table(file, **options))
            tables[-1].subfolder = place[0] if place else own
        if passed:
            more = f" and {len(passed) - 1} more" if len(passed) > 1 else ""
            tables[-len(files)].notes.append(f"Left out {passed[0]}{more}, as files of another kind.")
    return tables


def files_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The data files in or below a folder, and its other files."""
    # Hidden files, and the lock files of an open workbook, are not data.
    depth = len(folder.parts)
    inside = (
        file for file in folder.rglob("*") if not any(part.startswith((".", "~$")) for part in file.parts[depth:])
    )
    shown = sorted((file for file in inside if not file.is_dir()), key=_as_counted)
    suffixes = {file: (file.with_suffix("") if _PACKED.search(file.name) else file).suffix.lower() for file in shown}
    files = [file for file in shown if suffixes[file] in SUFFIXES]
    # Beside other data, arrays are more likely results, HDF5 files models, and logs a program's messages.
    for spare in (_LOGS, ARRAY_SUFFIXES, ARRAY_SUFFIXES[3:]):
        files = [file for file in files if suffixes[file] not in spare] or files
    return files, sorted({*shown} - {*files}, key=_as_counted)


def with_target_arrays(tables: Sequence[Table], targets: Sequence[str]) -> tuple[list[Table], list[str]]:
    """A target may be an array of its own: FILE.npy, FILE.h5:/dataset, or /dataset in each file that is read."""
    tables, names = list(tables), []
    for target in targets:
        given, own = Address.of(target), [target]
        if given and len(tables) > 1:
            raise ValueError(
                f"--target {target} fits only one of the {len(tables)} files. Give each file the target as a column, "
                "or in HDF5 as a dataset: --target /NAME."
            )
        for place, table in enumerate(tables):
            if isinstance(table, ArrayTable):
                if Address.of(table.path) and (address := given or _sibling(target, table)):
                    tables[place], own = table.beside(address)
                else:
                    own = table.find_all([target])
            elif given:
                raise ValueError(f"--target {target} is an array, so the inputs must be one too, and not {table.path}.")
        names += own
    return tables, names


def with_known_targets(tables: Sequence[Table], names: Sequence[str]) -> list[Table]:
    """With those of a model's targets that lie beside the array that was read."""
    return with_target_arrays(tables, [name for name in names if _sibling(name, tables[0])])[0]


def _sibling(target: str, table: Table) -> Address | None:
    """Where the target lies, if it is none of the table's columns, but a variable in its file."""
    if (address := Address.of(table.path)) is None or address.dataset is None:
        return None
    try:
        table.find_all([target])
    except ValueError:
        if target.startswith("/") or variables(address.path, target):
            return replace(address, dataset=target)
    return None


def loaded(tables: Sequence[Table], purpose: str) -> list[Table]:
    """With the arrays in memory, which is refused if they are large."""
    if not any(table.is_on_disk for table in tables):
        return list(tables)
    given = [array for table in tables if isinstance(table, ArrayTable) for array in table.arrays]
    arrays = iter(in_memory(given, "This data", purpose))
    return [
        table.holding([next(arrays) for _ in table.arrays]) if isinstance(table, ArrayTable) else table
        for table in tables
    ]


def _as_counted(path: Path) -> list[Any]:
    """A sort key that puts day2 before day10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", str(path)))]


def default_inputs(table: Table, without: Sequence[str | None]) -> list[str]:
    """Every numeric column but those, and but time stamps and row counters."""
    others = {*without, table.time_column, *table.index_columns}
    return [name for name in table.numeric if name not in others]
