"""An online readout inside a stream: its own copy of the weights, and the steps that wait for their targets."""

from __future__ import annotations

import numpy as np

from rcsim import checks, progress, simulate
from rcsim.data.sequences import Sequences
from rcsim.kernels import learning
from rcsim.network import Array, Network, Signature
from rcsim.readouts import Learner

# The most rows that are copied at a time.
_BURST = 4096


class Tracker:
    """Takes raw targets as `fit` does, a column for each. Under output feedback they are the step's own outputs.

    A call that raises an error changes nothing, here or in the network's state.
    """

    def __init__(self, network: Network, signature: Signature, learner: Learner) -> None:
        self._network, self._washout, self.learner = network, signature.washout, learner.copy()
        self._has_feedback = network.has_feedback
        horizons = (0,) if network.has_feedback else signature.horizons
        columns = network.outputs // len(horizons)
        shape = (max(horizons) + 1, 1 + network.readout.inputs + columns)
        checks.require_memory(
            16 * shape[0] * shape[1], f"A stream that learns {shape[0] - 1:,} steps ahead", "Use a shorter horizon."
        )
        plan = np.array([(column, horizon) for column in range(columns) for horizon in horizons], np.int64)
        scaling = np.column_stack([network.output_scaling.offset, network.output_scaling.scale])
        self._clock, self._waiting = np.array([0, self._washout], np.int64), np.ones(shape)
        self._machine = (*self.learner.machine, plan, scaling, self._clock, self._waiting, self.learner.carried.copy())
        self.target, self.output = np.empty((1, columns)), np.empty((1, network.outputs))

    def network(self) -> Network:
        """With the weights as they are now."""
        return self._network.with_readout(self.learner.readout())

    def restart(self, is_warm: bool) -> None:
        """For a state that does not follow from the steps so far. What was learnt stays."""
        self._clock[:] = 0, 0 if is_warm else self._washout

    def step(self, stepper: simulate.Stepper, number: int) -> bool:
        """From the stepper's input and `target`, or NaN there, to `output`. False if a value is out of range."""
        before = stepper.state.copy()
        if not stepper.step(number):
            return False
        if not learning.track(*self._machine, stepper.features, self.target, self.output):
            stepper.state[:] = before
            return False
        if self._has_feedback:
            fed = self.output if np.isnan(self.target[0, 0]) else self.target
            stepper.state[-fed.size :] = self._network.output_scaling.apply(fed[0])
        return True

    def run(self, inputs: Sequences, targets: Array | None, state: Array) -> Array:
        """The raw outputs. Advances `state`."""
        network, values = self._network, inputs.values
        if self._has_feedback and targets is None:
            outputs = simulate.outputs(self.network(), values, inputs.bounds, state)
            self._clock[0] += len(outputs)
            return outputs
        teacher = network.output_scaling.apply(targets) if targets is not None and self._has_feedback else None
        changing = (*(self.learner.arrays().values() if targets is not None else ()), self._clock, self._waiting)
        saved = [array.copy() for array in changing]
        targets = np.full((len(values), self.target.size), np.nan) if targets is None else np.array(targets, order="C")
        outputs = np.empty((len(values), network.outputs))
        burst = min(_BURST, progress.piece_length(self.learner.effort))
        try:
            for rows, signals in simulate.features(network, values, inputs.bounds, state, teacher):
                for start in range(0, rows.stop - rows.start, burst):
                    features = np.hstack([signal[start : start + burst] for signal in signals])
                    piece = slice(rows.start + start, rows.start + start + len(features))
                    done = learning.track(*self._machine, features, targets[piece], outputs[piece])
                    if done < len(features):
                        raise ValueError(
                            f"Step {piece.start + done} has a value too large to learn from. Check the data."
                        )
        except BaseException:
            for array, before in zip(changing, saved, strict=True):
                array[:] = before
            raise
        return outputs
