"""Holding out a test part."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rcsim import checks
from rcsim.data.recordings import Recordings
from rcsim.network import Array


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
    is_scarce = is_windowed and labels is not None and np.unique(labels, return_counts=True)[1].min() == 1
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
        ends = data.inputs.bounds[1:]
        cuts = ends - [_held_out(share, length) for length in data.inputs.lengths]
        limits = ((data.inputs.bounds, cuts), (cuts, ends))
        train, test = (data.taken(list(map(np.arange, *pair)), data.keys) for pair in limits)
        return Split(train, test, kind, unit, continues=True)
    total = len(data) if unit == "sequences" else len(data.rows)
    count = _held_out(share, total)
    is_test = np.arange(total) >= total - count
    if kind == "random":
        is_test = _sample(np.zeros(total) if labels is None else labels, count, np.random.default_rng(seed))
    if not is_test.any():
        raise ValueError(
            f"Each class has only one of the {unit}, so none can be held out. Give more, --window to cut recordings "
            "into many, or --test 0."
        )
    parts = np.flatnonzero(~is_test), np.flatnonzero(is_test)
    train, test = (data.chosen(part) if unit == "sequences" else data.taken([part], data.keys) for part in parts)
    return Split(train, test, kind, unit)


def are_sorted(labels: Array) -> bool:
    """Whether the labels come in so few runs that a last part cannot stand for the whole."""
    classes = len(np.unique(labels))
    return 1 + int(np.count_nonzero(labels[1:] != labels[:-1])) < 2 * classes <= len(labels) // 2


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
