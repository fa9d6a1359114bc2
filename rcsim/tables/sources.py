"""The data files of a command."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rcsim.data import timeline
from rcsim.data.stored import ARRAY_SUFFIXES, Address, in_memory
from rcsim.data.variables import variables
from rcsim.network import Array
from rcsim.network.rows import are_lazy, bounds_of, spans
from rcsim.tables.array_tables import ArrayTable
from rcsim.tables.reading import open_table
from rcsim.tables.table import Table

_LOGS = (".log",)
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".lvm", ".xlsx", ".ts", ".parquet", *_LOGS, *ARRAY_SUFFIXES)
_PACKED = re.compile(r"\.(gz|bz2|xz)\Z", re.IGNORECASE)


@dataclass(frozen=True)
class Runs:
    """`rows` are those of a file, run after run. Each of the `ids` has as many runs as `counts` says."""

    rows: Array
    lengths: Array
    ids: Array
    counts: Array

    def newest(self) -> Runs:
        """Only the last run of each id."""
        lasts = np.cumsum(self.counts) - 1
        rows = spans(bounds_of(self.lengths)[lasts], self.lengths[lasts], is_lazy=False)
        return Runs(self.rows[rows], self.lengths[lasts], self.ids, np.ones_like(self.counts))


@dataclass(frozen=True)
class Source:
    """A file, and the name of the folder that would be its class."""

    table: Table
    subfolder: str | None

    @cached_property
    def times(self) -> Array | None:
        """Of each row, if the file has them and they are in memory."""
        return self.table.times()

    def runs(self, sequence: str | None) -> Runs:
        """The sequences that the file or that column tells apart, in the order of time and cut where it restarts."""
        if sequence is None:
            counts, rows = self.table.lengths, np.arange(len(self.table))
            ids = np.arange(len(counts))
        else:
            codes, ids = pd.factorize(self.table.labels(sequence))
            counts, rows = np.bincount(codes), np.argsort(codes, kind="stable")
        bounds, times, restarts = bounds_of(counts), self.times, list[int]()
        each = np.ones(len(counts), int)
        if times is not None:
            for at in np.flatnonzero(~timeline.are_even(times[rows], counts)).tolist():
                own = rows[bounds[at] : bounds[at + 1]]
                runs = timeline.runs(times[own])
                own[:], each[at] = own[np.concatenate(runs)], len(runs)
                restarts += (bounds[at] + np.cumsum([len(run) for run in runs])[:-1]).tolist()
        return Runs(rows, np.diff(np.sort([*bounds.tolist(), *restarts])), ids, each)


def read_sources(paths: Sequence[Path], **options: Any) -> list[Source]:
    """Every file, and every data file in or below a folder. `options` are those of `read_table`."""
    sources = []
    for path in paths:
        if not path.is_dir():
            sources.append(Source(open_table(path, **options), None))
            continue
        files, passed = files_in(path)
        if not files:
            raise ValueError(f"The folder {path} holds no file that ends in {', '.join(SUFFIXES)}.")
        places = [file.parts[len(path.parts) : -1] for file in files]
        own = None if any(places) else path.resolve().name
        for file, place in zip(files, places, strict=True):
            subfolder = place[0] if place else own
            sources.append(Source(open_table(file, **options), subfolder))
        if passed:
            more = f" and {len(passed) - 1} more" * (len(passed) > 1)
            sources[-len(files)].table.notes.append(f"Left out {passed[0]}{more}, as files of another kind.")
    return sources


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


def with_target_arrays(sources: Sequence[Source], targets: Sequence[str]) -> tuple[list[Source], list[str]]:
    """A target may be an array of its own: FILE.npy, FILE.h5:/dataset, or /dataset in each file that is read."""
    sources, names = list(sources), []
    for target in targets:
        given, own = Address.of(target), [target]
        if given and len(sources) > 1:
            raise ValueError(
                f"--target {target} fits only one of the {len(sources)} files. Give each file the target as a column, "
                "or in HDF5 as a dataset: --target /NAME."
            )
        for place, source in enumerate(sources):
            table, inside = source.table, Address.of(source.table.path)
            if given and not isinstance(table, ArrayTable):
                raise ValueError(f"--target {target} is an array, so the inputs must be one too, and not {table.path}.")
            is_sibling = inside and inside.dataset is not None and _is_sibling(target, table, inside)
            if isinstance(table, ArrayTable) and inside and (given or is_sibling):
                table, own = table.beside(given or replace(inside, dataset=target))
                sources[place] = replace(source, table=table)
            elif isinstance(table, ArrayTable):
                own = table.find_all([target])
        names += own
    return sources, names


def with_known_targets(sources: Sequence[Source], names: Sequence[str]) -> list[Source]:
    """With those of a model's targets that lie beside the array that was read."""
    table, address = sources[0].table, Address.of(sources[0].table.path)
    if address is None or address.dataset is None:
        return list(sources)
    return with_target_arrays(sources, [name for name in names if _is_sibling(name, table, address)])[0]


def _is_sibling(target: str, table: Table, address: Address) -> bool:
    """Whether the target is none of the table's columns, but a variable in its file."""
    try:
        table.find_all([target])
    except ValueError:
        return target.startswith("/") or bool(variables(address.path, target))
    return False


def loaded(sources: Sequence[Source], purpose: str) -> list[Source]:
    """With the arrays in memory, which is refused if they are large."""
    tables = {place: each.table for place, each in enumerate(sources) if isinstance(each.table, ArrayTable)}
    given = [array for table in tables.values() for array in table.arrays]
    arrays, sources = iter(in_memory(given, "This data", purpose)), list(sources)
    for place, table in tables.items() if are_lazy(*given) else ():
        sources[place] = replace(sources[place], table=table.holding([next(arrays) for _ in table.arrays]))
    return sources


def _as_counted(path: Path) -> list[Any]:
    """A sort key that puts day2 before day10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", str(path)))]


def default_inputs(table: Table, without: Sequence[str | None]) -> list[str]:
    """Every numeric column but those, and but time stamps and row counters."""
    others = {*without, table.time_column, *table.index_columns}
    return [name for name in table.numeric if name not in others]
