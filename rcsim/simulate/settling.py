"""The state that a constant input settles to, from which a new model's runs start."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from rcsim import progress
from rcsim.network import Array, Network, Pool, Scope, Spiking, without_bench
from rcsim.simulate.blocks import run_blocks

# Each run is twice as long as the last, while that still calms the state.
_LENGTHS = tuple(64 * 2**turn for turn in range(10))
# How far a step may move a settled state, as a share of its largest value.
_STILL = 1e-5


def with_start(network: Network, inputs: Array, outputs: Array | None = None, given: Collection[int] = ()) -> Network:
    """`inputs` is one raw row, and `outputs` one that is fed back. The stages with a `given` index start at zero.

    So does a network that never comes to rest, whose states swing widely anyway, and one with spikes or hardware.
    """
    if not network.state_size or network.externals or any(isinstance(stage, Spiking) for stage in network.stages):
        return network
    plain = without_bench(replace(network, start=None))
    assert isinstance(plain, Network)
    teacher = np.zeros(network.outputs) if outputs is None else network.output_scaling.apply(outputs)
    if (state := _settled(plain, inputs, teacher)) is None:
        return network
    settled = iter(np.split(state.astype(np.float64), plain.state_offsets[1:]))
    parts = [np.zeros(stage.state_size) if isinstance(stage, Scope) else next(settled) for stage in network.per_step]
    at_zero = {*given, *(index for index, stage in enumerate(network.stages) if isinstance(stage, Pool))}
    parts = [0 * part if index in at_zero else part for index, part in enumerate(parts)]
    start = np.concatenate([*parts, next(settled) * (not given)])
    return replace(network, start=start) if start.any() else network


def _settled(network: Network, inputs: Array, teacher: Array) -> Array | None:
    state, moved = network.start_state(), math.inf

    def run(steps: int) -> None:
        rows, taught = (np.broadcast_to(row, (steps, len(row))) for row in (inputs, teacher))
        for _ in run_blocks(network, rows, np.array([0, steps]), state, taught, in_order=True):
            pass

    with progress.listening(None):
        for length in _LENGTHS:
            try:
                run(length)
                before = state.copy()
                run(1)
            except ValueError:  # It diverges, which the run over the data will report with its step.
                return None
            earlier, moved, peak = moved, np.abs(state - before).max(), np.abs(state).max()
            if moved <= 4 * np.finfo(state.dtype).eps * peak or moved > 0.95 * earlier:
                break
    return state if moved <= _STILL * peak else None
