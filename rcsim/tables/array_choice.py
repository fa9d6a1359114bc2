"""Which of a file's arrays make its table, and which way round they lie."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rcsim.checks import listed, option
from rcsim.data import roles
from rcsim.data.stored import Address
from rcsim.data.variables import WILDCARD, Variable, Variables, stem_of
from rcsim.network import Array
from rcsim.tables.table import Repair

_AXES = ("sequences", "steps", "columns")
# Of each axis, so many places show what the array is like.
_CORNER = 100


def chosen(
    address: Address, names: Sequence[str], finds_unwritten: bool
) -> tuple[list[Variable], list[list[str]], list[str]]:
    """The arrays, the file's single numbers as (name, value), and notes."""
    if names and address.dataset != "":
        raise ValueError(f"{address} is one array or group already, so leave out {option('variable')}.")
    found: Variables = {}
    for each in [replace(address, dataset=name) for name in names] or [address]:
        found |= _renamed(each.contents(finds_unwritten), each.dataset or "")
    notes = [f"Left out {name}, which {reason}." for name, reason in found.items() if isinstance(reason, str)]
    every = [each for each in found.values() if not isinstance(each, str)]
    arrays = [each for each in every if not each.is_single] or every
    singles = [each for each in every if each.is_single and len(arrays) < len(every)]
    if singles:
        notes.append(f"Left out as single values: {', '.join(each.name for each in singles)}.")
    notes += [Repair(each.repair) for each in arrays if each.repair]
    notes += [f"{each.name} is read once, though it is also {', '.join(each.links)}." for each in arrays if each.links]
    numbers = [each for each in singles if each.dtype.kind in "iuf" and 0 not in each.shape]
    return arrays, [[stem_of(each.name), str(each[()].item())] for each in numbers], notes


def oriented(
    address: Address, arrays: list[Variable], transpose: bool, axes: str | Sequence[str] | None, notes: list[str]
) -> tuple[list[Variable], tuple[str, ...], str | None]:
    """The arrays turned upright; their axes in the file, if those were given or found; or why they must be given."""
    if transpose and axes:
        raise ValueError(f"Give {option('axes')} or {option('transpose', True)}, and not both.")
    order, doubt = _parsed(axes, address, arrays) if axes else (), None
    if transpose:
        arrays = [each.transposed() for each in arrays]
    elif order := order or _shared_axes(arrays, notes):
        arrays = _ordered(arrays, order)
    else:
        doubt = _doubt(address, arrays)
        arrays = _upright(arrays, notes)
    if len({each.shape[:1] for each in arrays}) > 1:
        shapes = listed((f"{each.name} {each.shape}" for each in arrays), 6)
        turn = f", or say how they lie with {option('axes')}" if any(each.ndim > 2 for each in arrays) else ""
        raise address.refusal(
            f"has arrays of different lengths: {shapes}",
            f"Choose those that make the table with {option('variable', 'NAME')}{turn}.",
        )
    return arrays, order, doubt


def in_order(array: Variable, axes: Sequence[str], sizes: Sequence[int]) -> Variable:
    """The array of a file that has these `axes`, as (sequences, steps, columns) or (steps, columns).

    `sizes` are the counts of sequences and steps. An array with an axis fewer is one column, and a vector has a value
    for each step or for each sequence.
    """
    own = [name for name in axes if array.ndim == len(axes) or name != "columns"]
    if array.ndim == len(own) > 1:
        array = array.permuted([own.index(name) for name in _AXES if name in own])
        return array.spread(2, 1) if own.count("sequences") > own.count("columns") else array
    is_of_steps = "sequences" in axes and array.shape == (sizes[1],) and (sizes[0] != sizes[1] or _is_axis(array))
    return array.spread(0, sizes[0]) if is_of_steps else array


def _renamed(found: Variables, pattern: str) -> Variables:
    """What a pattern finds gets names that are the same in every file: R07_a and R07_b become R_a and R_b."""
    arrays = [each for each in found.values() if not isinstance(each, str)]
    if pattern in found or not WILDCARD.search(last := re.split(r"[/.]", pattern)[-1]):
        return found
    stems = [stem_of(each.name) for each in arrays]
    if len(arrays) == 1 and WILDCARD.sub("", last):
        stems = [WILDCARD.sub("", last)]
    elif len(arrays) > 1 and len({tuple(re.findall(r"\d+", stem)[:1]) for stem in stems}) == 1:
        stems = [re.sub(r"\d+", "", stem, count=1) or stem for stem in stems]
    for each, stem in zip(arrays, stems, strict=True):
        name = each.name.removesuffix(stem_of(each.name)) + stem
        found[each.name] = replace(each, name=name, aliases=(each.name, pattern))
    return found


def _parsed(axes: str | Sequence[str], address: Address, arrays: list[Variable]) -> tuple[str, ...]:
    names = tuple(str(name).strip() for name in (axes.split(",") if isinstance(axes, str) else axes))
    if "steps" not in names or len({*names} & {*_AXES}) < len(names):
        raise ValueError(
            f"{option('axes', axes)} is not allowed: name each axis in turn as steps, sequences or columns, each once "
            f"and steps among them, as in {option('axes', 'steps,sequences,columns')}."
        )
    widest = max(arrays, key=lambda each: each.ndim)
    if widest.ndim != len(names):
        raise ValueError(f"{option('axes', axes)} names {len(names)} axes, but {address} has the shape {widest.shape}.")
    return names


