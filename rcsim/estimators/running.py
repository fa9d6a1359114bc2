"""A fitted network's run over sequences: at once or, for inputs that are read in blocks, as its rows are asked for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from rcsim import progress, simulate
from rcsim.data.sequences import Sequences
from rcsim.estimators import hardware, overflows
from rcsim.network import AnyNetwork, Array, Network
from rcsim.network.rows import tiled

# Long enough for a block's seams to cost little.
_MOST_ROWS = 2**16
_MOST_VALUES = 2**22

# (inputs, bounds, state, tally=): the result for those rows. The state follows the run.
Run = Callable[..., Array]


def outputs(network: AnyNetwork, inputs: Sequences, washout: int) -> Array:
    """The raw outputs."""
    if inputs.is_lazy:
        return _in_blocks(partial(simulate.outputs, network), network, inputs, washout, network.outputs)
    with overflows.reported(network, washout) as tally:
        return simulate.outputs(network, inputs.values, inputs.bounds, network.start_state(), tally=tally)


def signals(network: AnyNetwork, inputs: Sequences, count: int, washout: int) -> Array:
    """The first `count` signals that the readout reads, side by side. Measured states have their offsets again."""
    if inputs.is_lazy:
        width = sum(map(network.width, network.wiring[-1][:count]))
        values = _in_blocks(partial(_features, network, width), network, inputs, washout, width)
    else:
        with overflows.reported(network, washout) as tally:
            values = simulate.signals(network, inputs.values, inputs.bounds, count, tally)
    return hardware.as_measured(network, values)


def _features(
    network: AnyNetwork, width: int, inputs: Array, bounds: Array, state: Array, tally: simulate.Tally
) -> Array:
    if not (isinstance(network, Network) and network.has_feedback):
        blocks = simulate.features(network, inputs, bounds, state, None, tally)
        return np.vstack([np.hstack(parts)[:, :width] for _, parts in blocks])
    stepper, result = simulate.Stepper(network), np.empty((len(inputs), network.readout.inputs), network.precision)
    for start, stop in pairwise(bounds):
        stepper.state[:] = network.start_state() if start else state
        stepper.run(inputs[start:stop], result[start:stop])
    state[:] = stepper.state
    return result[:, :width]


def _in_blocks(run: Run, network: AnyNetwork, inputs: Sequences, washout: int, width: int) -> Array:
    """A block can only follow the one before it, so reading backwards starts the run again."""
    total = len(inputs.values)
    count = -(-total // max(1, min(_MOST_ROWS, _MOST_VALUES // max(width, inputs.channels))))
    step, state, tally, done = -(-total // count), network.start_state(), simulate.Tally(network, washout), 0

    def tile(wanted: slice) -> Array:
        nonlocal done
        if wanted.start < done:
            done = 0
            tally.clear()
        while True:
            rows = slice(done, min(done + step, total))
            values, bounds = inputs.block(rows)
            try:
                with progress.listening(None):
                    result = run(values, bounds, overflows.resumed(network, state, tally, inputs, rows), tally=tally)
            except ValueError as error:
                raise ValueError(f"{error} That is counted from row {done:,} of the data.") if done else error from None
            done = rows.stop
            progress.report(done, total)
            if done == total:
                overflows.warn_of(network, tally.counts)
            if rows.start == wanted.start:
                return result

    return tiled(total, step, tile)
