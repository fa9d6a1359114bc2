"""Puts a block of steps into the lanes of vectors: separate sequences, or pieces of one, seam by seam.

A reservoir forgets, so every piece first runs from the zero state. Then each piece whose seam is open starts
again from the state in which the piece before it ended, and overwrites its rows until it meets its own first
run. That costs one forgetting time, whatever that is. A block is handed on only when, at every seam, the
state in which a piece began equals the one in which its predecessor ended, to rounding error. Where that does
not come about, the rest runs in order.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rcsim.kernels import activations, lanes, packing, steps
from rcsim.kernels.vector import aligned_zeros, lanes_of
from rcsim.network import Array, DelayLoop, Recurrent
from rcsim.simulate.programs import filter_constants, per_object, stage_program
from rcsim.simulate.resources import may_split_time, run_threads

# Two runs that have forgotten their starts still differ by their own rounding, which grows with the number
# of connections. In epsilons of the largest value of the state, a gap this small ends a repair at once,
_MET = 6
# and this is the most that is ever accepted.
_SEAM = 32
# Repairs before giving up. Each carries the true state one piece further.
_REPAIRS = 3
# Steps in the shortest piece, and in each piece before a further group of lanes is opened for a thread.
_SHORTEST_PIECE = 96
_AMPLE_PIECE = 480
# A step of all lanes costs about as much as this many single steps.
_FEWEST_LANES = 4


@dataclass(frozen=True)
class _Plan:
    kernel: Callable[..., None]
    constants: tuple[Any, ...]
    scratch_rows: int
    # The squared weights by which the values of the state feed one another, unless all are of one kind.
    coupling: sparse.csr_array | None = None

    def ceiling(self, states: Array) -> Array:
        """The largest size that rounding can be relative to, for each value: that of the terms of its sum.

        Without it, a faint unit that nothing louder feeds could hide a slow memory below the others' noise.
        """
        if self.coupling is None:
            return np.full((1, 1), np.inf)
        with np.errstate(invalid="ignore", over="ignore"):
            squares = np.sort(np.square(states, dtype=np.float64), axis=1)[:, states.shape[1] // 2]
            return 16 * np.sqrt(squares + self.coupling @ squares)[:, None]


@per_object
def _plan(stage: Recurrent | DelayLoop, precision: str) -> _Plan:
    code = activations.NAMES.index
    constants: tuple[Any, ...]
    if isinstance(stage, Recurrent):
        drive = sparse.csr_array(np.column_stack([stage.bias, stage.input_weights]))
        tiles = packing.sparse_tiles(sparse.hstack([drive, stage.weights], format="csr"), precision)
        constants = (*tiles, float(stage.leak), code(stage.activation))
        return _Plan(lanes.recurrent_lanes, constants, stage.width + 1, stage.weights.power(2))
    constants = (
        np.ascontiguousarray(stage.input_gain * stage.mask, precision),
        stage.substeps,
        float(stage.phase),
        stage.blend,
        *filter_constants(stage, precision),
        code(stage.nonlinearity),
        float(stage.exponent),
    )
    return _Plan(
        lanes.delay_lanes, constants, max(lanes.CHUNK, stage.substeps) + stage.shift * stage.substeps + 1
    )


class LaneRunner:
    """Runs one stage over the successive blocks of a run."""

    def __init__(self, stage: Recurrent | DelayLoop, precision: str) -> None:
        self.stage = stage
        self.precision = precision
        self.splits_time = may_split_time()

    def run(self, inputs: Array, resets: Array, state: Array, outputs: Array) -> None:
        """Fills `outputs`, and leaves in `state` the state after the last row."""
        cuts = self._cuts(resets)
        if np.diff(cuts).max() * _FEWEST_LANES > len(inputs):
            program = stage_program(self.stage, self.precision)
            work = program.new_work()
            work[: len(state)] = state
            steps.run_stage(
                program.operations, program.integers, program.reals, work, inputs, resets, outputs
            )
            state[:] = work[: len(state)]
        elif (done := self._run_pieces(inputs, resets, state, outputs, cuts)) < len(inputs):
            self.splits_time = False
            self.run(inputs[done:], resets[done:], state, outputs[done:])

    def _cuts(self, resets: Array) -> Array:
        """Where the pieces start, and the last one ends. The number of threads plays no part."""
        rows, width = len(resets), lanes_of(self.precision)
        starts = np.unique(np.concatenate([[0], np.flatnonzero(resets), [rows]]))
        groups = 2 ** (max(1, rows // (width * _AMPLE_PIECE)).bit_length() - 1)
        count = min(groups * width, max(len(starts) - 1, rows // _SHORTEST_PIECE))
        even = np.arange(count + 1) * rows // count
        nearest = starts[np.searchsorted((starts[:-1] + starts[1:]) / 2, even)]
        is_close = np.abs(nearest - even) <= max(rows // count // 8, _SHORTEST_PIECE // 2)
        return np.unique(np.where(is_close, nearest, even) if self.splits_time else nearest)

    def _run_pieces(self, inputs: Array, resets: Array, state: Array, outputs: Array, cuts: Array) -> int:
        """Returns how many rows are proved right, and leaves the state after them in `state`."""
        count, width = len(cuts) - 1, lanes_of(self.precision)
        is_seam = ~resets[cuts[:-1]]
        is_seam[0] = False
        begins = np.zeros((len(state), count), self.precision)
        begins[:, 0] = state
        ends = np.empty_like(begins)
        plan = _plan(self.stage, self.precision)
        shares = [slice(first, first + width) for first in range(0, count, width)]
        groups = [
            _Group(plan, inputs, resets, outputs, cuts[share.start : share.stop + 1], ends[:, share])
            for share in shares
        ]
        pending = np.ones(count, bool)

        def advance(index: int) -> None:
            groups[index].run(begins[:, shares[index]], pending[shares[index]], marked=bool(is_seam.any()))

        for _ in range(1 + _REPAIRS):
            run_threads(advance, [index for index, share in enumerate(shares) if pending[share].any()])
            before = np.roll(ends, 1, axis=1)
            pending[:] = is_seam & ~(_gap(begins, before, plan.ceiling(ends)) <= _SEAM)
            if not pending.any():
                state[:] = ends[:, -1]
                return len(inputs)
            begins[:, pending] = before[:, pending]
        first_open = int(np.argmax(pending))
        state[:] = ends[:, first_open - 1]
        return int(cuts[first_open])


class _Group:
    """One vector of lanes. It remembers its states at a few steps, at which a repair can see that it is done."""

    def __init__(
        self, plan: _Plan, inputs: Array, resets: Array, outputs: Array, cuts: Array, ends: Array
    ) -> None:
        self.plan = plan
        self.ends = ends
        self.lengths = np.diff(cuts)
        self.seen: dict[int, Array] = {}
        width, first = lanes_of(ends.dtype), 1 + inputs.shape[1]
        memory = aligned_zeros((first + len(ends) + plan.scratch_rows, width), ends.dtype)
        memory[0] = 1
        self.state = memory[first : first + len(ends), : len(self.lengths)]
        starts, lengths, cursors = np.zeros((3, width), np.int64)
        starts[: len(self.lengths)] = cuts[:-1]
        lane_ends = np.zeros((len(ends), width), ends.dtype)
        self.runs = lanes.Runs(inputs, resets, outputs, starts, lengths, cursors, lane_ends, memory)

    def run(self, begins: Array, pending: Array, marked: bool) -> None:
        count = len(pending)
        lengths = self.runs.lengths[:count]
        lengths[:] = self.lengths * pending
        self.state[:] = begins
        ceiling = self.plan.ceiling(self.ends) if self.seen else None
        done, longest, allowed = 0, int(lengths.max()), _MET
        while done < longest:
            mark = min(done + max(16, done // 4), longest) if marked else longest
            self.plan.kernel(self.runs, done, mark, *self.plan.constants)
            if mark == longest:
                break
            done, running = mark, lengths > mark
            if ceiling is None:
                self.seen[mark] = self.state.copy()
                continue
            gap = _gap(self.state, self.seen[mark], ceiling)[running].max()
            np.copyto(self.seen[mark], self.state, where=running)
            if gap <= allowed:
                break
            # Close for a second time: what is left is rounding, and will shrink no further.
            allowed = _SEAM if gap <= _SEAM else _MET
        self.ends[:] = self.runs.ends[:, :count]


def _gap(first: Array, second: Array, ceiling: Array) -> Array:
    """For each lane, how many epsilons two states of (values, lanes) lie apart. NaN if either is not finite."""
    info = np.finfo(first.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        size = np.minimum(np.abs(second).max(axis=0), ceiling.astype(first.dtype))
        return (np.abs(first - second) / np.maximum(size, info.tiny)).max(axis=0) / info.eps
