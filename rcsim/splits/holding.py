"""The ways to hold out a test part: whole groups or recordings, the last rows, or rows at random."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rcsim import checks
from rcsim.data.examples import Examples
from rcsim.data.labels import UNKNOWN
from rcsim.network import Array
from rcsim.network.rows import BLOCK_ROWS, block_length, blocks, cut, made, mapped, numbers_where, slices
from rcsim.network.signature import channels_of
from rcsim.splits import units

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
        told = f"trained on {train:,} {self.unit}, {held[self.kind]}{', class by class' if self.by_class else ''}"
        if self.test is None or not (count := len(self.test.groups_present())):
            return told
        return f"{told}, which are {count:,} of the {count + len(self.train.groups_present()):,} groups"


def whole_groups(
    data: Examples, is_long: Array, share: float, kind: str | None, random: np.random.Generator, is_ordered: bool
) -> Split:
    """By default at random, but the last ones where they follow each other within a series."""
    pieces = data.cut_at_groups()
    starts, groups, weights = pieces.inputs.bounds[:-1], pieces.sequence_groups(), pieces.sequence_weights()
    assert groups is not None
    owners = np.searchsorted(data.inputs.bounds, starts, side="right") - 1
    recordings = units.Recordings.of(replace(pieces, keys=groups), is_long[owners] & (weights is None or weights > 0))
    if np.count_nonzero(recordings.strata) < 2:
        raise ValueError(
            "Only one group has rows to train or test on here, so none can be held out. A test part takes at least "
            "one group, and a study's validation part another. Give more groups."
        )
    kind = kind or ("last" if is_ordered and len(pieces) > len(data) else "random")
    held, by_class = _held(recordings, share, kind, random, are_serial=False)
    _require_some(len(held), "groups")
    # Neighbours on the same side are joined again.
    is_held = np.isin(recordings.owners, held)
    firsts = np.flatnonzero(np.diff(is_held, prepend=~is_held[0]) | (np.diff(owners, prepend=-1) > 0))
    starts, owners, is_held = starts[firsts], owners[firsts], is_held[firsts]
    lengths, is_test = np.diff(starts, append=len(data.rows)), is_held & is_long[owners]
    train, test = (data.spanning(starts[own], lengths[own], data.keys[owners[own]]) for own in (~is_held, is_test))
    if len(starts) == len(data):
        return Split(train, test, kind, "sequences", by_class=by_class)
    if not is_ordered:
        return Split(_as_one(train), _as_one(test), kind, "rows", by_class=by_class)
    before = np.minimum(starts - data.inputs.bounds[owners], _WARMUP_ROWS)[is_test]
    warmup = data.spanning(starts[is_test] - before, before, test.keys) if before.all() else None
    return Split(train, test, kind, "rows", warmup, by_class)


def whole_recordings(
    data: Examples,
    recordings: units.Recordings,
    is_long: Array,
    share: float,
    kind: str | None,
    random: np.random.Generator,
    are_serial: bool,
) -> Split:
    """Only the long sequences are tested on. Of those that `are_serial`, the test is the end of each class."""
    held, by_class = _held(recordings, share, kind, random, are_serial)
    _require_some(len(held), "sequences")
    is_trained = ~np.isin(recordings.owners, held)
    is_test = ~is_trained & is_long
    if are_serial and not data.inputs.is_lazy:
        is_trained &= ~_overlap_the_test(data.inputs.parts(), is_test)
    train, test = data.chosen(np.flatnonzero(is_trained)), data.chosen(np.flatnonzero(is_test))
    return Split(train, test, "last" if by_class else kind or "random", "sequences", by_class=by_class)


def _held(
    recordings: units.Recordings, share: float, kind: str | None, random: np.random.Generator, are_serial: bool
) -> tuple[Array, bool]:
    """The recordings to test on, and whether those are the last of each class."""
    strata = recordings.strata
    usable = np.flatnonzero(strata)
    count = _held_out(share, len(usable))
    trained, tested = (recordings.counts[some].sum(axis=0) for some in (usable[:-count], usable[-count:]))
    if are_serial or (kind == "last" and _lacks_a_class(trained, tested, share)):
        held, spare = usable[_are_last(strata[usable], share)], recordings.spare(usable)
        return np.intersect1d(held, spare) if len(held) else spare[-count:], True
    if kind == "last":
        return usable[-count:], False
    return _evenly(recordings.spare(usable[units.shuffled(strata[usable], random)]), count), False


def _as_one(data: Examples) -> Examples:
    return data.spanning(np.array([0]), np.array([len(data.rows)]), data.keys[:1])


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


def last_rows(data: Examples, is_long: Array, share: float, window: int, is_series: bool, by_class: bool) -> Split:
    """The end of each sequence. Where that is to be, or lacks a class, the end of each class within the sequence."""
    trained: list[tuple[int, int, int]] = []
    tested: list[tuple[int, int, int]] = []
    before: list[tuple[int, int, int]] = []
    strata, was_by_class = _strata(data), False
    for index, (first, length) in enumerate(zip(data.inputs.bounds, data.inputs.lengths, strict=False)):
        own, edges = cut(strata, first, first + length), []
        if is_long[index] and (length > 1 or len(data) == 1):
            held = _held_out(share, length)
            edges = [length - held]
            totals, ending = (_totals(part, data) for part in (own, cut(own, length - held, length)))
            is_due = by_class or _lacks_a_class(totals - ending, ending, share)
            if is_due and len(ends := _ends_of_classes(own, share)):
                edges, was_by_class = ends.tolist(), was_by_class or bool(np.count_nonzero(totals) > 1)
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
        return apart if is_series else _as_one(apart)

    return Split(part(trained), part(tested), "last", "rows", part(before) if is_series else None, was_by_class)


def _strata(data: Examples) -> Array:
    """For each row, 0 where its target is missing, and otherwise its class from 1 up."""
    return mapped(lambda some: some - UNKNOWN, data.labels)


def _totals(strata: Array, data: Examples) -> Array:
    """How many of these rows each class of the data has."""
    size = 1 + data.label_counts.shape[1]
    return np.sum([np.bincount(block, minlength=size)[1:] for (block,) in blocks(strata)], axis=0)


def _lacks_a_class(train: Array, test: Array, share: float) -> bool:
    """With so many rows of each class in the two parts: is a class not trained on, or a common one not tested?"""
    totals = train + test
    is_common = (10 * np.count_nonzero(totals) * totals >= totals.sum()) & (share * totals >= 3)
    return bool((((train == 0) & (totals > 1)) | ((test == 0) & is_common)).any())


def _are_last(strata: Array, share: float) -> Array:
    """Whether each unit is in the last `share` of its stratum. The first of a stratum never is."""
    return units.by_rank(strata, lambda rank, size: rank >= np.maximum(size - np.round(share * size), 1))


def _ends_of_classes(strata: Array, share: float) -> Array:
    """The rows at which the test begins and ends in turn, if it is the last `share` of each class."""
    are_last, edges, was_test = _are_last(strata, share), [], False
    for rows in slices(len(strata), BLOCK_ROWS):
        if len(known := np.flatnonzero(strata[rows])):
            is_test = are_last[rows][known]
            edges += (rows.start + known[np.diff(is_test, prepend=was_test)]).tolist()
            was_test = is_test[-1]
    return np.array(edges, int)


def random_rows(data: Examples, share: float, random: np.random.Generator) -> Split:
    """Each class has its share, but keeps a row to train on. Each block of a long table gives its share too."""
    strata, total = _strata(data), len(data.targets)
    count = _held_out(share, total)

    def sample(order: Array, rows: slice) -> Array:
        spare, is_taken = order[1:][np.diff(strata[rows][order]) == 0], np.zeros(len(order), bool)
        is_taken[_evenly(spare, count * rows.stop // total - count * rows.start // total)] = True
        return is_taken

    is_test = units.at_random(strata, random, sample)
    is_test = made(total, is_test.__getitem__) if data.inputs.is_lazy else _mended(data, is_test[:])
    parts = numbers_where(np.logical_not, is_test), numbers_where(np.asarray, is_test)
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
