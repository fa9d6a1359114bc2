"""From examples to a readout: the simulator's blocks go to the readout's sums."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from rcsim import checks, readouts, simulate
from rcsim.data.sequences import Sequences
from rcsim.estimators.feedback import steadied
from rcsim.estimators.pooling import pooling
from rcsim.network import Array, Network, Signature


@dataclass(frozen=True)
class Examples:
    """Raw inputs, with the raw targets and the stratum of each row, or with `pool` of each sequence."""

    inputs: Sequences
    targets: Array
    strata: Array


@dataclass(frozen=True)
class Training:
    """A drawn network and how far its training has come. Each step gives a new one, so a failure loses nothing."""

    network: Network
    signature: Signature
    direct: bool
    state: Array
    washout_left: int
    folds: readouts.Folds
    solution: readouts.Solution | None = None

    def fitted(self, readout: readouts.Ridge, examples: Examples) -> Training:
        after = replace(self, folds=deepcopy(self.folds), state=self.state.copy(), washout_left=0)
        folds = self._deal(examples, after.folds)

        def batches() -> Iterator[readouts.Batch]:
            after.state[:] = self.state
            return self._batches(examples, folds, after.state)

        rows = int(np.count_nonzero(folds != readouts.LEFT_OUT))
        solution = readouts.fit(readout, batches, rows, self.network.readout.inputs, self.network.precision)
        if self.network.has_feedback:
            is_auto, washout = checks.is_auto(readout.alpha), self.signature.washout
            solution = steadied(self.network, solution, examples.inputs, examples.targets, washout, is_auto)
        return replace(after, solution=solution)

    def continued(self, readout: readouts.Ridge, examples: Examples) -> Training:
        """Further rows of the last sequence or, with `pool`, further sequences."""
        after = replace(self, folds=deepcopy(self.folds), state=simulate.zero_state(self.network))
        if not self.signature.pool:
            after.state[:] = self.state
            after = replace(after, washout_left=max(0, self.washout_left - len(examples.targets)))
        batches = self._batches(examples, self._deal(examples, after.folds), after.state)
        return replace(after, solution=readouts.update(readout, self.solution, batches, self.network.precision))

    def _deal(self, examples: Examples, dealer: readouts.Folds) -> Array:
        if self.signature.pool:
            return dealer.shuffled(examples.strata)
        inputs = examples.inputs
        rows = inputs.inner_rows(self.washout_left)
        folds = np.full(len(inputs.values), readouts.LEFT_OUT, np.int8)
        if len(inputs) > 1:
            folds[rows] = dealer.sequences(examples.strata[rows], inputs.lengths - self.washout_left)
        elif self.network.state_size or any(self.signature.horizons):
            folds[rows] = dealer.contiguous(examples.strata[rows])
        else:
            folds[rows] = dealer.shuffled(examples.strata[rows])
        return folds

    def _batches(self, examples: Examples, folds: Array, state: Array) -> Iterator[readouts.Batch]:
        network, inputs = self.network, examples.inputs
        targets = network.output_scaling.apply(examples.targets)
        blocks = simulate.run_blocks(network, inputs.values, inputs.bounds, state, teacher=targets)
        features = ((block.rows, [block.signals[signal] for signal in network.wiring[-1]]) for block in blocks)
        if not self.signature.pool:
            yield from (readouts.Batch(signals, targets[rows], folds[rows]) for rows, signals in features)
            return
        shares = pooling(inputs, self.signature.pool, self.signature.washout)
        pooled = np.zeros((len(inputs), network.readout.inputs))
        for rows, signals in features:
            first, last = np.searchsorted(inputs.bounds, [rows.start, rows.stop - 1], side="right") - 1
            part = shares[first : last + 1, rows]
            pooled[first : last + 1] += np.hstack([part @ signal for signal in signals])
        yield readouts.Batch([pooled], targets, folds)
