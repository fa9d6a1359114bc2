"""A network without what only describes a bench: its `Scope` stages, and the DACs of its delay loops."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rcsim.network.integer_network import AnyNetwork
from rcsim.network.network import FEEDBACK, INPUT, Network
from rcsim.network.stages import DelayLoop, Scope, Stage

BENCH_NOTE = (
    "The delay line's noise, gain_drift, dac_bits and scope_bits describe a bench, and are left out: "
    "this is model.without_bench()."
)


def has_bench(network: AnyNetwork) -> bool:
    return any(isinstance(stage, Scope) or _has_dac(stage) for stage in network.stages)


def without_bench(network: AnyNetwork) -> AnyNetwork:
    """What read a `Scope` reads the first signal that the scope read."""
    if not isinstance(network, Network) or not has_bench(network):
        return network
    stages: list[Stage] = []
    wiring, renumbered = [], {INPUT: INPUT, FEEDBACK: FEEDBACK}
    for signal, (stage, reads) in enumerate(zip(network.stages, network.wiring, strict=True), 1):
        if isinstance(stage, Scope):
            renumbered[signal] = renumbered[reads[0]]
            continue
        stages.append(replace(stage, dac_bits=0, dac_low=0.0, dac_high=0.0) if isinstance(stage, DelayLoop) else stage)
        wiring.append(tuple(renumbered[source] for source in reads))
        renumbered[signal] = len(stages)
    start = network.start
    if start is not None:
        is_kept = [not isinstance(stage, Scope) for stage in network.stages] + [True]
        start = start[np.repeat(is_kept, np.diff([*network.state_offsets, len(start)]))]
    return replace(network, stages=tuple(stages), wiring=tuple(wiring), start=start)


def _has_dac(stage: object) -> bool:
    return isinstance(stage, DelayLoop) and stage.dac_bits > 0
