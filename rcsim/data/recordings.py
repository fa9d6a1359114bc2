"""The chosen columns of data files, as sequences with their targets."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rcsim.data.sequences import Sequences
from rcsim.data.tables import Table, load_table
from rcsim.network import Array
from rcsim.network.rows import bounds_of

_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx")


@dataclass(frozen=True)
class Source:
    """A file, and the name of the folder that would be its class."""

    table: Table
    subfolder: str | None


@dataclass(frozen=True)
class Recordings:
    """`targets` has a row of numbers, or a label, for each row of the inputs.

    `keys` names each sequence, and `rows` says where each row stood among those of all the files. A single
    target that `is_flat` is given to a model without an axis of channels.
    """

    inputs: Sequences
    targets: Array | None
    target_names: tuple[str, ...]
    keys: Array
    rows: Array
    is_flat: bool = True

    def __len__(self) -> int:
        return len(self.inputs)

    def taken(self, parts: Sequence[Array], keys: Any) -> Recordings:
        """New sequences, each made of the given rows."""
        rows = np.concatenate(parts)
        inputs = replace(self.inputs, values=self.inputs.values[rows], bounds=bounds_of([len(part) for part in parts]))
        targets = None if self.targets is None else self.targets[rows]
        return replace(self, inputs=inputs, targets=targets, keys=np.asarray(keys), rows=self.rows[rows])

    def chosen(self, sequences: Array) -> Recordings:
        bounds = self.inputs.bounds
        return self.taken([np.arange(bounds[at], bounds[at + 1]) for at in sequences], self.keys[sequences])

    def windows(self, length: int, hop: int, part: str = "steps") -> Recordings:
        parts, keys = [], []
        for key, first, steps in zip(self.keys, self.inputs.bounds, self.inputs.lengths, strict=False):
            if steps < length:
                raise ValueError(f"A window of {length} steps does not fit into the {steps} {part} of {key}.")
            for start in range(0, steps - length + 1, hop):
                parts.append(np.arange(first + start, first + start + length))
                keys.append(f"{key}@{start}")
        return self.taken(parts, keys)

    def sequence_labels(self, may_be_mixed: bool) -> Array:
        """One label a sequence; of several, the most frequent."""
        assert self.targets is not None
        labels = []
        for key, part in zip(self.keys, np.split(self.targets, self.inputs.bounds[1:-1]), strict=True):
            found, counts = np.unique(part, return_counts=True)
            if len(found) > 1 and not may_be_mixed:
                raise ValueError(
                    f"Pooling needs one label a sequence, but {key} has {len(found)}. Name the column that tells "
                    "the sequences apart with --sequence, or cut the recording with --window."
                )
            labels.append(found[np.argmax(counts)])
        return np.array(labels)


def read_sources(paths: Sequence[Path], **options: Any) -> list[Source]:
    """Every file, and every data file in or below a folder. `options` are those of `load_table`."""
    sources = []
    for path in paths:
        if not path.is_dir():
            sources.append(Source(load_table(path, **options), None))
            continue
        inside = (
            file.relative_to(path)
            for file in sorted(path.rglob("*"), key=_as_counted)
            if file.suffix.lower() in _SUFFIXES
        )
        # Hidden files, and the lock files of an open workbook, are not data.
        files = [file for file in inside if not any(part.startswith((".", "~$")) for part in file.parts)]
        if not files:
            raise ValueError(f"The folder {path} holds no file that ends in {', '.join(_SUFFIXES)}.")
        own = None if any(file.parent.parts for file in files) else path.resolve().name
        for file in files:
            sources.append(Source(load_table(path / file, **options), file.parts[0] if file.parent.parts else own))
    return sources


def _as_counted(path: Path) -> list[Any]:
    """A sort key that puts day2 before day10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", str(path)))]


def default_inputs(table: Table, without: Sequence[str | None]) -> list[str]:
    """Every numeric column but those, and but time stamps and row counters."""
    return [name for name in table.numeric if name not in (*without, table.time_column, *table.index_columns)]


def collect(
    sources: Sequence[Source],
    inputs: Sequence[str],
    targets: Sequence[str] | None,
    *,
    are_labels: bool = False,
    sequence: str | None = None,
    fill: str | None = None,
) -> Recordings:
    """Each file is a sequence, or one for each value in the column `sequence`.

    Labels without a column in `targets` are the names of the subfolders.
    """
    values, answers, parts, keys = [], [], [], []
    start = 0
    for source in sources:
        table = source.table
        groups = [np.arange(len(table))]
        if sequence is None:
            keys.append(str(table.path))
        else:
            codes, ids = pd.factorize(table.labels(sequence))
            groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
            keys += [f"{table.path}:{each}" if len(sources) > 1 else each for each in ids]
        values.append(table.numbers(inputs, fill, groups))
        if targets is not None:
            answers.append(_labels(source, targets) if are_labels else table.numbers(targets, fill, groups))
        parts += [start + group for group in groups]
        start += len(table)
    everything = Sequences(np.vstack(values), bounds_of([start]), "list", tuple(inputs), is_flat=False)
    known = np.concatenate(answers) if answers else None
    return Recordings(everything, known, tuple(targets or ()), np.array([]), np.arange(start)).taken(parts, keys)


def _labels(source: Source, targets: Sequence[str]) -> Array:
    if len(targets) > 1:
        raise ValueError(f"A classifier has one target, but {len(targets)} were given.")
    if targets:
        return source.table.labels(targets[0])
    if source.subfolder is None:
        raise ValueError(
            f"{source.table.path} has no label. Name its column with --target, or give a folder with one "
            "subfolder for each class."
        )
    return np.full(len(source.table), source.subfolder)
