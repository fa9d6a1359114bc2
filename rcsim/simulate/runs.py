"""Whole runs over sequences, on the driver that suits the network."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from rcsim import checks, progress
from rcsim.kernels import dense
from rcsim.network import INPUT, AnyNetwork, Array, Dense, IntegerNetwork, Network
from rcsim.simulate import faults
from rcsim.simulate.blocks import run_blocks
from rcsim.simulate.external import BlockStepper
from rcsim.simulate.integer_stepper import IntegerStepper, Tally
from rcsim.simulate.noise import Noise
from rcsim.simulate.resources import share_rows
from rcsim.simulate.stepper import Stepper


def stepper_for(network: AnyNetwork, tally: Tally | None = None) -> Stepper | IntegerStepper | BlockStepper:
    if isinstance(network, IntegerNetwork):
        return IntegerStepper(network, tally)
    if network.externals:
        run = partial(outputs, network)
    elif network.pools_states:
        index, blank = network.readout_index - 1, np.zeros((network.outputs, network.hidden[-1].inputs))
        stages, wiring = (*network.stages[:index], Dense(blank, blank[:, 0])), network.wiring[: index + 1]
        run = partial(_pooled_steps, network, Stepper(replace(network, stages=stages, wiring=wiring, start=None)))
    else:
        return Stepper(network)
    return BlockStepper(network.inputs, network.outputs, network.start_state(), run)


def _pooled_steps(network: Network, layers: Stepper, inputs: Array, bounds: Array, state: Array) -> Array:
    """As `outputs` for one sequence. The step driver runs the `layers`, and the pooling and the readout follow here."""
    assert network.pool is not None
    size, values = len(layers.state), np.empty((len(inputs), network.pool.inputs), network.precision)
    layers.state[:] = state[:size]
    layers.run(inputs, values)
    state[:size] = layers.state
    pooled, readout = network.pool.advance(state[size:], values), network.readout
    return network.output_scaling.invert(pooled @ readout.weights.T + readout.bias)


def outputs(
    network: AnyNetwork,
    inputs: Array,
    bounds: Array,
    state: Array,
    teacher: Array | None = None,
    tally: Tally | None = None,
) -> Array:
    """The raw outputs, (steps, outputs) in float64. The arguments are those of `run_blocks`."""
    if isinstance(network, IntegerNetwork):
        stepper = IntegerStepper(network, tally)
        stepper.state[:] = state
        result = stepper.outputs(inputs, bounds, teacher)
        state[:] = stepper.state
        return result
    if network.has_feedback and teacher is None:
        return _run_free(network, inputs, bounds, state, None)
    result = np.tile(network.readout.bias, (len(inputs), 1))
    for rows, parts in features(network, inputs, bounds, state, teacher):
        _add_readout(network, parts, result[rows])
    with np.errstate(over="ignore"):
        result = network.output_scaling.invert(result)
    if (row := faults.first_bad_row(result)) is not None:
        raise faults.diverged(network, faults.place(row, bounds))
    return result


def features(
    network: AnyNetwork,
    inputs: Array,
    bounds: Array,
    state: Array,
    teacher: Array | None,
    tally: Tally | None = None,
    noise: Noise | None = None,
    reads: tuple[int, ...] = (),
) -> Iterator[tuple[slice, list[Array]]]:
    """Block by block, the rows and what the readout reads, or else `reads`. The others are as in `run_blocks`."""
    reads = reads or network.readout_reads
    if isinstance(network, IntegerNetwork):
        stepper = IntegerStepper(network, tally)
        stepper.state[:] = state
        for rows, values in stepper.values(reads, inputs, bounds, teacher):
            state[:] = stepper.state
            yield rows, [values]
    else:
        for block in run_blocks(network, inputs, bounds, state, teacher, noise=noise):
            yield block.rows, [block.signals[signal] for signal in reads]


def signals(network: AnyNetwork, inputs: Array, bounds: Array, count: int, tally: Tally | None = None) -> Array:
    """The first `count` signals that reach the readout, unpooled and side by side, from the start."""
    wanted = network.unpooled_reads[:count]
    edges = list(accumulate(map(network.width, wanted), initial=0))
    size = len(inputs) * edges[-1] * (4 if network.precision == "float32" else 8)
    checks.require_memory(size, "The result", "Give out= the path of a .npy file, or an HDF5 dataset.")
    if isinstance(network, IntegerNetwork):
        result = np.empty((len(inputs), edges[-1]))
        list(IntegerStepper(network, tally).values(wanted, inputs, bounds, None, into=result))
        return result
    state = network.start_state()
    if network.has_feedback:
        result = np.empty((len(inputs), network.readout.inputs), network.precision)
        _run_free(network, inputs, bounds, state, result)
        return result[:, : edges[-1]]
    result = np.empty((len(inputs), edges[-1]), network.precision)
    into = {wanted[0]: result} if count == 1 and wanted[0] != INPUT else {}
    for block in run_blocks(network, inputs, bounds, state, into=into):
        if not into:
            np.concatenate([block.signals[signal] for signal in wanted], axis=1, out=result[block.rows])
    return result


def _add_readout(network: Network, parts: list[Array], result: Array) -> None:
    weights = network.readout.weights.flatten()

    def work(rows: slice) -> None:
        column = 0
        for part in parts:
            values, sums = part[rows], result[rows]
            for piece in progress.pieces(len(sums), weights.size):
                dense.add_readout(weights, column, values[piece].ravel(), part.shape[1], sums[piece])
            column += part.shape[1]

    share_rows(work, len(result), weights.size)


def _run_free(network: Network, inputs: Array, bounds: Array, state: Array, kept: Array | None) -> Array:
    """A network with feedback, on its own outputs. `kept` gets what the readout reads."""
    stepper = Stepper(network)
    result = np.empty((len(inputs), network.outputs))
    for index, (start, stop) in enumerate(pairwise(bounds)):
        stepper.state[:] = network.start_state() if index else state
        name = f" of sequence {index}" if len(bounds) > 2 else ""
        result[start:stop] = stepper.run(inputs[start:stop], None if kept is None else kept[start:stop], name=name)
    state[:] = stepper.state
    return result
