"""The arrays in a .npy, .npz, MATLAB or HDF5 file, with the shapes that their author saw. Nothing is unpickled."""

from __future__ import annotations

import math
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from rcsim import checks
from rcsim.network import Array

WILDCARD = re.compile(r"[*?]|\[[^\]]+\]")
# Deflate, which .npz and .mat files use, cannot shrink data by more.
_MOST_COMPRESSION = 1100
_MATLAB_NUMBERS = {"double", "single", "logical"} | {f"{sign}int{8 << n}" for sign in ("", "u") for n in range(4)}
_NOT_MATLAB_NUMBERS = "is no numeric MATLAB array (convert it with table2array, full or double)"
_DAMAGED = "is damaged, or of another kind than its name says"


@dataclass(frozen=True)
class Variable:
    """An array that is read when it is indexed, by slices and whole numbers. It keeps no file open.

    `links` are its other names in the file, and `aliases` any others that the user may know it by. `repair` is a note
    on the gaps that were found in it. It `is_upright` if the file says which axes are the sequences and the steps.
    """

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[tuple[Any, ...]], Array] = field(repr=False)
    links: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    repair: str = ""
    is_upright: bool = False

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

    def spread(self, axis: int, size: int) -> Variable:
        """With a further axis, along which it repeats."""

        def read(key: tuple[Any, ...]) -> Array:
            values, place = self[key[:axis] + key[axis + 1 :]], sum(isinstance(part, slice) for part in key[:axis])
            if not isinstance(key[axis], slice):
                return values
            return np.expand_dims(values, place).repeat(len(range(size)[key[axis]]), place)

        return replace(self, shape=(*self.shape[:axis], size, *self.shape[axis:]), read=read)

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


def variables(path: Path, name: str = "", finds_unwritten: bool = True) -> Variables:
    """The variable of that name, or all in that group or struct, or all that it matches as a pattern such as run*_u.

    Without a name, all in the file.
    """
    import h5py

    if h5py.is_hdf5(path):
        found = _in_hdf5(path, name, finds_unwritten)
        if found or not WILDCARD.search(name):
            return found
        found, mark = _in_hdf5(path, "", finds_unwritten), "/"
    elif path.suffix.lower() == ".npz":
        found, mark = _in_npz(path), "."
    elif path.suffix.lower() == ".mat":
        found, mark = _in_matlab(path), "."
    else:
        raise ValueError(f"{path} is no HDF5 file.")
    name = name.strip("/")
    if path.suffix.lower() == ".mat":
        name = name.replace("/", mark).replace(".", mark)
    if name in found:
        return {name: found[name]}
    return {
        key: each
        for key, each in found.items()
        if not name or fnmatchcase(key.lstrip("/"), name) or fnmatchcase(key.lstrip("/"), f"{name}{mark}*")
    }


def stem_of(name: str) -> str:
    """Without the groups or structs that hold it."""
    return re.split(r"/" if name.startswith("/") else r"\.(?=[^\W\d])", name)[-1]


def of_dataset(dataset: Any) -> Any:
    """An h5py dataset as it is, or with its values decoded where they need that."""
    array = _hdf5_array(Path(dataset.file.filename), dataset.name or "", dataset, dataset.__getitem__, True, {})
    return dataset if array.read == dataset.__getitem__ else array


@contextmanager
def _reading(path: Path, fault: str = _DAMAGED) -> Iterator[None]:
    """What a library raises for a damaged file can be of any type."""
    try:
        yield
    except (PermissionError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, BlockingIOError) or "already open for write" in str(error):
            cleared = " If that program has crashed, run h5clear -s on the file." if "h5clear" in str(error) else ""
            raise ValueError(
                f"{path} is open in another program, which may still be writing it. Close it there first.{cleared}"
            ) from None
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
    from scipy.io import matlab

    parts: list[Any] = [path]
    with _reading(path), path.open("rb") as stream:
        if matlab.matfile_version(stream)[0] == 1:
            parts = [part for name, part in matlab.varmats_from_mat(stream) if name]
        claimed = 0
        for part in parts:
            with suppress(TypeError):  # An object has no shape, and SciPy lists nothing of a file that has one.
                sizes = (math.prod(map(int, shape)) for _, shape, kind in matlab.whosmat(part) if kind != "sparse")
                claimed += sum(sizes)
    _require_room(path, "the data", claimed)
    members = {}
    with _reading(path):
        for name, value in (each for part in parts for each in matlab.loadmat(part).items()):
            if isinstance(value, matlab.MatlabOpaque) and name == "None":
                name = value[0][0].decode()
            members[name] = value
        return dict(_matlab_members({name: value for name, value in members.items() if not name.startswith("__")}))


def _matlab_members(members: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Variable | str]]:
    for name, value in members.items():
        name, is_array = prefix + name, type(value) is np.ndarray
        if is_array and value.dtype.names and value.size == 1:
            yield from _matlab_members({key: value.flat[0][key] for key in value.dtype.names}, f"{name}.")
        elif is_array and value.dtype.names and value.size:
            for key in value.dtype.names:
                yield f"{name}.{key}", _matlab_field(f"{name}.{key}", list(value[key].ravel("F")))
        elif is_array and value.dtype.kind in "biufc":
            yield name, _matlab_shaped(Variable(name, value.shape, value.dtype, value.__getitem__))
        elif is_array and (words := _matlab_text(value)) is not None:
            yield name, _matlab_shaped(Variable(name, words.shape, words.dtype, words.__getitem__))
        else:
            yield name, _NOT_MATLAB_NUMBERS


