"""The user's `groups` and `sample_weight`, checked, as an entry for each row of the examples."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rcsim import checks
from rcsim.data import stored
from rcsim.data.examples import Examples
from rcsim.data.labels import given_labels
from rcsim.data.sequences import Sequences, as_targets
from rcsim.network import Array
from rcsim.network.rows import blocks, made, mapped, spread


def annotated(examples: Examples, groups: Any, sample_weight: Any, *, is_piece: bool = False) -> Examples:
    """The groups lose their names. A piece of a longer series may have no weight at all."""
    if groups is not None:
        with _speaking_of("groups"):
            names = _group_of_each_row(groups, examples.inputs)
        examples = replace(with_groups(examples, names, "groups"), group_names=None)
    if sample_weight is not None:
        with _speaking_of("sample_weight"):
            weights = _weight_of_each_row(sample_weight, examples.inputs)
            examples = with_weights(examples, weights, "sample_weight", is_piece=is_piece)
    return examples


def with_groups(examples: Examples, names: Array, what: str) -> Examples:
    """From a name for each row. The groups are numbered in the order in which they first come."""
    found = pd.Index(pd.unique(np.concatenate([pd.unique(block) for (block,) in blocks(names)])))
    if found.hasnans:
        raise ValueError(f"{what} has a missing value. Give every row a group, if need be one of its own.")
    if len(found) < 2:
        raise ValueError(
            f"{what} has only one group, {found.tolist()[0]!r}, so none can be held out. Give two or more, or none."
        )
    return replace(examples, groups=mapped(found.get_indexer, names), group_names=found.to_numpy())


def with_weights(examples: Examples, weights: Array, what: str, *, is_piece: bool = False) -> Examples:
    """From a weight for each row."""
    has_weight = is_piece
    for (block,) in blocks(weights):
        if not np.isfinite(block).all():
            raise ValueError(f"{what} holds NaN or infinity. A row that is to be left out has a weight of 0.")
        if (block < 0).any():
            raise ValueError(f"{what} cannot be negative, but has {block.min():g}.")
        has_weight = has_weight or bool(block.any())
    if not has_weight:
        raise ValueError(f"{what} gives every row a weight of zero, which leaves none.")
    return replace(examples, weights=weights)


def _group_of_each_row(given: Any, inputs: Sequences) -> Array:
    if (each := _of_each_sequence(given, inputs, "groups")) is not None:
        return _repeated(each, inputs)
    return given_labels(np.array(given, object) if _is_plain_list(given) else given, inputs, per_sequence=False)


def _weight_of_each_row(given: Any, inputs: Sequences) -> Array:
    if (each := _of_each_sequence(given, inputs, "sample_weight")) is not None:
        return _repeated(checks.array("sample_weight", each.tolist(), sequences=len(inputs)), inputs)
    weights = as_targets(given, inputs, gaps=True)
    if weights.channels > 1:
        raise ValueError(f"sample_weight has {weights.channels} columns, but a row has one weight for all its targets.")
    return mapped(np.ravel, weights.values)


def _of_each_sequence(given: Any, inputs: Sequences, name: str) -> Array | None:
    """None where there is an entry for each row."""
    if not _is_plain_list(given) and not stored.on_disk(given) and np.isscalar(given):
        raise ValueError(
            f"{name}={given!r} is not allowed: give an entry for each row, or for each of several sequences."
        )
    if inputs.form == "one":
        return None
    if not _is_plain_list(given):
        if isinstance(given, list | tuple) or np.ndim(given := stored.opened(given)) != 1:
            return None
        if not _is_plain_list(given := np.asarray(stored.loaded(given, name), object).tolist()):
            return None
    if len(given) != len(inputs):
        raise ValueError(f"X has {len(inputs)} sequences, but {name} has {len(given)} entries. Give one for each.")
    return np.array(given, object)


def _is_plain_list(given: Any) -> bool:
    """Of single values. Those that look like files are names here, and are not opened."""
    return isinstance(given, list | tuple) and not (given and np.ndim(given[0]))


def _repeated(values: Array, inputs: Sequences) -> Array:
    return made(len(inputs.values), partial(spread, values, inputs.bounds), inputs.is_lazy)


@contextmanager
def _speaking_of(name: str) -> Iterator[None]:
    """What comes beside the rows is read as `y` is, and has the same faults."""
    try:
        yield
    except ValueError as error:
        raise type(error)(re.sub(r"\by\b", name, str(error))) from None
