"""The Pool stage, which makes one decision of many steps, and the kinds of pooling."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from rcsim import checks, limits
from rcsim.network.arrays import Array, require_state_fits
from rcsim.network.rows import block_length, bounds_of, slices, spans

# A float32 state counts exactly up to here.
_MOST_STEPS = 2**24 - 1


@dataclass(frozen=True)
class Kind:
    """One way to pool each column. A decision can be made in parts, as its steps come block by block."""

    # Whether pooling a readout's scores is the same as pooling what it reads.
    is_linear: bool
    # Whether it must know the number of its steps, and not only that there has been one.
    counts_steps: bool
    # (rows, starts, stops, steps): for each decision of so many steps, the part that its rows from start to stop make.
    parts: Callable[[Array, Array, Array, Array], Array]
    # An earlier and a later part as one.
    joined: Callable[[Array, Array], Array]
    # (accumulators, rows, the steps so far at each): the pooling so far at each row, and the next accumulators.
    # At step 1 the accumulators mean nothing yet.
    running: Callable[[Array, Array, Array], tuple[Array, Array]]


def _parts_of_means(rows: Array, starts: Array, stops: Array, steps: Array) -> Array:
    counts = stops - starts
    shares = np.repeat(1 / steps, counts), spans(starts, counts, is_lazy=False), bounds_of(counts)
    return csr_array(shares, shape=(len(starts), len(rows))) @ rows


def _running_means(total: Array, rows: Array, steps: Array) -> tuple[Array, Array]:
    totals = np.add.accumulate(rows, dtype=np.float64)
    if steps[0] > 1:
        totals += total
    return totals / steps[:, None], totals[-1]


def _maxima(rows: Array, starts: Array, stops: Array, steps: Array) -> Array:
    return np.array([rows[start:stop].max(axis=0) for start, stop in zip(starts, stops, strict=True)])


def _running_maxima(largest: Array, rows: Array, steps: Array) -> tuple[Array, Array]:
    maxima = np.maximum.accumulate(rows)
    if steps[0] > 1:
        np.maximum(maxima, largest, out=maxima)
    return maxima, maxima[-1]


KINDS = {
    "mean": Kind(is_linear=True, counts_steps=True, parts=_parts_of_means, joined=np.add, running=_running_means),
    "last": Kind(
        is_linear=True,
        counts_steps=False,
        parts=lambda rows, starts, stops, steps: rows[stops - 1],
        joined=lambda earlier, later: later,
        running=lambda latest, rows, steps: (rows, rows[-1]),
    ),
    "max": Kind(is_linear=False, counts_steps=False, parts=_maxima, joined=np.maximum, running=_running_maxima),
}


@dataclass(frozen=True, eq=False)
class Pool:
    """Each of the `kinds` over the steps of a decision, side by side. A sequence's first `washout` steps are left out.

    A decision pools the last `window` steps, every `hop`, or without a window the whole sequence. The state is a count
    of the steps, which stops where no more need to be told apart, and the accumulators of each decision that is open.
    """

    inputs: int
    kinds: tuple[str, ...]
    window: int | None = None
    hop: int | None = None
    washout: int = 0

    can_diverge: ClassVar[bool] = False
    may_split_time: ClassVar[bool] = False

    def __post_init__(self) -> None:
        checks.integer("inputs", self.inputs)
        checks.integer("the number of poolings", len(self.kinds))
        for kind in self.kinds:
            checks.choice("pool", kind, KINDS)
        checks.integer("washout", self.washout, 0, limits.STEPS if self.is_linear else _MOST_STEPS)
        if self.window is not None or self.hop is not None:
            checks.integer("window", self.window)
            vars(self)["hop"] = self.window if self.hop is None else checks.integer("hop", self.hop)
        require_state_fits(self.state_size, "window, or raise hop")

    @property
    def width(self) -> int:
        return self.inputs * len(self.kinds)

    @property
    def state_size(self) -> int:
        return 1 + self._open_decisions * self.width

    @property
    def arithmetic(self) -> int:
        return self.width

    @property
    def is_linear(self) -> bool:
        """Whether it can follow the readout, and pool its scores."""
        return len(self.kinds) == 1 and KINDS[self.kinds[0]].is_linear

    def advance(self, state: Array, rows: Array) -> Array:
        """Continues one sequence, and gives the decisions whose windows end in these rows. `state` follows.

        Without a window any step may be the last, so each gives the decision so far; in the washout, its own inputs.
        """
        done, accumulators = int(state[0]), state[1:].reshape(-1, len(self.kinds), self.inputs)
        state[0] = done + len(rows)
        if self.window and self.hop:
            first = max(0, (done - self.washout - self.window) // self.hop + 1)
            starts = np.arange(self.washout + first * self.hop - done, len(rows), self.hop)
            return self._decisions(accumulators, first, starts, starts + self.window, [rows])
        if not any(KINDS[kind].counts_steps for kind in self.kinds):
            state[0] = min(done + len(rows), self.washout + 1)
        skipped, parts = min(max(0, self.washout - done), len(rows)), []
        if skipped == len(rows):
            accumulators[0] = rows[-1] if skipped else accumulators[0]  # On a device, they are the output.
            return np.tile(rows, len(self.kinds))
        steps = np.arange(done + skipped + 1 - self.washout, done + len(rows) + 1 - self.washout)
        for index, kind in enumerate(self.kinds):
            so_far, accumulators[0, index] = KINDS[kind].running(accumulators[0, index], rows[skipped:], steps)
            parts.append(np.concatenate([rows[:skipped], so_far]) if skipped else so_far)
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def in_blocks(self, bounds: Array, blocks: Iterable[tuple[slice, list[Array]]]) -> Iterator[tuple[slice, Array]]:
        """From blocks of signals over whole sequences, the decisions that end in each block, and their numbers.

        Columns are pooled on their own, so the signals may have any width.
        """
        starts, stops = self._spans(bounds)
        accumulators = None
        for rows, signals in blocks:
            if accumulators is None:
                width = sum(signal.shape[1] for signal in signals)
                accumulators = np.zeros((self._open_decisions, len(self.kinds), width))
            first, last = int(np.searchsorted(stops, rows.start, side="right")), np.searchsorted(starts, rows.stop)
            own = starts[first:last] - rows.start, stops[first:last] - rows.start
            if len(values := self._decisions(accumulators, first, *own, signals)):
                yield slice(first, first + len(values)), values

    def decisions(self, bounds: Array, values: Array) -> Array:
        """A row for each decision in these sequences. `values` may be read in blocks."""
        parts = ((rows, [values[rows]]) for rows in slices(len(values), block_length(values)))
        none = np.empty((0, len(self.kinds) * values.shape[1]))
        return np.vstack([none, *(decided for _, decided in self.in_blocks(bounds, parts))])

    def _spans(self, bounds: Array) -> tuple[Array, Array]:
        """The row at which each decision starts, and the one after its last. A sequence that is too short has none."""
        starts, stops = bounds[:-1] + self.washout, bounds[1:]
        if not (self.window and self.hop):
            return starts[starts < stops], stops[starts < stops]
        counts = np.maximum((stops - starts - self.window) // self.hop + 1, 0)
        starts = np.repeat(starts, counts) + self.hop * spans(np.zeros_like(counts), counts, is_lazy=False)
        return starts, starts + self.window

    @property
    def _open_decisions(self) -> int:
        return -(-self.window // self.hop) if self.window and self.hop else 1

    def _decisions(
        self, accumulators: Array, first: int, starts: Array, stops: Array, signals: Sequence[Array]
    ) -> Array:
        """Those that end in this block, of the decisions from number `first` on. The rows count from its start."""
        length, (slots, _, width) = len(signals[0]), accumulators.shape
        if not (len(starts) and length):
            return np.empty((0, len(self.kinds) * width))
        values = np.empty((len(starts), len(self.kinds), width))
        within = np.maximum(starts, 0), np.minimum(stops, length), stops - starts
        places, is_begun, is_open = (first + np.arange(len(starts))) % slots, starts < 0, stops > length
        for index, kind in enumerate(KINDS[name] for name in self.kinds):
            values[:, index] = np.hstack([kind.parts(signal, *within) for signal in signals])
            values[is_begun, index] = kind.joined(accumulators[places[is_begun], index], values[is_begun, index])
        accumulators[places[is_open]] = values[is_open]
        return values.reshape(len(values), -1)[~is_open]
