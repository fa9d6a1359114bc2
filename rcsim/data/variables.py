"""The arrays in a .npy, .npz, MATLAB or HDF5 file, with the shapes that their author saw. Nothing is unpickled."""

from __future__ import annotations

import math
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from rcsim import checks
from rcsim.network import Array

# Deflate, which .npz and .mat files use, cannot shrink data by more.
_MOST_COMPRESSION = 1100
_MATLAB_NUMBERS = {"double", "single", "logical"} | {f"{sign}int{8 << n}" for sign in ("", "u") for n in range(4)}
_NOT_MATLAB_NUMBERS = "is no numeric MATLAB array (convert it with table2array, full or double)"


@dataclass(frozen=True)
class Variable:
    """An array that is read when it is indexed, by slices and whole numbers. It keeps no file open."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[tuple[Any, ...]], Array] = field(repr=False)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def is_single(self) -> bool:
        return math.prod(self.shape) <= 1 and not self.dtype.names

    def __getitem__(self, key: Any) -> Array:
        key = key if isinstance(key, tuple) else (key,)
        return self.read(key + (slice(None),) * (self.ndim - len(key)))

    def permuted(self, axes: list[int]) -> Variable:
        def read(key: tuple[Any, ...]) -> Array:
            kept = [axis for axis, part in zip(axes, key, strict=True) if isinstance(part, slice)]
            return self[tuple(key[place] for place in np.argsort(axes))].transpose(np.argsort(np.argsort(kept)))

        return replace(self, shape=tuple(self.shape[axis] for axis in axes), read=read)

    def transposed(self) -> Variable:
        """With the last two axes swapped."""
        return self.permuted([*range(self.ndim - 2), self.ndim - 1, self.ndim - 2]) if self.ndim > 1 else self


# By name: an array, or why the variable is none.
Variables = dict[str, Variable | str]


def only_array(path: Path) -> Variable:
    """Of a .npy file."""

    def mapped() -> Array:
        with _reading(path, "is no whole .npy file of numbers or text"):
            return np.lib.format.open_memmap(path, mode="r")

    return Variable("", mapped().shape, mapped().dtype, lambda key: np.array(mapped()[key]))


def variables(path: Path, name: str = "") -> Variables:
    """The variable of that name, or all in that group or struct; without a name, all in the file."""
    import h5py

    if h5py.is_hdf5(path):
        return _in_hdf5(path, name)
    if path.suffix.lower() not in (".npz", ".mat"):
        raise ValueError(f"{path} is no HDF5 file.")
    found = _in_npz(path) if path.suffix.lower() == ".npz" else _in_matlab(path)
    name = name.strip("/") if path.suffix.lower() == ".npz" else name.strip("/").replace("/", ".")
    if name in found:
        return {name: found[name]}
    return {key: each for key, each in found.items() if not name or key.startswith(f"{name}.")}


@contextmanager
def _reading(path: Path, fault: str = "is damaged, or of another kind than its name says") -> Iterator[None]:
    """What a library raises for a damaged file can be of any type."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except PermissionError:
        raise
    except Exception as error:
        raise ValueError(f"{path} {fault}: {str(error).rstrip('.') or type(error).__name__}.") from None


def _require_room(path: Path, what: str, size: int) -> None:
    if size > _MOST_COMPRESSION * (held := path.stat().st_size):
        raise ValueError(f"{path} is damaged: {what} claims {size:,} bytes in a file of {held:,}.")
    checks.require_memory(size, f"In {path}, {what}", "Save it as .npy or HDF5, which are read in blocks.")


