"""A .npy file or an HDF5 dataset as a table, whose columns are read in blocks until it is loaded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from rcsim.data import roles, stored
from rcsim.data.block import Block
from rcsim.data.stored import Address
from rcsim.data.tables import Table
from rcsim.network import Array
from rcsim.network.rows import are_lazy, block_length, bounds_of, made, slices, spread

# Enough rows to tell what a column is for.
_HEAD = 300


@dataclass(frozen=True, eq=False)
class ArrayTable(Table):
    """`_columns` has the array that each column lies in, and its place or field there.

    While the arrays are on disk, `frame` has only their first rows.
    """

    steps: Array = field(repr=False)
    arrays: list[Array] = field(repr=False)
    _columns: dict[str, tuple[int, Any]] = field(repr=False)

    @classmethod
    def open(cls, address: Address) -> ArrayTable:
        """Of the shape (rows,), (rows, columns) or (sequences, steps, columns). Fields give the columns names."""
        array = stored.opened(str(address))
        axes = array.ndim + bool(array.dtype.names)
        if axes > 3 or 0 in array.shape:
            raise ValueError(
                f"{address} has the shape {array.shape}. Give (rows,), (rows, columns) or (sequences, steps, columns), "
                "with at least one of each. Images go one in each row, flattened."
            )
        steps = np.full(*array.shape[:2]) if axes == 3 else np.array(array.shape[:1])
        values = _rows(array, is_stack=axes == 3)
        columns = {str(key): (0, key) for key in _keys(values)}
        frame = _frame([values[:_HEAD]], columns)
        is_named = bool(array.dtype.names)
        counts = (
            [
                name
                for name in frame
                if roles.is_counter(name, "", frame[name]) or roles.time_scale(name, "", frame[name])
            ]
            if is_named
            else []
        )
        return cls(
            path=Path(str(address)),
            frame=frame,
            notes=[],
            has_header=is_named,
            numeric=[name for name in frame if frame[name].dtype.kind in "if"],
            time_column=None,
            index_columns=counts,
            units=dict.fromkeys(columns, ""),
            _places={name: place for place, name in enumerate(columns)},
            _block=cast(Block, None),
            steps=steps,
            arrays=[values],
            _columns=columns,
        )

    @property
    def _where_else(self) -> str:
        return "A target that is an array of its own is --target FILE.npy, or --target /NAME in the same HDF5 file."

    def beside(self, address: Address) -> tuple[ArrayTable, list[str]]:
        """With the columns of another array, which are named after it and are no inputs by default; and their names."""
        array, count = stored.opened(str(address)), len(self.steps)
        if count > 1 and array.shape == (count,):
            each, bounds = _rows(array, is_stack=False)[:], bounds_of(self.steps)
            values = made(len(self), lambda rows: spread(each, bounds, rows))
        else:
            wanted = (count, int(self.steps[0])) if count > 1 else (len(self),)
            if count == 1 and array.ndim == 3:
                wanted = (1, len(self))
            if array.shape[: len(wanted)] != wanted or array.ndim > len(wanted) + 1 or 0 in array.shape:
                raise ValueError(f"{address} has the shape {array.shape}, but the rows of {self.path} are {wanted}.")
            values = _rows(array, is_stack=len(wanted) > 1)
        stem, keys = Path(address.dataset or address.path.stem).name, _keys(values)
        names = [key if isinstance(key, str) else stem + str(key) * (len(keys) > 1) for key in keys]
        for name in set(names) & set(self._columns):
            raise ValueError(f"{address} would give {self.path} a second column {name!r}. Rename it, or give it once.")
        columns = self._columns | {name: (len(self.arrays), key) for name, key in zip(names, keys, strict=True)}
        return self._with([*self.arrays, values], columns), names

    def holding(self, arrays: list[Array]) -> ArrayTable:
        """With its arrays in memory."""
        return self._with(arrays, self._columns)

    def __len__(self) -> int:
        return len(self.arrays[0])

    @property
    def lengths(self) -> Array:
        return self.steps

    def column(self, name: str) -> pd.Series:
        return self.frame[name]

    def numbers(self, names: Sequence[str], fill: str | None = None, groups: Sequence[Array] = ()) -> Array:
        names = [self.find(name) for name in names]
        for name in names:
            if self.frame[name].dtype.kind not in "if":
                raise ValueError(
                    f"{self.path}: Column {name!r} holds no real numbers. If it has classes, give --classify."
                )
        if not are_lazy(*self.arrays):
            return super().numbers(names, fill, groups)
        places = [self._columns[name] for name in names]

        def read(rows: slice) -> Array:
            result = np.empty((rows.stop - rows.start, len(names)))
            for source in {source for source, _ in places}:
                wanted = {at: key for at, (own, key) in enumerate(places) if own == source}
                result[:, list(wanted)] = _picked(self.arrays[source], rows, list(wanted.values()))
            for row, at in np.argwhere(~np.isfinite(result))[:1]:
                raise ValueError(
                    f"{self._cell(rows.start + row, names[at], result[row, at], 'a finite number')} Correct it, or "
                    "fill the gaps with --fill previous|linear."
                )
            return result

        return made(len(self), read)

    def labels(self, name: str) -> Array:
        if not are_lazy(*self.arrays):
            return super().labels(name)
        source, key = self._columns[name := self.find(name)]

        def read(rows: slice) -> Array:
            labels = _plain(_picked(self.arrays[source], rows, [key])[:, 0])
            if labels.dtype.kind != "f":
                return labels
            for row in np.flatnonzero(~(np.abs(labels) <= 2**53) | (labels != np.round(labels)))[:1]:
                raise ValueError(
                    f"{self._cell(rows.start + row, name, labels[row], 'a label')} Classes are whole numbers or text."
                )
            return labels.astype(np.int64)

        return made(len(self), read)

    def _with(self, arrays: list[Array], columns: dict[str, tuple[int, Any]]) -> ArrayTable:
        frame = _frame([array[:_HEAD] if are_lazy(*arrays) else array for array in arrays], columns)
        places = {name: place for place, name in enumerate(columns)}
        return replace(self, frame=frame, arrays=arrays, _columns=columns, _places=places)

    def _as_typed(self, name: str) -> None:
        """An array keeps its types."""

    def _describe(self, name: str, bad: Array, wanted: str) -> str:
        return self._cell(row := int(bad.argmax()), name, self.frame[name].iloc[row], wanted)

    def _cell(self, row: int, name: str, value: Any, wanted: str) -> str:
        sequence, step = divmod(int(row), int(self.steps[0]))
        place = f"row {step}" + f" of sequence {sequence}" * (len(self.steps) > 1)
        return f"{self.path}: In {place}, column {name!r} holds {value}, which is not {wanted}."


def _rows(array: Any, is_stack: bool) -> Array:
    """(rows, columns), or (rows,) of records."""
    rows = stored.steps_of(array) if is_stack else stored.rows_of(array, *array.shape[1:])
    return rows if array.dtype.names else made(len(rows), lambda part: rows[part].reshape(part.stop - part.start, -1))


def _keys(values: Array) -> list[Any]:
    if values.dtype.names and (values.ndim > 1 or any(values.dtype[name].shape for name in values.dtype.names)):
        raise ValueError(f"Each field of a record must be a single value, but these are {values.dtype}.")
    return list(values.dtype.names or range(values.shape[1]))


def _picked(array: Array, rows: slice, keys: list[Any]) -> Array:
    """Few columns of many rows, of which only a block is whole at any time."""
    parts = slices(rows.stop - rows.start, block_length(array))
    blocks = (array[rows.start + part.start : rows.start + part.stop] for part in parts)
    return np.vstack(
        [np.column_stack([each[key] for key in keys]) if each.dtype.names else each[:, keys] for each in blocks]
    )


def _plain(values: Array) -> Array:
    """As int64, float64 or str objects."""
    if values.dtype.kind in "SUO":
        return np.array([cell.decode() if isinstance(cell, bytes) else str(cell) for cell in values], object)
    return values.astype(
        {"b": np.int64, "i": np.int64, "u": np.int64, "f": np.float64}.get(values.dtype.kind, values.dtype)
    )


def _frame(arrays: list[Array], columns: dict[str, tuple[int, Any]]) -> pd.DataFrame:
    own = ((name, arrays[source], key) for name, (source, key) in columns.items())
    return pd.DataFrame({name: _plain(array[key] if array.dtype.names else array[:, key]) for name, array, key in own})
