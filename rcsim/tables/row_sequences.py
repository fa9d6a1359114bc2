"""Files that have a sequence in each row: the .ts files of the UEA archive and aeon, and tables such as UCR's."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from rcsim.checks import option
from rcsim.network import Array
from rcsim.tables.array_tables import ArrayTable
from rcsim.tables.gaps import Missing
from rcsim.tables.opening import read_source
from rcsim.tables.tables import Table


def load_ts(path: Path, encoding: str | None, missing: Missing) -> ArrayTable:
    """Below `@data`, a line has its channels and then its label, with colons between them and ? for a gap."""
    settings: dict[str, str] = {}
    sequences: list[Array] = []
    labels: list[str] = []
    try:
        lines = read_source(path, encoding or "utf-8-sig", None, [])[0].split("\n")
        for number, line in enumerate(map(str.strip, lines), 1):
            if not line or line.startswith(("#", "%")):
                continue
            if "@data" not in settings:
                name, value, *_ = *line.lower().split(), ""
                settings[name] = value
                if not name.startswith("@"):
                    raise ValueError(f"Line {number} comes before @data, so it must start with @ or #.")
                if settings.get("@timestamps") == "true":
                    raise ValueError(
                        "Its values have time stamps (@timeStamps true). Save them at even steps, without."
                    )
                continue
            parts = line.removesuffix(":").split(":")
            if "true" in (settings.get("@classlabel"), settings.get("@targetlabel")):
                labels.append(parts.pop().strip())
            sequences.append(_channels(parts, number, sequences[0].shape[1] if sequences else None))
        if not sequences:
            raise ValueError("It has no sequence below a line @data.")
        is_class = settings.get("@classlabel") == "true"
        targets = None if not labels else _classes(labels) if is_class else np.array(labels, float)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return _table(path, sequences, "label" if is_class else "target", targets, [], missing)


def from_rows(table: Table, label: str | int | bool, missing: Missing) -> ArrayTable:
    """The cells of each row as the steps of one channel, but for the column `label`, unless that is False."""
    name = None if label is False else table.find(str(label))
    steps = [each for each in table.names if each not in (name, table.time_column, *table.index_columns)]
    if len(steps) < 2:
        raise ValueError(f"The rows of {table.path} are too short for sequences. Leave out {option('row_sequences')}.")
    values = np.column_stack([table.with_gaps(each) for each in steps])
    labels = None if name is None else table.labels(name)
    return _table(table.path, list(values[..., None]), "label", labels, table.notes, missing)


def _channels(parts: list[str], number: int, count: int | None) -> Array:
    try:
        channels = [np.array(part.replace("?", "nan").split(","), float) for part in parts]
    except ValueError as error:
        raise ValueError(f"Line {number} has a value that is no number ({error}).") from None
    if not channels or count not in (None, len(channels)):
        raise ValueError(f"Line {number} has {len(channels)} channels, where {count or 'some'} are expected.")
    if len(lengths := sorted({len(each) for each in channels})) > 1:
        raise ValueError(
            f"Line {number} has channels of {lengths[0]} to {lengths[-1]} steps. Resample them to one length."
        )
    return np.column_stack(channels)


def _classes(labels: list[str]) -> Array:
    """Whole numbers if all are written as such, as in a table."""
    are_whole = all(each.removeprefix("-").isdecimal() and str(int(each)) == each and len(each) < 18 for each in labels)
    return np.array(labels).astype(np.int64 if are_whole else object)


def _table(
    path: Path, sequences: list[Array], name: str, labels: Array | None, notes: list[str], missing: Missing
) -> ArrayTable:
    """The archives pad a shorter sequence with gaps at its end."""
    lengths = np.array([np.flatnonzero(~np.isnan(each).all(axis=1)).max(initial=-1) + 1 for each in sequences])
    for empty in np.flatnonzero(lengths == 0)[:1]:
        raise ValueError(f"{path}: Sequence {empty} has nothing but gaps. Remove its line.")
    values = np.concatenate([each[:length] for each, length in zip(sequences, lengths, strict=True)])
    columns = {f"x{place}" if values.shape[1] > 1 else "x": each for place, each in enumerate(values.T)}
    if labels is None:
        return ArrayTable.of(path, columns, lengths, notes, missing)
    return ArrayTable.of(path, columns | {name: np.repeat(labels, lengths)}, lengths, notes, missing, target=name)