def _in_npz(path: Path) -> Variables:
    def load(member: str, size: int) -> Array:
        _require_room(path, member, size)
        with _reading(path), zipfile.ZipFile(path) as archive, archive.open(member) as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)

    def variable(member: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Variable | str:
        if dtype.hasobject:
            return "holds pickled objects, which are never loaded (save numbers, or text with astype(str))"
        whole = cache(partial(load, member, math.prod(shape) * dtype.itemsize))
        return Variable(member.removesuffix(".npy"), shape, dtype, lambda key: whole()[key])

    found: Variables = {}
    with _reading(path), zipfile.ZipFile(path) as archive:
        for member in (each for each in archive.namelist() if each.endswith(".npy")):
            with archive.open(member) as stream:
                is_first = np.lib.format.read_magic(stream) == (1, 0)
                header = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
                shape, _, dtype = header(stream)
            found[member.removesuffix(".npy")] = variable(member, shape, dtype)
    return found


def _in_matlab(path: Path) -> Variables:
    from scipy.io import loadmat, whosmat

    with _reading(path):
        claimed = sum(math.prod(map(int, shape)) for _, shape, kind in whosmat(path) if kind != "sparse")
    _require_room(path, "the data", claimed)
    with _reading(path):
        contents = loadmat(path)
        return dict(_matlab_members({name: value for name, value in contents.items() if not name.startswith("__")}))


def _matlab_members(members: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Variable | str]]:
    for name, value in members.items():
        name, is_array = prefix + name, type(value) is np.ndarray
        if is_array and value.dtype.names and value.size == 1:
            yield from _matlab_members({key: value.flat[0][key] for key in value.dtype.names}, f"{name}.")
        elif is_array and value.dtype.kind in "biufc":
            yield name, _matlab_shaped(Variable(name, value.shape, value.dtype, value.__getitem__))
        elif is_array and (words := _matlab_text(value)) is not None:
            yield name, _matlab_shaped(Variable(name, words.shape, words.dtype, words.__getitem__))
        else:
            yield name, _NOT_MATLAB_NUMBERS


def _matlab_text(value: Array) -> Array | None:
    """A matrix of characters, whose rows are padded, or a cell array of words."""
    if value.dtype.kind == "U":
        return np.char.rstrip(value)
    cells = [np.asarray(cell) for cell in value.flat] if value.dtype == object else []
    if not cells or any(cell.dtype.kind != "U" or cell.size > 1 for cell in cells):
        return None
    return np.array(["".join(cell.flat) for cell in cells]).reshape(value.shape)


def _matlab_shaped(matrix: Variable) -> Variable:
    """MATLAB has no arrays of one axis, so a row is a vector as much as a column is."""
    if matrix.ndim != 2 or 1 not in matrix.shape:
        return matrix
    column = matrix if matrix.shape[1] == 1 else matrix.transposed()
    return replace(column, shape=column.shape[:1], read=lambda key: column[key[0], 0])


def _in_hdf5(path: Path, name: str) -> Variables:
    import h5py

    def read(name: str, key: tuple[Any, ...]) -> Array:
        with _reading(path), h5py.File(path, "r") as file:
            return np.asarray(file[name][key])

    found: Variables = {}

    def visit(name: str, item: Any) -> None:
        kind = item.attrs.get("MATLAB_class")
        kind = kind.decode() if isinstance(kind, bytes) else kind
        if {"#refs#", "#subsystem#"} & set(name.split("/")) or "MATLAB_sparse" in item.parent.attrs:
            return
        if "pandas_type" in item.parent.attrs:
            found[item.parent.name] = "is a frame in pandas' own layout (save it with to_csv, or its to_records())"
        elif "MATLAB_sparse" in item.attrs or kind not in (None, "struct", *_MATLAB_NUMBERS):
            found[name] = _NOT_MATLAB_NUMBERS
        elif isinstance(item, h5py.Dataset) and item.shape is not None and "MATLAB_empty" not in item.attrs:
            array = Variable(name, item.shape, item.dtype, partial(read, name))
            # MATLAB's arrays lie in Fortran's order, which HDF5 records by reversing their axes.
            found[name] = _matlab_shaped(array.permuted([*range(array.ndim)][::-1])) if kind else array

    with _reading(path), h5py.File(path, "r") as file:
        is_model = str(file.attrs.get("format")) == "rcsim"
        is_matlab = path.suffix.lower() == ".mat"
        top = "/" + (name.replace(".", "/") if is_matlab else name).strip("/")
        if isinstance(item := file.get(top), h5py.Group):
            item.visititems(lambda below, member: visit(f"{top.rstrip('/')}/{below}", member))
        elif item is not None:
            visit(top, item)
    if is_model and not name:
        raise ValueError(f"{path} is an rcsim model, and no table. Give a data file in its place.")
    return found
