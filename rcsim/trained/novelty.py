"""What a classifier's readout reads at each decision, and how novel that is."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from rcsim import simulate
from rcsim.data.sequences import Sequences
from rcsim.network import AnyNetwork, Array, Coding, IntegerNetwork, names
from rcsim.network.confidence import Novelty
from rcsim.network.rows import bounds_of, slices

# The most values that are held at a time.
_VALUES = 2**19


def from_the_start(novelty: Novelty, network: AnyNetwork, inputs: Sequences) -> Array:
    """The novelty's code for each decision."""
    blocks = _blocks(network, inputs)
    if pool := network.score_pool:
        # The mean of some codes is no code.
        return _codes(novelty, None, ([rows] for _, rows in pool.in_blocks(inputs.bounds, blocks)))
    return _codes(novelty, network, (signals for _, signals in blocks))


def from_a_state(novelty: Novelty, network: AnyNetwork, state: Array, rows: Array, ends: slice) -> Array:
    """The same for the steps `ends` among these rows, which continue a run."""
    is_end = np.zeros(len(rows), bool)
    is_end[ends] = True
    return _codes(novelty, network, ([features[is_end[some]]] for some, features in _stepped(network, state, rows)))


def _codes(novelty: Novelty, network: AnyNetwork | None, blocks: Iterable[list[Array]]) -> Array:
    return np.concatenate([np.empty(0, np.int64), *(novelty.codes(np.hstack(each), network) for each in blocks)])


def _blocks(network: AnyNetwork, inputs: Sequences) -> Iterator[tuple[slice, list[Array]]]:
    if not network.has_feedback:
        yield from simulate.features(network, inputs.values, inputs.bounds, network.start_state(), None)
        return
    for (start, _), rows in zip(pairwise(inputs.bounds.tolist()), inputs.parts(), strict=True):
        for some, features in _stepped(network, network.start_state(), rows):
            yield slice(start + some.start, start + some.stop), [features]


def _stepped(network: AnyNetwork, state: Array, rows: Array) -> Iterator[tuple[slice, Array]]:
    """For each step. Where the readout does not run, the row means nothing."""
    stepper = simulate.IntegerStepper(network) if isinstance(network, IntegerNetwork) else simulate.Stepper(network)
    stepper.state[:] = state
    for some in slices(len(rows), 1 + _VALUES // sum(stage.width for stage in network.stages)):
        count = some.stop - some.start
        if isinstance(stepper, simulate.IntegerStepper):
            trace, reads = stepper.trace(rows[some], bounds_of([count])), network.readout_reads
            offset, scale = Coding.side_by_side([stepper.network.codings[signal] for signal in reads])
            yield some, offset + scale * np.hstack([trace[names.signal_name(network, signal)] for signal in reads])
        else:
            stepper.run(rows[some], features := np.zeros((count, network.readout.inputs), network.precision))
            yield some, features