def _matlab_field(name: str, cells: list[Any]) -> Variable | str:
    """Of an array of structs: a vector of single values or words, or a sequence for each struct."""
    if not all(type(cell) is np.ndarray and cell.dtype.kind in "biufU" for cell in cells):
        return _NOT_MATLAB_NUMBERS
    if all(cell.size <= 1 for cell in cells):
        has_words = any(cell.dtype.kind == "U" and cell.size for cell in cells)
        values = np.array([cell.item() if cell.size else "" if has_words else np.nan for cell in cells])
        return Variable(name, values.shape, values.dtype, values.__getitem__)
    if len({cell.shape for cell in cells}) > 1 or cells[0].ndim != 2:
        return "is no matrix of one size in every struct of its array (save each struct to a file of its own)"
    values = np.stack([cell.T if len(cell) == 1 else cell for cell in cells])
    return Variable(name, values.shape, values.dtype, values.__getitem__, is_upright=True)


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


def _in_hdf5(path: Path, name: str, finds_unwritten: bool) -> Variables:
    import h5py

    def read(name: str, key: tuple[Any, ...]) -> Array:
        with h5py.File(path, "r") as file:
            return np.asarray(file[name][key])

    def variable(name: str, item: Any) -> Variable | str | None:
        """None for what is no data."""
        if item is None:
            return "is a link to a dataset or a file that is not there"
        kind = _matlab_class(item)
        if "pandas_type" in item.attrs:
            return "is a frame in pandas' own layout (save it with to_csv, or its to_records())"
        if "MATLAB_sparse" in item.attrs or kind not in (None, "struct", *_MATLAB_NUMBERS):
            return _NOT_MATLAB_NUMBERS
        if not isinstance(item, h5py.Dataset) or item.shape is None or "MATLAB_empty" in item.attrs:
            return None
        if item.dtype.kind == "V" and not item.dtype.names and item.dtype.subdtype is None:
            return None  # Opaque bytes, such as the spare room in a recording.
        if item.dtype.kind == "O" and _matlab_class(item.parent) == "struct":
            return _matlab_field(name, [_matlab_cell(path, item.file[each]) for each in item[()].flat])
        if item.dtype.kind == "O" and not h5py.check_string_dtype(item.dtype):
            return "holds references, or rows of different lengths"
        array = _hdf5_array(path, name, item, partial(read, name), finds_unwritten and not kind, ends)
        # MATLAB's arrays lie in Fortran's order, which HDF5 records by reversing their axes.
        return _matlab_shaped(array.permuted([*range(array.ndim)][::-1])) if kind else array

    found: Variables = {}
    ends: dict[Any, tuple[int, int]] = {}
    with _reading(path), h5py.File(path, "r") as file:
        is_model = str(file.attrs.get("format")) == "rcsim"
        top = "/" + (name.replace(".", "/") if path.suffix.lower() == ".mat" else name).strip("/")
        # Level by level, so that of several names for one thing the shortest is kept, and then the real one.
        level, seen = [(top, file[top])] if file.get(top) is not None else [], dict[Any, str]()
        while level:
            below = []
            for own, item in level:
                first = own if item is None else seen.setdefault(item.id, own)
                if first != own and isinstance(earlier := found.get(first), Variable):
                    found[first] = replace(earlier, links=(*earlier.links, own))
                elif first == own and (each := variable(own, item)) is not None:
                    found[own] = each
                elif first == own and isinstance(item, h5py.Group):
                    keys = [key for key in item if key not in ("#refs#", "#subsystem#")]
                    is_link = {key: not isinstance(item.get(key, getlink=True), h5py.HardLink) for key in keys}
                    below += [(is_link[key], f"{own.rstrip('/')}/{key}", item.get(key)) for key in keys]
            level = [each[1:] for each in sorted(below, key=lambda each: each[0])]
    if is_model and not name:
        raise ValueError(f"{path} is an rcsim model, and no table. Give a data file in its place.")
    return dict(sorted(found.items(), key=lambda each: each[0].split("/")))


def _hdf5_array(
    path: Path, name: str, dataset: Any, read: Callable[[Any], Array], finds_unwritten: bool, ends: dict[Any, Any]
) -> Variable:
    """`read` gives the dataset's values as they are stored."""
    from rcsim.data import hdf5_values

    decode, absent = hdf5_values.decoding(dataset, finds_unwritten, ends), hdf5_values.absent_filter(dataset)
    fault = f"has {name} compressed with the filter {absent}, which is not installed (pip install hdf5plugin)"

    def decoded(key: tuple[Any, ...]) -> Array:
        with _reading(path, fault if absent else _DAMAGED):
            return decode(np.asarray(read(key)), key) if decode else read(key)

    repair = ""
    if decode and decode.unwritten:
        cause = "were never written, or whose source file is missing" if dataset.is_virtual else "were never written"
        repair = f"Took the parts of {name} that {cause} for gaps, where HDF5 gives {dataset.fillvalue}."
    is_plain = not (decode or absent or isinstance(read, partial))
    return Variable(name, dataset.shape, (decode or dataset).dtype, read if is_plain else decoded, repair=repair)


def _matlab_class(item: Any) -> str | None:
    kind = item.attrs.get("MATLAB_class")
    return kind.decode() if isinstance(kind, bytes) else kind


def _matlab_cell(path: Path, item: Any) -> Array | None:
    """A field of one struct of an array, as SciPy gives it for the older versions."""
    kind = _matlab_class(item)
    if "MATLAB_empty" in item.attrs:
        return np.empty(0)
    if kind not in ("char", *_MATLAB_NUMBERS) or not hasattr(item, "shape"):
        return None
    checks.require_memory(item.nbytes, f"In {path}, a field of a struct", "Save it as an array of its own.")
    return np.array(["".join(map(chr, row)) for row in item[()].T]) if kind == "char" else item[()].T
