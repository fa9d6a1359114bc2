"""Handing results over: in the form of the inputs, or block by block into the user's arrays, .npy files or CSV."""

from __future__ import annotations

import csv
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from rcsim import checks
from rcsim.data import stored
from rcsim.data.sequences import Sequences
from rcsim.files import Kind, PathLike, replacing, require_replaceable
from rcsim.network import Array
from rcsim.network.rows import BLOCK_ROWS, BLOCK_VALUES, are_lazy, block_length, blocks, cut, mapped, slices

_FORMULA = re.compile(r"\s*[=+\-@].|[\t\r]", re.DOTALL)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def delivered(result: Array, inputs: Sequences, out: Any, read: Sequence[Any], *, force: bool = False) -> Any:
    """`out` once it holds the result, or without one the result itself. It must not be among what is `read`."""
    if out is None:
        if are_lazy(result):
            size = result.dtype.itemsize * int(np.prod(result.shape))
            checks.require_memory(size, "The result", "Give out= the path of a .npy file, or an HDF5 dataset.")
            whole = np.empty(result.shape, result.dtype)
            _write(result, whole)
            result = whole
        return inputs.like(result)
    inputs, result, form = inputs.as_given(), inputs.in_given_order(result), inputs.form
    if form == "list" and not (isinstance(out, list | tuple) and len(out) == len(inputs)):
        raise ValueError(f"X is a list of {len(inputs)} sequences, so out must be a list of as many arrays or paths.")
    targets, lengths = (out, inputs.lengths) if form == "list" else ([out], [len(result)])
    heads: list[Any] = [(len(inputs), inputs.lengths[0])] if form == "stack" else [(length,) for length in lengths]
    shapes = [tuple(map(int, head + result.shape[1:])) for head in heads]
    sources = [part for each in read for part in (each if isinstance(each, list | tuple) else [each])]
    _require_apart(targets, sources, checks.flag("force", force))
    files = {place[0] for source in sources if (place := _place(source))}
    for target, shape in zip(targets, shapes, strict=True):
        _require_fitting(target, shape, result.dtype)
        if isinstance(target, str | os.PathLike):
            _require_npy(target, shape, result.dtype, force, files)
    if not all(isinstance(target, str | os.PathLike) for target in targets):
        # An array cannot be put back as it was, so a gap in the inputs must show before the first write.
        for _ in blocks(inputs.values):
            pass
    with ExitStack() as stack:
        for target, shape, stop, length in zip(targets, shapes, np.cumsum(lengths), lengths, strict=True):
            part = cut(result, stop - length, stop)
            if isinstance(target, str | os.PathLike):
                _write(part, np.lib.format.open_memmap(stack.enter_context(replacing(target)), "w+", part.dtype, shape))
            else:
                _write(part, target)
    return out


