"""The block driver's `Pool`, which makes only the decisions: those at the ends of windows, or of sequences."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array, eye_array

from rcsim import progress
from rcsim.kernels import spans
from rcsim.kernels.vector import aligned_zeros
from rcsim.network import Array, Dense, Network, Pool
from rcsim.network.pooling import KINDS
from rcsim.network.rows import bounds_of
from rcsim.simulate.resources import share_rows

# Sums of no more terms on average are made as they are pooled, if their activation only sets a least value.
_FEW_TERMS, _LEAST = 8, {"identity": -np.inf, "relu": 0.0}


@dataclass(frozen=True)
class _Part:
    """The pooled columns from `column` on, as `sums` of some signals."""

    reads: tuple[int, ...]
    sums: spans.Sums
    column: int
    # Of each decision that an earlier block left open.
    tallies: dict[int, Array] = field(default_factory=dict)

    def room(self, rows: Array) -> tuple[Array, Array]:
        tile = aligned_zeros((rows.shape[1] + 1, spans.STRETCH), rows.dtype)
        return tile, np.zeros((spans.TALLIES, len(self.sums.bias)))


class PoolRunner:
    """Pools the successive blocks of a run. It makes the signals in `fused` itself, unless they are `wanted`."""

    def __init__(self, network: Network, pool: Pool, bounds: Array, wanted: Collection[int]) -> None:
        reads = network.wiring[network.pool_index]
        self._pool, self._gate, self._kinds = pool, reads[-1], np.array([KINDS.index(kind) for kind in pool.kinds])
        self._taken, self._made = network.pace(network.pool_index).over(bounds), pool.pace.over(bounds)
        self._parts: list[_Part] = []
        self._counts: dict[int, int] = {}
        self.fused: set[int] = set()
        others = {*wanted, *(each for at, own in enumerate(network.wiring) if at != network.pool_index for each in own)}
        for signal, column in zip(network.unpooled_reads, bounds_of([*map(network.width, reads)]), strict=False):
            stage = network.stages[signal - 1] if signal else None
            if signal not in others and isinstance(stage, Dense) and (sums := _few_terms(stage, network.precision)):
                self._parts.append(_Part(network.wiring[signal - 1], sums, int(column)))
                self.fused.add(signal)
            else:
                copies = eye_array(width := network.width(signal), format="csr")
                self._parts.append(
                    _Part((signal,), _sums(copies, np.zeros(width), -np.inf, network.precision), int(column))
                )

    def run(self, steps: slice, signals: Mapping[int, Array]) -> Array:
        """The decisions that end in these steps."""
        numbers, ended = self._made.open_in(steps), self._made.ending_in(steps)
        numbers = slice(numbers.start, max(numbers.stop, ended.stop))
        edges = np.column_stack(self._made.spans(numbers)) - steps.start
        is_whole = (edges[:, 0] >= 0) & (edges[:, 1] <= steps.stop - steps.start)
        # From here on the edges count the rows that are pooled.
        times = self._taken.last_steps(steps)
        is_loud = signals[self._gate][:, -1] > 0 if self._pool.is_gated else slice(None)
        edges, whole = np.searchsorted(times[is_loud], edges), np.flatnonzero(is_whole)
        outputs = np.empty((ended.stop - ended.start, self._pool.width), signals[self._parts[0].reads[0]].dtype)
        for part in self._parts:
            rows = np.hstack([signals[each] for each in part.reads]) if part.reads[1:] else signals[part.reads[0]]
            rows = np.ascontiguousarray(rows[is_loud])
            if len(whole):
                self._pool_whole(part, rows, edges[whole], outputs[whole[0] : whole[-1] + 1])
            tile, tallies = part.room(rows)
            for at in np.flatnonzero(~is_whole).tolist():
                (start, stop), number = edges[at], numbers.start + at
                count, own = self._counts.get(number, 0), part.tallies.setdefault(number, tallies.copy())
                spans.add_span(part.sums, rows[start:stop], self._kinds, not count, tile, own)
                if at < len(outputs):
                    del part.tallies[number]
                    spans.finish(self._kinds, own, count + stop - start, self._pool.columns, outputs[at, part.column :])
        left = range(len(outputs), len(edges))
        self._counts = {
            numbers.start + at: self._counts.get(numbers.start + at, 0) + int(np.ptp(edges[at])) for at in left
        }
        return outputs

    def _pool_whole(self, part: _Part, rows: Array, edges: Array, outputs: Array) -> None:
        effort = (len(part.sums.entries) // 8 + rows.shape[1] + 1) * (16 + int(np.diff(edges).mean()))

        def work(share: slice) -> None:
            room, own, made = part.room(rows), edges[share], outputs[share]
            for piece in progress.pieces(len(own), effort):
                spans.pool_spans(part.sums, rows, own[piece], self._kinds, part.column, *room, made[piece])

        share_rows(work, len(edges), 4 * effort)


def _few_terms(stage: Dense, precision: str) -> spans.Sums | None:
    terms = np.count_nonzero(stage.weights) if stage.sparse is None else stage.sparse.nnz
    if stage.activation not in _LEAST or stage.gain != 1 or terms > _FEW_TERMS * stage.width:
        return None
    matrix = csr_array(stage.weights) if stage.sparse is None else stage.sparse
    return _sums(matrix, stage.bias, _LEAST[stage.activation], precision)


def _sums(matrix: csr_array, bias: Array, least: float, precision: str) -> spans.Sums:
    ends, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    return spans.Sums(
        bias.astype(precision), ends, columns, matrix.data.astype(precision), least, bool((np.diff(ends) == 3).all())
    )
