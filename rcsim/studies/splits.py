"""Holding out a test part."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from rcsim import checks
from rcsim.data.labels import label_counts
from rcsim.data.recordings import Recordings
from rcsim.network import Array
from rcsim.network.rows import BLOCK_ROWS, joined, made, slices


@dataclass(frozen=True)
class Split:
    """`kind` is "last", "random" or "none", and `unit` is "rows" or "sequences".

    If the test part `continues` the training part, the state runs on from one into the other.
    """

    train: Recordings
    test: Recordings | None
    kind: str
    unit: str
    continues: bool = False


def split(
    data: Recordings,
    share: float,
    kind: str | None,
    seed: int,
    *,
    is_series: bool,
    order_matters: str | None,
    is_windowed: bool = False,
) -> Split:
    """Whole sequences where there are several, else rows. `order_matters` is why rows must not be shuffled."""
    if not 0 <= share < 1:
        raise ValueError(f"--test is the share to hold out, from 0 to below 1, such as 0.2. It cannot be {share:g}.")
    labels = None
    if data.targets is not None and data.targets.ndim == 1:
        labels = data.sequence_labels(may_be_mixed=True) if len(data) > 1 else data.targets
    # One long recording a class: holding out a whole one would take its class away.
    is_scarce = is_windowed and labels is not None and min(label_counts(labels).values()) == 1
    unit = "sequences" if len(data) > 1 and not is_scarce else "rows"
    default = "last" if is_series and unit == "rows" else "random"
    kind = checks.choice("--split", kind or default, ("last", "random"))
    if kind == "random" and unit == "rows" and order_matters:
        raise ValueError(
            f"--split random would shuffle the rows, but {order_matters}. Use --split last or, for a table of "
            "independent rows, --model rvfl."
        )
    if share == 0:
        return Split(data, None, "none", unit)
    if unit == "rows" and kind == "last":
        held = np.array([_held_out(share, length) for length in data.inputs.lengths])
        train = data.spanning(data.inputs.bounds[:-1], data.inputs.lengths - held, data.keys)
        return Split(train, data.spanning(data.inputs.bounds[1:] - held, held, data.keys), kind, unit, continues=True)
    total = len(data) if unit == "sequences" else len(data.rows)
    count = _held_out(share, total)
    if kind == "last":
        parts = [np.arange(total - count), np.arange(total - count, total)]
    else:
        parts = _at_random(labels, total, count, np.random.default_rng(seed), data.inputs.is_lazy and unit == "rows")
    if not len(parts[1]):
        raise ValueError(
            f"Each class has only one of the {unit}, so none can be held out. Give more, --window to cut recordings "
            "into many, or --test 0."
        )
    train, test = (
        data.chosen(part) if unit == "sequences" else data.taken(part, [len(part)], data.keys) for part in parts
    )
    return Split(train, test, kind, unit)


def are_sorted(labels: Array) -> bool:
    """Whether the labels come in so few runs that a last part cannot stand for the whole."""
    overlapping = (labels[rows.start : rows.stop + 1] for rows in slices(len(labels), BLOCK_ROWS))
    changes = sum(int(np.count_nonzero(block[1:] != block[:-1])) for block in overlapping)
    return 1 + changes < 2 * len(label_counts(labels)) <= len(labels) // 2


def _at_random(labels: Array | None, total: int, count: int, random: np.random.Generator, is_lazy: bool) -> list[Array]:
    """The numbers of the items to train on, and of `count` to test on. Each block of a long table gives its share."""
    seed = int(random.integers(2**63)) if total > BLOCK_ROWS else None
    start = random.bit_generator.state

    def numbers(rows: slice, is_test: bool, wanted: slice = slice(None)) -> Array:
        random.bit_generator.state = start
        strata = np.zeros(rows.stop - rows.start) if labels is None else labels[rows]
        share = count * rows.stop // total - count * rows.start // total
        own = random if seed is None else np.random.default_rng([seed, rows.start])
        return rows.start + np.flatnonzero(_sample(strata, share, own) == is_test)[wanted]

    def part(is_test: bool) -> Array:
        readers = (partial(numbers, rows, is_test) for rows in slices(total, BLOCK_ROWS))
        return joined([made(len(read()), read, is_lazy) for read in readers])

    return [part(False), part(True)]


def _sample(strata: Array, count: int, random: np.random.Generator) -> Array:
    """A random `count` of the items, in which each stratum has its share but keeps at least one."""
    order = random.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    is_first = np.concatenate([[True], strata[order][1:] != strata[order][:-1]])
    spare = order[~is_first]
    count = min(count, len(spare))
    is_taken = np.zeros(len(strata), bool)
    is_taken[spare[((np.arange(count) + 0.5) * len(spare) / max(count, 1)).astype(int)]] = True
    return is_taken


def _held_out(share: float, total: int) -> int:
    if total < 2:
        raise ValueError("The data has one row, which is too few to train and test on.")
    return min(max(1, round(share * total)), total - 1)
