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
    data: Recordings, share: float, kind: str | None, seed: int, *, is_series: bool, order_matters: str | None
) -> Split:
    """Whole sequences where there are several, else rows. `order_matters` is why rows must not be shuffled."""
    if not 0 <= share < 1:
        raise ValueError(f"--test is the share to hold out, from 0 to below 1, such as 0.2. It cannot be {share:g}.")
    unit = "sequences" if len(data) > 1 else "rows"
    default = "last" if is_series and unit == "rows" else "random"
    kind = checks.choice("--split", kind or default, ("last", "random"))
    if kind == "random" and unit == "rows" and order_matters:
        raise ValueError(
            f"--split random would shuffle the rows, but {order_matters}. Use --split last or, for a table of "
            "independent rows, --model rvfl."
        )
    if share == 0:
        return Split(data, None, "none", unit)
    total = len(data) if unit == "sequences" else len(data.rows)
    if total < 2:
        raise ValueError("The data has one row, which is too few to train and test on.")
    count = min(max(1, round(share * total)), total - 1)
    is_test = np.arange(total) >= total - count
    if kind == "random":
        strata = np.zeros(total)
        if data.targets is not None and data.targets.ndim == 1:
            strata = data.sequence_labels(may_be_mixed=True) if unit == "sequences" else data.targets
        is_test = _sample(strata, count, np.random.default_rng(seed))
    parts = np.flatnonzero(~is_test), np.flatnonzero(is_test)
    train, test = (data.chosen(part) if unit == "sequences" else data.taken([part], data.keys) for part in parts)
    return Split(train, test, kind, unit, continues=unit == "rows" and kind == "last")


def are_sorted(labels: Array) -> bool:
    """Whether the labels come in so few runs that a last part cannot stand for the whole."""
    classes = len(np.unique(labels))
    return 1 + int(np.count_nonzero(labels[1:] != labels[:-1])) < 2 * classes <= len(labels) // 2


def _sample(strata: Array, count: int, random: np.random.Generator) -> Array:
    """A random `count` of the items, in which each stratum has its share."""
    order = random.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    is_taken = np.zeros(len(strata), bool)
    is_taken[order[((np.arange(count) + 0.5) * len(strata) / count).astype(int)]] = True
    return is_taken