def _ordered(arrays: list[Variable], axes: tuple[str, ...]) -> list[Variable]:
    sizes = dict(zip(axes, max(arrays, key=lambda each: each.ndim).shape, strict=True))
    return [in_order(each, axes, (sizes.get("sequences", 1), sizes["steps"])) for each in arrays]


def _shared_axes(arrays: list[Variable], notes: list[str]) -> tuple[str, ...]:
    """Of a stack, if a vector beside it shows where its steps are. Labels may show where its sequences are."""
    stack, vectors = max(arrays, key=lambda each: each.ndim), [each for each in arrays if each.ndim == 1]
    if stack.ndim != 3 or stack.is_upright:
        return ()
    # A vector as long as the first axis is a target for each sequence, unless it is the time.
    clocks = [each for each in vectors if _is_axis(each)]
    signals = clocks or [each for each in vectors if each.shape[0] != stack.shape[0] and not _are_labels(each)]
    lengths = {each.shape[0] for each in signals}
    places = [axis for axis in (1, 0, 2) if {stack.shape[axis]} == lengths]
    if not places:
        return ()
    rest = [axis for axis in range(3) if axis != places[0]]
    counts = {each.shape[0] for each in vectors} - lengths
    rest = rest[::-1] if counts == {stack.shape[rest[1]]} != {stack.shape[rest[0]]} else rest
    names = dict(zip((rest[0], places[0], rest[1]), _AXES, strict=True))
    axes = names[0], names[1], names[2]
    if axes != _AXES:
        notes.append(
            f"{stack.name} {stack.shape} has its steps on the axis that {signals[0].name} shares, "
            f"so it is read as with {option('axes', ','.join(axes))}."
        )
    return axes


def _is_axis(vector: Variable) -> bool:
    """Whether it is the time or counts the steps."""
    if vector.dtype.kind not in "iuf" or stem_of(vector.name).casefold() in ("id", "index", "n", "record"):
        return False
    values = vector[:_CORNER].astype(float)
    is_named = roles.names_steps(stem_of(vector.name)) and bool((np.diff(values) > 0).all())
    return is_named or (roles.is_ramp(values) and stem_of(vector.name).casefold() not in ("y", "target"))


def _are_labels(vector: Variable) -> bool:
    return vector.dtype.kind != "f" or not (vector[:_CORNER] % 1).any()


def _upright(arrays: list[Variable], notes: list[str]) -> list[Variable]:
    """A matrix is turned only if the vectors beside it prove that it lies on its side."""
    steps = {each.shape[0] for each in arrays if each.ndim == 1}
    result = []
    for each in arrays:
        if each.ndim == 2 and steps == {each.shape[1]} != {each.shape[0]}:
            notes.append(f"Transposed {each.name}, whose {each.shape[1]:,} columns are as many as the vectors' steps.")
            each = each.transposed()
        result.append(each)
    return result


def _doubt(address: Address, arrays: list[Variable]) -> str | None:
    """Why the steps may well be on another axis than the usual one, where nothing beside the array tells."""
    array = max(arrays, key=lambda each: (each.ndim, each.shape[1:]))
    shape, has_vectors = array.shape, any(each.ndim == 1 for each in arrays)
    if array.dtype.kind not in "iuf" or array.is_upright or 0 in shape:
        return None
    name = f"In {address.path}, {array.name or 'the array'} has the shape {shape}"
    is_wide = array.ndim == 2 and not has_vectors and shape[1] > max(10 * shape[0], 50)
    if is_wide and (shape[0] < 20 or _roughness(array, 1).sum() < _roughness(array, 0).sum() / 2):
        return (
            f"{name}, so its steps may run along either axis. Give {option('transpose', True)} if each column is a "
            f"step, {option('axes', 'steps,columns')} if each row is, or {option('axes', 'sequences,steps')} if each "
            "row is a sequence."
        )
    if array.ndim != 3:
        return None
    likely = None
    if shape[0] > shape[1] and not any(each.ndim == 1 and _are_labels(each) for each in arrays):
        first, second = _roughness(array, 0), _roughness(array, 1)
        is_matlab = address.path.suffix.lower() == ".mat" and shape[0] >= 10 * shape[1]
        if is_matlab or ((first > 0) & (first < 0.7 * second)).mean() >= 0.5:
            likely = "steps,sequences,columns"
    if not likely and shape[2] > shape[1] > 0 and 0 < _roughness(array, 2).sum() < _roughness(array, 1).sum() / 2:
        likely = "sequences,columns,steps"
    return likely and (
        f"{name}, which would be {shape[0]:,} sequences of {shape[1]:,} steps, but its steps seem to be on another "
        f"axis. Name its axes in turn, as in {option('axes', likely)}, or {option('axes', ','.join(_AXES))} if that "
        "is right."
    )


def _roughness(array: Variable, axis: int) -> Array:
    """For each place on the last axis, how much neighbours along `axis` differ. Infinite if there are none."""
    corner = array[(slice(_CORNER),) * array.ndim].astype(float)
    if corner.shape[axis] < 2:
        return np.full(corner.shape[-1], np.inf)
    with np.errstate(all="ignore"):
        steps = np.nan_to_num(np.abs(np.diff(corner, axis=axis)), posinf=0)
        return steps.reshape(-1, steps.shape[-1]).mean(axis=0)