def write_csv(stream: TextIO, columns: Sequence[tuple[str, Array]]) -> None:
    header = [_as_text(name) for name, _ in columns]
    step = max(1, min(BLOCK_ROWS, BLOCK_VALUES // len(columns)))
    for rows in slices(len(columns[0][1]), step):
        parts = (values[rows] for _, values in columns)
        cells = [part if part.dtype.kind in "biuf" else np.array([*map(_as_text, part)], object) for part in parts]
        frame = pd.DataFrame(dict(enumerate(cells)))
        frame.to_csv(stream, header=not rows.start and header, index=False, lineterminator="\n")


def save_csv(
    path: PathLike, columns: Sequence[tuple[str, Array]], force: bool = False, inputs: Iterable[PathLike] = ()
) -> None:
    """It may replace a table with the same header."""
    header, inputs = [str(_as_text(name)) for name, _ in columns], list(inputs)

    def holds(file: Path) -> bool:
        with file.open(encoding="utf-8-sig", errors="replace", newline="") as stream:
            start = stream.read(sum(2 * len(name) + 4 for name in header))
        try:
            return next(csv.reader(start.splitlines(keepends=True)), None) == header
        except csv.Error:
            return False

    table = Kind(f"a table with the header {checks.listed(header, 8, ',')}", holds)
    require_replaceable(path, table, force, inputs, alike=inputs)
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
        write_csv(stream, columns)


def save_npy(
    path: PathLike, columns: Sequence[tuple[str, Array]], force: bool = False, inputs: Iterable[PathLike] = ()
) -> None:
    """(rows, columns), or (rows,) of a single column."""
    arrays = [values for _, values in columns]
    table = arrays[0] if len(arrays) == 1 else mapped(lambda *parts: np.column_stack(parts), *arrays)
    _require_npy(path, table.shape, table.dtype, force, inputs)
    with replacing(path) as temporary:
        _write(table, np.lib.format.open_memmap(temporary, "w+", table.dtype, table.shape))


def _as_text(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a name or a label as a formula."""
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


def _require_npy(
    path: PathLike, shape: Sequence[int], dtype: Any, force: bool = False, inputs: Iterable[PathLike] = ()
) -> None:
    """The file may be replaced by an array of this shape and type. The number of rows does not count."""
    kind, inputs = np.dtype(dtype), list(inputs)

    def holds(file: Path) -> bool:
        try:
            old = np.lib.format.open_memmap(file, mode="r")
        except (ValueError, OSError, SyntaxError):
            return False
        is_same_type = old.dtype == kind or old.dtype.kind == kind.kind == "U"
        return is_same_type and old.ndim == len(shape) and old.shape[1:][-1:] == tuple(shape[1:][-1:])

    columns = f"{shape[-1]:,} column{'s' if shape[-1] > 1 else ''}" if len(shape) > 1 else "one axis"
    result = Kind(f"an array of {'text' if kind.kind == 'U' else kind} with {columns}, as the result is", holds)
    # A result often has the form of its input, so only a name such as day1 beside day2 marks a file as data.
    family = re.sub(r"\d+", "0", Path(path).name)
    kin = [each for each in inputs if re.sub(r"\d+", "0", Path(each).name) == family]
    require_replaceable(path, result, force, inputs, alike=kin)


def _write(result: Array, array: Any) -> None:
    is_stack = len(array.shape) > result.ndim
    for rows in slices(len(result), block_length(result)):
        values = result[rows]
        if values.dtype.kind == "U" and array.dtype.kind in "SO" and not isinstance(array, np.ndarray):
            values = np.char.encode(values, "utf-8").astype(array.dtype)
        if not is_stack:
            array[rows] = values
        for sequences, steps in stored.boxes(rows, array.shape[1]) if is_stack else ():
            shape = sequences.stop - sequences.start, steps.stop - steps.start
            part, values = np.split(values, [shape[0] * shape[1]])
            array[sequences, steps] = part.reshape(shape + part.shape[1:])
        stored.release(array)


def _require_fitting(target: Any, shape: tuple[int, ...], kind: np.dtype[Any]) -> None:
    if isinstance(target, str | os.PathLike):
        if Path(target).suffix.lower() != ".npy":
            raise ValueError(f"out={target} is not a .npy file. For HDF5, give a dataset of the shape {shape}.")
        return
    is_array = isinstance(target, np.ndarray) or (stored.is_stored(target) and not hasattr(target, "dask"))
    if not is_array:
        raise ValueError("out must be a NumPy array, a memory map, an HDF5 dataset or the path of a .npy file.")
    if tuple(target.shape) != shape:
        raise ValueError(f"out has the shape {tuple(target.shape)}, but the result has {shape}.")
    is_shorter = target.dtype.kind == "S" and target.dtype.itemsize < kind.itemsize // 4
    is_exact = np.can_cast(kind, target.dtype, "same_kind" if kind.kind == "f" else "safe")
    if is_shorter or not (is_exact or (kind.kind == "U" and target.dtype.kind == "S")):
        raise ValueError(f"out holds {target.dtype}, which cannot take the result's {kind}.")
    is_open = (
        target.flags.writeable
        if isinstance(target, np.ndarray)
        else getattr(getattr(target, "file", None), "mode", "") != "r"
    )
    if not is_open:
        raise ValueError("out is read-only. Open it for writing.")


def _require_apart(targets: Sequence[Any], sources: Sequence[Any], force: bool) -> None:
    read, written = {place for source in sources if (place := _place(source))}, set()
    in_memory = [source for source in sources if isinstance(source, np.ndarray)]
    for target in targets:
        place = _place(target)
        is_shared = isinstance(target, np.ndarray) and any(np.may_share_memory(target, each) for each in in_memory)
        # A file is replaced only when the result is whole, but an array is written while it is still read.
        is_file = isinstance(target, str | os.PathLike)
        if is_shared or (place in read and not (is_file and force)):
            advice = f"file, or {checks.option('force', True)} to replace it" if is_file else "array"
            raise ValueError(f"out is an input too, so data would be lost. Give another {advice}.")
        if place in written:
            raise ValueError("out has an array or file that is given twice. Give one for each sequence.")
        written.update([place] if place else [])


def _place(data: Any) -> tuple[Any, ...] | None:
    """The file, and the dataset in it."""
    if (address := stored.Address.of(data)) is not None:
        if address.dataset is None:
            return (address.path.resolve(),)
        return (address.path.resolve(), address.array(finds_unwritten=False).name)
    if isinstance(data, np.memmap) and data.filename:
        return (Path(data.filename).resolve(),)
    is_dataset = hasattr(data, "file") and stored.is_stored(data)
    return (Path(data.file.filename).resolve(), data.name) if is_dataset else None
