"""The data files of a command."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rcsim.data.stored import Address, in_memory
from rcsim.data.variables import variables
from rcsim.tables.array_tables import ArrayTable
from rcsim.tables.folders import RECORDINGS, SUFFIXES, files_in, kind_of, sorted_out, unpacked
from rcsim.tables.names import with_label_before_dot, with_parts
from rcsim.tables.opening import open_table
from rcsim.tables.table import Table

# Sound files that take more than this between them are read in blocks.
_LOADED_BYTES = 2**26


def read_tables(paths: Sequence[Path], names: str | None = None, **options: Any) -> list[Table]:
    """Every file, and every data file in a folder or a zip archive. `names` and `options` are those of `read_table`."""
    tables = []
    for path in paths:
        packed = unpacked(path) if path.suffix.lower() == ".zip" and not path.is_dir() else {}
        if path.is_dir():
            files, passed = files_in(path)
        elif len(packed) > 1 or any(kind_of(file) in RECORDINGS for file in packed):
            files, passed = sorted_out(path, packed, packed.__getitem__)
        else:
            tables.append(_named(open_table(path, **options), names, (path.parent / "info.labels").is_file()))
            continue
        if not files:
            raise ValueError(f"The folder {path} holds no file that ends in {', '.join(SUFFIXES)}.")
        is_many = sum(len(packed[file]) if packed else file.stat().st_size for file in files) > _LOADED_BYTES
        exports = {file.parent for file in passed if file.name == "info.labels"}
        for file, subfolder in zip(files, _subfolders(path, files, bool(packed)), strict=True):
            table = open_table(file, content=packed.get(file), is_among_many=is_many, **options)
            table.subfolder = subfolder
            tables.append(_named(table, names, bool(exports) and not exports.isdisjoint(file.parents)))
        if passed:
            more = f" and {len(passed) - 1} more" if len(passed) > 1 else ""
            tables[-len(files)].notes.append(f"Left out {passed[0]}{more}, as files of another kind.")
    return tables


def _subfolders(folder: Path, files: Sequence[Path], is_archive: bool) -> list[str | None]:
    """For each file, the name of the folder that would be its class. An archive often wraps all in one folder."""
    places = [file.parts[len(folder.parts) : -1] for file in files]
    own = folder.stem if is_archive else folder.resolve().name
    if is_archive and all(places) and len({place[0] for place in places}) == 1:
        own, places = places[0][0], [place[1:] for place in places]
    return [place[0] if place else None for place in places] if any(places) else [own] * len(files)


def _named(table: Table, names: str | None, is_exported: bool) -> Table:
    """With what its name says. Edge Impulse exports every kind of file with the label in its name."""
    table = table if names is None else with_parts(table, names)
    return with_label_before_dot(table) if is_exported or kind_of(table.path) == ".json" else table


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


def default_inputs(table: Table, without: Sequence[str | None]) -> list[str]:
    """Every numeric column but those, and but time stamps and row counters."""
    others = {*without, table.time_column, *table.index_columns}
    return [name for name in table.numeric if name not in others]
