"""Which of a file's arrays make its table, and which way round they lie."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rcsim.data.stored import Address
from rcsim.data.variables import Variable, Variables


@dataclass(frozen=True)
class Choice:
    """`arrays` are by the stem of their columns' names. `settings` are the file's single numbers, as (name, value)."""

    arrays: dict[str, Variable]
    settings: list[list[str]]
    notes: list[str]


def choose(address: Address, names: Sequence[str], transpose: bool) -> Choice:
    if names and address.dataset != "":
        raise ValueError(f"{address} is one array or group already, so leave out --variable.")
    found: Variables = {}
    for each in [replace(address, dataset=name) for name in names] or [address]:
        found |= each.contents()
    notes = [f"Left out {name}, which {reason}." for name, reason in found.items() if isinstance(reason, str)]
    every = [each for each in found.values() if not isinstance(each, str)]
    arrays = [each for each in every if not each.is_single] or every
    singles = [each for each in every if each.is_single and len(arrays) < len(every)]
    if singles:
        notes.append(f"Left out as single values: {', '.join(each.name for each in singles)}.")
    arrays = [each.transposed() for each in arrays] if transpose else _upright(arrays, notes)
    if len({each.shape[:1] for each in arrays}) > 1:
        shapes = ", ".join(f"{each.name} {each.shape}" for each in arrays[:6]) + ", ..." * (len(arrays) > 6)
        raise address.refusal(
            f"has arrays of different lengths: {shapes}", "Choose those that make the table with --variable NAME."
        )
    are_distinct = len({stem_of(each.name) for each in arrays}) == len(arrays)
    numbers = [each for each in singles if each.dtype.kind in "iuf" and 0 not in each.shape]
    return Choice(
        {stem_of(each.name) if are_distinct else each.name.strip("/"): each for each in arrays},
        [[stem_of(each.name), str(each[()].item())] for each in numbers],
        notes,
    )


def stem_of(name: str) -> str:
    """Without the groups or structs that hold it."""
    return re.split(r"/" if name.startswith("/") else r"\.(?=[^\W\d])", name)[-1]


def _upright(arrays: list[Variable], notes: list[str]) -> list[Variable]:
    """A matrix is turned only if the vectors beside it prove that it lies on its side."""
    steps = {each.shape[0] for each in arrays if each.ndim == 1}
    result = []
    for each in arrays:
        if each.ndim == 2 and steps == {each.shape[1]} != {each.shape[0]}:
            notes.append(f"Transposed {each.name}, whose {each.shape[1]:,} columns are as many as the vectors' steps.")
            each = each.transposed()
        elif each.ndim == 2 and not steps and each.shape[1] > max(10 * each.shape[0], 50):
            notes.append(
                f"{each.name or 'The array'} has the shape {each.shape}, and each row is taken for a step. "
                "If the steps are its columns, give --transpose."
            )
        result.append(each)
    return result
