"""The Pool stage, which makes one decision of many steps, in floats and in integers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from rcsim import checks, limits
from rcsim.network.arrays import Array, require_state_fits
from rcsim.network.formats import Format, require_codes
from rcsim.network.pace import Pace
from rcsim.network.rows import block_length, bounds_of, slices, spans

# The kernels and the C runtime number them in this order. "positive" is the share of the steps above zero.
KINDS = ("mean", "last", "max", "std", "positive")
# Pooling a readout's scores in these ways is the same as pooling what it reads.
LINEAR = ("mean", "last")

# An integer sum lies in two values of the state, of which the lower has this many bits.
LIMB_BITS = 30
# Codes are cut to this many bits before they are squared.
SQUARED_BITS = 17
# The fraction bits of the factor that turns a count into a share.
SHARE_BITS = 24


@dataclass(frozen=True, eq=False)
class Pool:
    """Each of the `kinds` over the steps of a decision, side by side. A sequence's first `washout` steps are left out.

    A decision pools the last `window` steps, every `hop`, or without a window the sequence so far. All three count
    input samples. If it `is_gated`, the last input is not pooled, and only the rows in which that is above zero count.
    A decision without any row is all zeros.

    The state is a clock, and a slot for each decision that can be open: its count of rows, and then the `cells` of each
    kind, each with a value for every column. In floats, "std" has the mean and the sum of the squared deviations.
    """

    inputs: int
    kinds: tuple[str, ...]
    window: int | None = None
    hop: int | None = None
    washout: int = 0
    is_gated: bool = False

    can_diverge: ClassVar[bool] = False
    may_split_time: ClassVar[bool] = False
    cells: ClassVar[dict[str, int]] = dict.fromkeys(KINDS, 1) | {"std": 2}

    def __post_init__(self) -> None:
        checks.integer("inputs", self.inputs, 1 + checks.flag("is_gated", self.is_gated))
        checks.integer("the number of poolings", len(self.kinds), 1, len(KINDS))
        for kind in self.kinds:
            checks.choice("pool", kind, KINDS)
        checks.integer("washout", self.washout, 0, limits.STEPS)
        if self.window is not None or self.hop is not None:
            checks.integer("window", self.window, 1, limits.WINDOW)
            vars(self)["hop"] = self.window if self.hop is None else checks.integer("hop", self.hop, 1, limits.WINDOW)
        require_state_fits(self.state_size, "window, or raise hop")

    @property
    def columns(self) -> int:
        """Those that are pooled."""
        return self.inputs - self.is_gated

    @property
    def width(self) -> int:
        return self.columns * len(self.kinds)

    @property
    def pace(self) -> Pace:
        return Pace(self.window, self.hop or 1, self.washout)

    @property
    def slots(self) -> int:
        """Window k of a sequence is pooled in the slot k modulo this."""
        return -(-self.window // self.hop) if self.window and self.hop else 1

    @property
    def places(self) -> list[int]:
        """Where in a slot the cells of each kind start, and then its size."""
        return list(accumulate((self.cells[kind] * self.columns for kind in self.kinds), initial=1))

    @property
    def state_size(self) -> int:
        return 1 + self.slots * self.places[-1]

    @property
    def last_tick(self) -> int:
        """The clock counts the steps up to here. Then it stays or, with a window, goes back by all the slots' hops."""
        return self.washout + ((2 * self.slots - 1) * self.hop - 1 if self.hop else 0)

    @property
    def arithmetic(self) -> int:
        return self.slots * self.width

    @property
    def is_linear(self) -> bool:
        """Whether it can follow the readout, and pool its scores. Only such a one has the methods below."""
        return len(self.kinds) == 1 and self.kinds[0] in LINEAR and not (self.window or self.is_gated)

    def so_far(self, state: Array, rows: Array) -> Array:
        """Continues the mean of one sequence, whose `state` is its steps and its sums. The washout keeps its rows."""
        done, skipped = int(state[0]), min(max(0, self.washout - int(state[0])), len(rows))
        totals = np.add.accumulate(np.vstack([state[1:], rows[skipped:]]))
        state[0], state[1:] = done + len(rows), totals[-1]
        steps = np.arange(done + skipped, done + len(rows)) + 1 - self.washout
        return np.vstack([rows[:skipped], totals[1:] / steps[:, None]])

    def in_blocks(self, bounds: Array, blocks: Iterable[tuple[slice, list[Array]]]) -> Iterator[tuple[slice, Array]]:
        """From blocks of signals, the numbers and the decisions of the sequences that end in each block.

        A sequence that is no longer than the washout has none.
        """
        starts, stops = bounds[:-1] + self.washout, bounds[1:]
        starts, stops, carried = starts[starts < stops], stops[starts < stops], np.zeros(1)
        starts = stops - 1 if self.kinds == ("last",) else starts
        for rows, signals in blocks:
            some = slice(int(np.searchsorted(stops, rows.start, side="right")), int(np.searchsorted(starts, rows.stop)))
            if some.start < some.stop:
                firsts, ends = (np.clip(each[some] - rows.start, 0, len(signals[0])) for each in (starts, stops))
                counts = ends - firsts
                shares = np.repeat(1 / (stops - starts)[some], counts), spans(firsts, counts, False), bounds_of(counts)
                matrix = csr_array(shares, shape=(len(counts), len(signals[0])))
                values = np.hstack([matrix @ signal for signal in signals])
                values[0] += carried
                is_open = bool(stops[some.stop - 1] > rows.stop)
                carried = values[-1] if is_open else np.zeros(1)
                if done := len(values) - is_open:
                    yield slice(some.start, some.start + done), values[:done]

    def decisions(self, bounds: Array, values: Array) -> Array:
        """A row for each of these sequences. `values` may be read in blocks."""
        parts = ((rows, [values[rows]]) for rows in slices(len(values), block_length(values)))
        return np.vstack([np.empty((0, values.shape[1])), *(decided for _, decided in self.in_blocks(bounds, parts))])


