"""Running a stage that is hardware, whose state cannot be copied or set."""

from __future__ import annotations

import threading
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from rcsim.network import Array, External
from rcsim.network.device import acquiring_as, answer_of, judged_by
from rcsim.simulate.stepper import OPEN_LOOP, no_limits

# A level of more spreads than this would cost float32 the digits that matter.
_HIGH_LEVEL = 100
_ROWS_TO_JUDGE = 20

_lock = threading.RLock()
# The number of each device's latest run, by the device's id. float32 holds any of them.
_latest: dict[int, int] = {}


def run_external(stage: External, inputs: Array, resets: Array, state: Array, outputs: Array) -> None:
    if (device := stage.device) is None:
        raise ValueError(
            "This model's reservoir is hardware, and no device is attached: files and pickles do not keep one. "
            "Call model.attach(device), or give measured states to model.over_states()."
        )
    with _lock, judged_by(stage.described, device), acquiring_as(stage.described, device):
        if state[0] and not resets[0] and _latest.get(id(device)) != state[0]:
            raise ValueError(
                "The device has run something else or has failed since this stream or partial_fit last used it, so "
                "its state is lost. Start again, with reset() or fit."
            )
        # The stage's state is set last, so a run that fails cannot be continued.
        number = _latest[id(device)] = _latest.get(id(device), 0) % 2**24 + 1
        answers = np.empty(outputs.shape)
        for start, stop in pairwise([0, *(np.flatnonzero(resets[1:]) + 1), len(inputs)]):
            if resets[start] or not state[0]:
                device.reset()
            answers[start:stop] = answer_of(device, inputs[start:stop], stage.width)
        if stage.is_new:
            _require_life(inputs, answers)
            stage.take_offset(_high_levels(answers))
        outputs[:] = answers if stage.offset is None else answers - stage.offset
        state[0] = number


def _require_life(inputs: Array, answers: Array) -> None:
    if len(inputs) >= _ROWS_TO_JUDGE and np.ptp(inputs, axis=0).any() and not np.ptp(answers, axis=0).any():
        raise ValueError(
            f"The device's answers never change in {len(inputs):,} steps, though its inputs do, so there is nothing to "
            "train on. Check that it is connected and on, and that the drive is strong enough."
        )


def _high_levels(answers: Array) -> Array:
    """0 for the other columns. By quantiles, since a device may take some steps to rise to its level."""
    low, level, high = np.quantile(answers, [0.25, 0.5, 0.75], axis=0)
    return np.where(np.abs(level) > _HIGH_LEVEL * (high - low), level, 0)


class BlockStepper:
    """As `Stepper`, where a stage runs in Python. `outputs` is as in `runs`, with the network given."""

    def __init__(self, inputs: int, width: int, state: Array, outputs: Callable[[Array, Array, Array], Array]) -> None:
        self.state, self._outputs = state, outputs
        self.input, self.output = np.empty((1, inputs)), np.empty((1, width))
        self._limits = no_limits(width)

    def hold(self, limits: Array) -> None:
        self._limits = limits

    def step(self, number: int) -> bool:
        is_finite = bool(np.isfinite(self.input).all())
        if is_finite:
            self.output[:] = self.run(self.input)
        return is_finite

    def run(self, inputs: Array, loop: Array = OPEN_LOOP, first: int = 0, name: str = "") -> Array:
        inputs, outputs = np.array(inputs, np.float64), np.empty((len(inputs), self.output.shape[1]))
        size = 1 if len(loop) else max(1, len(inputs))
        for start in range(0, len(inputs), size):
            if start:
                inputs[start, loop[:, 0]] = outputs[start - 1, loop[:, 1]]
            given = self._outputs(inputs[start : start + size], np.array([0, size]), self.state)
            outputs[start : start + size] = given.clip(*self._limits)
        return outputs
