"""Holding out a test part that the training part does not give away."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from rcsim import checks
from rcsim.data.examples import Examples
from rcsim.data.labels import UNKNOWN
from rcsim.data.order import is_serial
from rcsim.network import Array
from rcsim.network.rows import BLOCK_ROWS, block_length, blocks, cut, joined, made, mapped, slices, spread
from rcsim.network.signature import channels_of

# A stretch that is tested is warmed up on the stretch before it, and on at least so many rows if there are.
_WARMUP_ROWS = 1000
# Among so many different rows or fewer, a row comes twice because there are few to choose from.
_FEW_ROWS = 20


@dataclass(frozen=True)
class Split:
    """`kind` is "last", "random" or "none", and `unit` is "rows" or "sequences". The last may be taken `by_class`.

    `warmup` has the rows that came before each sequence of the test part, from which the state runs on into it.
    """

    train: Examples
    test: Examples | None
    kind: str
    unit: str
    warmup: Examples | None = None
    by_class: bool = False

    def __str__(self) -> str:
        train, test = (
            0 if part is None else len(part) if self.unit == "sequences" else len(part.rows)
            for part in (self.train, self.test)
        )
        held = {"last": f"tested on the last {test:,}", "random": f"tested on a random {test:,}", "none": "not tested"}
        return f"trained on {train:,} {self.unit}, {held[self.kind]}{', class by class' if self.by_class else ''}"


def split(
    data: Examples,
    share: float,
    kind: str | None,
    seed: int,
    *,
    is_series: bool,
    order_matters: str | None,
    is_pooled: bool = False,
    window: int = 0,
    shortest: int = 0,
) -> Split:
    """Whole recordings where there are several, else rows. Sequences with the same key are one recording.

    `order_matters` is why rows must not be shuffled. A sequence of fewer than `shortest` rows is never tested on.
    """
    if not 0 <= share < 1:
        raise ValueError(f"--test is the share to hold out, from 0 to below 1, such as 0.2. It cannot be {share:g}.")
    if kind is not None:
        checks.choice("--split", kind, ("last", "random"))
    codes, is_long = class_codes(data), data.inputs.lengths >= min(shortest, data.inputs.lengths.max())
    recordings = Holdings.of(data, codes, is_long)
    if is_pooled and not window:
        is_whole = len(data) > 1
    elif kind == "random" or not window:
        is_whole = recordings.shared > 0
    else:
        is_whole = recordings.shared > 0.5
    if kind == "random" and not is_whole and order_matters:
        advice = "--model rvfl for a table of independent rows" if len(data) == 1 else "more recordings of each class"
        raise ValueError(
            f"--split random would shuffle the rows, but {order_matters}, and no whole recording can be held out. "
            f"Use --split last, or {advice}."
        )
    if share == 0:
        return Split(data, None, "none", "sequences" if is_whole else "rows")
    random = np.random.default_rng(seed)
    if is_whole:
        return _whole(data, recordings, is_long, share, kind, random, may_be_windows=is_pooled and not window)
    targets = codes if data.classes is not None else data.targets
    is_in_order = kind is None and not is_series and is_serial(data.inputs, targets)
    if kind == "last" or is_in_order or (kind is None and is_series):
        return _last_rows(data, codes, is_long, share, window, is_series, by_class=is_in_order)
    return _random_rows(data, codes, share, random)


def class_codes(data: Examples) -> Array:
    """For each row, 0 where its target is missing, and otherwise its class from 1 up. Numbers are all one class."""
    if data.classes is None:
        return mapped(lambda some: np.asarray(~np.isnan(some).all(axis=1), np.int8), data.targets)
    return mapped(lambda some: some - UNKNOWN, data.targets)


@dataclass(frozen=True)
class Holdings:
    """Which recording each sequence is part of, and how many rows of each class each recording has."""

    owners: Array
    counts: csr_array

    @classmethod
    def of(cls, data: Examples, codes: Array, is_counted: Array | None = None) -> Holdings:
        owners, bounds = pd.factorize(data.keys)[0], data.inputs.bounds
        weights = np.ones(len(data), int) if is_counted is None else is_counted.astype(int)
        counts = csr_array((owners.max() + 1, len(_totals(codes))), dtype=int)
        for rows in slices(len(codes), BLOCK_ROWS):
            own = codes[rows]
            places = spread(owners, bounds, rows), own
            counts += csr_array((spread(weights, bounds, rows) * (own > 0), places), counts.shape)
        counts.eliminate_zeros()
        return cls(owners, counts)

    @property
    def holders(self) -> Array:
        """How many recordings have each class."""
        return np.bincount(self.counts.indices, minlength=self.counts.shape[1])

    @property
    def strata(self) -> Array:
        """The most frequent class of each recording, or 0 for one with nothing to score."""
        return np.ravel(self.counts.argmax(axis=1))

    @property
    def is_alone(self) -> Array:
        """Whether each recording has a class that no other has."""
        return self.counts @ (self.holders == 1) > 0

    @property
    def shared(self) -> float:
        """The share of the classes that can be tested on whole recordings, with every class left to train on."""
        testable = np.unique(self.counts[np.flatnonzero(~self.is_alone)].indices)
        return len(testable) / max(1, int(np.count_nonzero(self.holders)))

    def spare(self, order: Array) -> Array:
        """Those of these recordings that are left once the earliest have been taken to cover every class."""
        is_needed, wanted = np.zeros(self.counts.shape[0], bool), set(self.counts.indices.tolist())
        for each in order[np.argsort(~self.is_alone[order], kind="stable")]:
            if own := wanted.intersection(self.counts.indices[slice(*self.counts.indptr[each : each + 2])].tolist()):
                is_needed[each], wanted = True, wanted - own
            if not wanted:
                break
        return order[~is_needed[order]]


def _whole(
    data: Examples,
    recordings: Holdings,
    is_long: Array,
    share: float,
    kind: str | None,
    random: np.random.Generator,
    may_be_windows: bool,
) -> Split:
    strata = recordings.strata
    usable = np.flatnonzero(strata)
    count = _held_out(share, len(usable))
    is_in_order = (
        kind is None and may_be_windows and is_serial(data.inputs, strata[recordings.owners], per_sequence=True)
    )
    by_class = is_in_order or (kind == "last" and _lacks_a_class(recordings.counts[usable], count, share))
    if by_class:
        edges = _ends_of_classes(strata[usable], share)
        held = usable[np.searchsorted(edges, np.arange(len(usable)), side="right") % 2 == 1]
        held = np.intersect1d(held, recordings.spare(usable)) if len(held) else recordings.spare(usable)[-count:]
    elif kind == "last":
        held = usable[-count:]
    else:
        order = usable[random.permutation(len(usable))]
        held = _evenly(recordings.spare(order[np.argsort(strata[order], kind="stable")]), count)
    _require_some(len(held), "sequences")
    is_test = np.isin(recordings.owners, held) & is_long
    is_trained = ~np.isin(recordings.owners, held)
    if is_in_order and not data.inputs.is_lazy:
        is_trained &= ~_overlap_the_test(data.inputs.parts(), is_test)
    train, test = data.chosen(np.flatnonzero(is_trained)), data.chosen(np.flatnonzero(is_test))
    return Split(train, test, "last" if by_class else kind or "random", "sequences", by_class=by_class)


def _overlap_the_test(windows: list[Array], is_test: Array) -> Array:
    """Of windows that the user cut, those beside a stretch of test windows that have rows in common with it."""

    def overlap(earlier: Array, later: Array) -> bool:
        ends = (earlier[start:] for start in np.flatnonzero((earlier == later[0]).all(axis=1)))
        return any(np.array_equal(end, later[: len(end)]) and np.ptp(end, axis=0).any() for end in ends)

    found = np.zeros(len(windows), bool)
    for edge in np.flatnonzero(np.diff(is_test)).tolist():
        tested, others = (edge, range(edge + 1, len(windows))) if is_test[edge] else (edge + 1, range(edge, -1, -1))
        for other in others:
            if is_test[other] or not overlap(windows[min(tested, other)], windows[max(tested, other)]):
                break
            found[other] = True
    return found


def _last_rows(
    data: Examples, codes: Array, is_long: Array, share: float, window: int, is_series: bool, by_class: bool
) -> Split:
    """The end of each sequence. Where that is to be, or lacks a class, the end of each class within the sequence."""
    trained: list[tuple[int, int, int]] = []
    tested: list[tuple[int, int, int]] = []
    before: list[tuple[int, int, int]] = []
    was_by_class = False
    for index, (first, length) in enumerate(zip(data.inputs.bounds, data.inputs.lengths, strict=False)):
        own, edges = cut(codes, first, first + length), []
        if is_long[index] and (length > 1 or len(data) == 1):
            held = _held_out(share, length)
            edges = [length - held]
            totals = _totals(own)
            parts = np.vstack([totals, _totals(cut(own, length - held, length), len(totals))])
            parts[0] -= parts[1]
            if (by_class or _lacks_a_class(csr_array(parts), 1, share)) and len(ends := _ends_of_classes(own, share)):
                edges, was_by_class = ends.tolist(), was_by_class or bool(np.count_nonzero(totals[1:]) > 1)
            elif min(held, length - held) < window and len(data) > 1:
                edges = []
        ends = first + np.array([0, *edges, length])
        for place in range(len(ends) - 1):
            (tested if place % 2 else trained).append((ends[place], ends[place + 1], index))
            if place % 2:
                before.append((max(first, min(ends[place - 1], ends[place] - _WARMUP_ROWS)), ends[place], index))
    if not tested:
        raise ValueError(
            f"No recording is long enough for a window of {window} steps on both sides of the split: the longest has "
            f"{data.inputs.lengths.max():,} steps. Use a shorter window, a larger test share, or --test 0."
        )

    def part(stretches: list[tuple[int, int, int]]) -> Examples:
        starts, stops, owners = np.array(stretches).T
        apart = data.spanning(starts, stops - starts, data.keys[owners])
        return apart if is_series else apart.spanning(np.array([0]), np.array([len(apart.rows)]), data.keys[:1])

    return Split(part(trained), part(tested), "last", "rows", part(before) if is_series else None, was_by_class)


def _totals(codes: Array, size: int = 2) -> Array:
    counts = [np.bincount(block, minlength=size) for (block,) in blocks(codes)]
    return np.sum([np.pad(each, (0, max(map(len, counts)) - len(each))) for each in counts], axis=0)


def _lacks_a_class(counts: csr_array, held: int, share: float) -> bool:
    """With the last `held` rows of `counts` as the test: is a class not trained on, or a common one not tested?"""
    train, test = counts[:-held].sum(axis=0)[1:], counts[-held:].sum(axis=0)[1:]
    totals = train + test
    is_common = (10 * np.count_nonzero(totals) * totals >= totals.sum()) & (share * totals >= 3)
    return bool((((train == 0) & (totals > 1)) | ((test == 0) & is_common)).any())


def _ends_of_classes(codes: Array, share: float) -> Array:
    """The places at which the test begins and ends in turn, if it is the last `share` of each class."""
    totals = _totals(codes)
    left, edges, was_test = np.maximum(totals - np.round(share * totals), 1), [], False
    for rows in slices(len(codes), BLOCK_ROWS):
        block = codes[rows]
        if len(known := np.flatnonzero(block)):
            own = block[known]
            is_test = pd.Series(own).groupby(own).cumcount().to_numpy() >= left[own]
            edges += (rows.start + known[np.diff(is_test, prepend=was_test)]).tolist()
            left, was_test = left - np.bincount(own, minlength=len(left)), is_test[-1]
    return np.array(edges, int)


def _random_rows(data: Examples, codes: Array, share: float, random: np.random.Generator) -> Split:
    """Each class has its share. Each block of a long table gives its share too."""
    total = len(codes)
    count = _held_out(share, total)
    seed = int(random.integers(2**63)) if total > BLOCK_ROWS else None
    start = random.bit_generator.state

    def is_held(rows: slice) -> Array:
        random.bit_generator.state = start
        own = random if seed is None else np.random.default_rng([seed, rows.start])
        return _sample(codes[rows], count * rows.stop // total - count * rows.start // total, own)

    def numbers(rows: slice, is_test: bool, wanted: slice = slice(None)) -> Array:
        return rows.start + np.flatnonzero(is_held(rows) == is_test)[wanted]

    def part(is_test: bool) -> Array:
        readers = (partial(numbers, rows, is_test) for rows in slices(total, BLOCK_ROWS))
        return joined([made(len(read()), read, data.inputs.is_lazy) for read in readers])

    parts = [part(False), part(True)]
    if not data.inputs.is_lazy:
        is_test = _mended(data, np.isin(np.arange(total), parts[1]))
        parts = [np.flatnonzero(~is_test), np.flatnonzero(is_test)]
    _require_some(len(parts[1]), "rows")
    train, test = (data.taken(rows, [len(rows)], data.keys[:1]) for rows in parts)
    return Split(train, test, "random", "rows")


def _mended(data: Examples, is_test: Array) -> Array:
    """With a row of each category to train on, and with the copies of a row on the side of the first."""
    values, categories = data.inputs.values, data.inputs.categories
    for channel in np.flatnonzero(np.isin(data.inputs.names or (), channels_of(list(categories), categories))):
        if not values[~is_test, channel].any():
            is_test[values[:, channel].argmax()] = False
    frames = (pd.concat(map(pd.DataFrame, pair), axis=1, ignore_index=True) for pair in blocks(values, data.targets))
    hashes = np.concatenate([pd.util.hash_pandas_object(frame, index=False) for frame in frames])
    _, firsts, copies = np.unique(hashes, return_index=True, return_inverse=True)
    if not (_FEW_ROWS < len(firsts) < len(values) and is_test[firsts].any()):
        return is_test
    # Where no input tells most of the rows apart, they recur by chance, and will in later data too.
    distinct = np.sort(values[firsts[: block_length(values)]], axis=0)
    are_copies = 2 * np.count_nonzero(np.diff(distinct, axis=0), axis=0).max() > len(distinct)
    return is_test[firsts[copies]] if are_copies else is_test


def _sample(strata: Array, count: int, random: np.random.Generator) -> Array:
    """A random `count` of the items, in which each stratum has its share but keeps at least one."""
    order = random.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    is_first = np.concatenate([[True], strata[order][1:] != strata[order][:-1]])
    is_taken = np.zeros(len(strata), bool)
    is_taken[_evenly(order[~is_first], count)] = True
    return is_taken


def _evenly(items: Array, count: int) -> Array:
    count = min(count, len(items))
    return items[((np.arange(count) + 0.5) * len(items) / max(count, 1)).astype(int)]


def _require_some(count: int, unit: str) -> None:
    if not count:
        advice = checks.on_a_command(", --window to cut recordings into many, or --test 0")
        raise ValueError(f"Each class has only one of the {unit}, so none can be held out. Give more{advice}.")


def _held_out(share: float, total: int) -> int:
    if total < 2:
        raise ValueError("The data has one row, which is too few to train and test on.")
    return min(max(1, round(share * total)), total - 1)