@dataclass(frozen=True, eq=False)
class IntegerPool(Pool):
    """On codes in `format`, in which `zeros` has the highest code of each input that is not above zero.

    With n rows, and d = code - lowest for each, docs/fixed-point.md has what each kind sums and gives. The sums are
    exact, and "mean" and "std" keep each in two cells.
    """

    zeros: Array = field(kw_only=True)
    format: Format = field(kw_only=True)

    cells: ClassVar[dict[str, int]] = dict.fromkeys(KINDS, 1) | {"mean": 2, "std": 4}

    def __post_init__(self) -> None:
        super().__post_init__()
        require_codes("zeros", self.zeros, self.format, self.inputs)
        if self.format.highest >= 2**31:
            raise ValueError("A Pool cannot hold unsigned codes of 32 bits. Give 31 bits.")

    @property
    def cut(self) -> int:
        """The lowest bits of a code that "std" drops."""
        return max(self.format.word - SQUARED_BITS, 0)

    def state_limits(self) -> Array:
        """A row with the lowest code for each value of the state, and one with the highest."""
        rows, held_in, limb = self.window or limits.POOLED, self.format, (0, 2**LIMB_BITS - 1)
        word, code = held_in.word - self.cut, (held_in.lowest, held_in.highest)
        total, short, squares = ((0, (rows << bits) >> LIMB_BITS) for bits in (held_in.word, word, 2 * word))
        cells = {"mean": [limb, total], "std": [limb, short, limb, squares], "positive": [(0, rows)]}
        each = np.repeat([cell for kind in self.kinds for cell in cells.get(kind, [code])], self.columns, axis=0)
        return np.vstack([[0, self.last_tick], np.tile(np.vstack([[0, rows], each]), (self.slots, 1))]).T
