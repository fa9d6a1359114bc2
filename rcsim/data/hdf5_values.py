"""What the numbers in an HDF5 dataset stand for: packed values, and gaps where it has only its fill value."""

from __future__ import annotations

import importlib
import importlib.util
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rcsim.network import Array
from rcsim.network.rows import block_length

# Which of some places, given as a row of indices for each axis, were never written.
Unwritten = Callable[[Array], Array]
# So many rows without the fill value show that it is no value of the data.
_LEAST_ROWS, _MOST_ROWS = 32, 1000


@dataclass(frozen=True)
class Decoding:
    """HDF5 gives `fill` for whatever was never written. `codes` and the packing are those of the CF conventions."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    fill: Array
    unwritten: list[Unwritten]
    codes: Array
    scale: Array
    offset: Array

    def __call__(self, raw: Array, key: tuple[Any, ...]) -> Array:
        """`raw` is what the dataset gave for `key`, which has a slice or a number for each axis."""
        values, is_gap = raw.astype(self.dtype), np.zeros(raw.shape, bool)
        if self.unwritten and (is_fill := np.asarray(raw == self.fill)).any():
            spans = [np.arange(*part.indices(size)) if isinstance(part, slice) else np.array([part % size])
                     for part, size in zip(key, self.shape, strict=True)]  # fmt: skip
            found = np.nonzero(is_fill.reshape([len(span) for span in spans]))
            places = np.array([span[at] for span, at in zip(spans, found, strict=True)])
            is_gap[is_fill] = np.any([test(places) for test in self.unwritten], axis=0)
        if not self.dtype.names:
            return np.where(is_gap | np.isin(raw, self.codes), np.nan, values * self.scale + self.offset)
        for name in self.dtype.names:
            if self.dtype[name].kind == "f":
                values[name][is_gap] = np.nan
        return values


def decoding(dataset: h5py.Dataset, finds_unwritten: bool, ends: dict[Any, tuple[int, int]]) -> Decoding | None:
    """None if its numbers stand for themselves. `ends` keeps what was found of the datasets of one file."""
    kind = dataset.dtype
    if kind.hasobject or not (kind.names or kind.kind in "iuf") or not dataset.size:
        return None
    fill = np.array(dataset.fillvalue, kind)
    # A fill value of NaN is a gap as it is.
    unwritten = _unwritten(dataset, ends) if finds_unwritten and dataset.ndim and fill == fill else []
    stated = (
        {} if kind.names else _numbers_in(dataset.attrs, "_FillValue", "missing_value", "scale_factor", "add_offset")
    )
    if not (unwritten or stated):
        return None
    scale, offset = stated.pop("scale_factor", np.ones(1)), stated.pop("add_offset", np.zeros(1))
    if scale.size > 1 or offset.size > 1:
        raise ValueError(f"{dataset.name} has several values as its scale_factor or add_offset, and may have one")
    codes = np.concatenate([np.empty(0), *stated.values()])
    with np.errstate(over="ignore"):
        codes = codes.astype(kind) if kind.kind == "f" else codes
    fields = [(name, "f8" if kind[name].kind in "iu" else kind[name]) for name in kind.names or ()]
    return Decoding(np.dtype(fields or "f8"), dataset.shape, fill, unwritten, codes, scale[0], offset[0])


def absent_filter(dataset: h5py.Dataset) -> str | None:
    """A filter that the dataset is stored with, and that HDF5 lacks here."""
    storage = dataset.id.get_create_plist()
    for code, *_, name in map(storage.get_filter, range(storage.get_nfilters())):
        if not h5py.h5z.filter_avail(code) and importlib.util.find_spec("hdf5plugin"):
            importlib.import_module("hdf5plugin")  # This registers its filters.
        if not h5py.h5z.filter_avail(code):
            return f"{code} ({name.decode(errors='replace') or 'Blosc'})" if name or code == 32001 else str(code)
    return None


def _numbers_in(attributes: Any, *names: str) -> dict[str, Array]:
    found = {name: np.ravel(attributes[name]) for name in names if name in attributes}
    return {name: each.astype(float) for name, each in found.items() if each.size and each.dtype.kind in "iuf"}


def _unwritten(dataset: h5py.Dataset, ends: dict[Any, tuple[int, int]]) -> list[Unwritten]:
    tests: list[Unwritten] = []
    if dataset.is_virtual:
        tests += _without_source(dataset)
    elif not dataset.id.get_storage_size():
        return [lambda places: np.ones(places.shape[1], bool)]
    elif (held := _chunks_held(dataset)) is not None:
        sides = np.array(dataset.chunks)
        grid = -(-np.array(dataset.shape) // sides)
        numbers = np.ravel_multi_index((held // sides).T, grid)
        tests.append(lambda places: ~np.isin(np.ravel_multi_index(places // sides[:, None], grid), numbers))
    end, columns = _end(dataset, ends)
    # A signal may fall silent, so a tail of zeros needs another sign that the writer stopped there.
    is_odd = len(dataset.dtype.names) > 1 if dataset.dtype.names else dataset.fillvalue != 0
    if columns and (tests or is_odd or _stop_together(dataset, end, ends)):
        tests.append(lambda places: places[0] >= end)
    return tests


def _chunks_held(dataset: h5py.Dataset) -> Array | None:
    """Where each chunk that was written starts, unless all were."""
    if dataset.chunks is None:
        return None
    count = math.prod(-(-size // side) for size, side in zip(dataset.shape, dataset.chunks, strict=True))
    if dataset.id.get_num_chunks() >= count:
        return None
    starts: list[tuple[int, ...]] = []
    dataset.id.chunk_iter(lambda chunk: starts.append(chunk.chunk_offset))
    return np.array(starts, np.int64).reshape(-1, dataset.ndim)


def _without_source(dataset: h5py.Dataset) -> list[Unwritten]:
    """Of a virtual dataset, what no source is mapped to, or only one that is not there."""
    own, boxes, covered = Path(dataset.file.filename), [], 0
    for source in dataset.virtual_sources():
        name = own if source.file_name == "." else Path(source.file_name)
        # A name with % stands for many files, and the dataset ends with the last that is there.
        if "%" in source.file_name + source.dset_name:
            return []
        if any(_holds(path, source.dset_name) for path in (own.parent / name, name, own.parent / name.name)):
            if h5py.h5s.UNLIMITED in np.ravel(_slab(source.vspace)).tolist():
                return []
            boxes.append((*np.array(source.vspace.get_select_bounds())[..., None], _slab(source.vspace)))
            covered += source.vspace.get_select_npoints()

    def test(places: Array) -> Array:
        is_held = np.zeros(places.shape[1], bool)
        first, last = places[0].min(), places[0].max()
        for low, high, slab in boxes:
            if low[0] <= last and high[0] >= first:
                is_inside = (low <= places) & (places <= high)
                if slab:  # Sources may take turns.
                    is_inside &= (places - low) % np.maximum(slab[1], slab[3])[:, None] < np.array(slab[3])[:, None]
                is_held |= is_inside.all(axis=0)
        return ~is_held

    return [test] if covered < dataset.size else []


def _slab(space: Any) -> list[tuple[int, ...]]:
    """The start, stride, count and block of a selection that has them."""
    is_regular = space.get_select_type() == h5py.h5s.SEL_HYPERSLABS and space.is_regular_hyperslab()
    return list(space.get_regular_hyperslab()) if is_regular else []


def _holds(path: Path, name: str) -> bool:
    with suppress(OSError), h5py.File(path, "r") as file:
        return file.get(name) is not None
    return False


def _end(dataset: h5py.Dataset, ends: dict[Any, tuple[int, int]]) -> tuple[int, int]:
    """Where a tail of rows of nothing but the fill value starts, and how many values the row before has.

    That count is 0 if there is no tail, or if such rows occur among the others too.
    """
    if dataset.id not in ends:
        ends[dataset.id] = len(dataset), 0
        fill = np.array(dataset.fillvalue, dataset.dtype)

        def held(start: int, stop: int) -> Array:
            return (dataset[max(0, start) : stop] != fill).reshape(stop - max(0, start), -1).sum(axis=1)

        step = block_length(dataset)
        # Unwritten rows of any size are cheap to claim, and are not read to find their start.
        if len(dataset) > _LEAST_ROWS and step > 1 and not absent_filter(dataset) and dataset.id.get_storage_size():
            end, chunks = len(dataset), _chunks_held(dataset)
            end = end if chunks is None else min(end, int(chunks[:, 0].max()) + dataset.chunks[0])
            if not held(len(dataset) - 2, len(dataset)).any():
                while end and not (counts := held(end - step, end)).any():
                    end = max(0, end - step)
                end -= int(np.argmax(counts[::-1] > 0))
                if end >= _LEAST_ROWS and (before := held(end - min(step, _MOST_ROWS), end)).all():
                    ends[dataset.id] = end, int(before[-1]) * len(dataset.dtype.names or [0])
    return ends[dataset.id]


def _stop_together(dataset: h5py.Dataset, end: int, ends: dict[Any, tuple[int, int]]) -> bool:
    """Whether several columns end in that row, and none of the same length in its group goes on, but for an axis."""
    if (key := (dataset.name and dataset.parent.name, len(dataset), end)) in ends:
        return ends[key][1] > 1
    ends[key], columns = (end, 0), 0
    for other in map(dataset.parent.get, dataset.parent) if dataset.name else [dataset]:
        if not isinstance(other, h5py.Dataset) or other.shape[:1] != dataset.shape[:1] or other.dtype.hasobject:
            continue
        if _end(other, ends)[0] == end:
            columns += _end(other, ends)[1]
        elif other.dtype.kind in "iuf" and not absent_filter(other):
            after = other[end - 1 : end + min(_LEAST_ROWS, block_length(other))].astype(float)
            is_silent = (after[1:] == other.fillvalue).all()
            if not (is_silent or (other.ndim == 1 and (np.diff(after) > 0).all())):
                return False
    ends[key] = end, columns
    return columns > 1
