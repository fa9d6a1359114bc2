"""Finding where a fixed-point device first leaves the simulator, by the signals inside it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from rcsim import simulate
from rcsim.data.sequences import bounds_of
from rcsim.network import Array, IntegerNetwork, names

_BLOCK = 1024


def first_difference(device: Any, network: IntegerNetwork, sequence: Array, is_known: bool) -> tuple[int, str] | None:
    """The step and the name of the first inner signal that differs.

    The device has just run the sequence. Unless a difference `is_known`, its last step decides whether the device
    runs it again, step by step.
    """
    last = None if is_known else _differing(device, network, deque(_traces(network, sequence), 1)[0], -1)
    if not is_known and last is None:
        return None
    device.reset()
    for number, trace in enumerate(_traces(network, sequence)):
        for row in range(len(trace["inputs"])):
            step = number * _BLOCK + row
            device.run(sequence[step : step + 1].copy())
            if name := _differing(device, network, trace, row):
                return step, name
    # A fault that does not repeat still counts.
    return None if last is None else (len(sequence) - 1, last)


def _traces(network: IntegerNetwork, sequence: Array) -> Iterator[dict[str, Array]]:
    stepper = simulate.IntegerStepper(network)
    for start in range(0, len(sequence), _BLOCK):
        block = sequence[start : start + _BLOCK]
        yield stepper.trace(block, bounds_of([len(block)]))


def _differing(device: Any, network: IntegerNetwork, trace: dict[str, Array], row: int) -> str | None:
    for signal, codes in sorted(device.signals().items()):
        # A device without a hash may hold a model of another shape.
        name = names.signal_name(network, signal) if signal < len(network.per_step) else ""
        if name not in trace or len(codes) != trace[name].shape[1]:
            return f"the shape of {name or 'the network'}"
        # The words on a device have 32 bits, with or without a sign.
        for index in np.flatnonzero((codes - trace[name][row]) % 2**32):
            return f"{name}[{index}]"
    return None
