"""The readout of an int8 step, fitted on the states that the target's own runtime gives."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rcsim import progress, readouts
from rcsim.data.examples import Goals
from rcsim.data.sequences import Sequences
from rcsim.deploy.int8_data import known_span, outputs_of
from rcsim.devices.driver import Driver
from rcsim.export.int8.activations import filling
from rcsim.export.int8.graph import Int8Step
from rcsim.export.int8.stages import Int8Layers, require_int8
from rcsim.fixed import Span
from rcsim.network import Array, Dense, Scaling
from rcsim.readouts.ridge import DIRECT_SOLVERS
from rcsim.trained.record import Trained
from rcsim.training.fitting import Training

Opener = Callable[[Int8Step], AbstractContextManager[Driver]]

_BLOCK_VALUES = 2**20


def int8_step(model: Trained, inputs: Sequences, examples: Goals | None, is_held: Array, opened: Opener) -> Int8Step:
    """Without examples, the readout learns the simulator's outputs. Its own weights would not survive eight bits.

    So it does for any readout but a ridge, since least squares on the examples would undo what that one was chosen for.
    The rows that `is_held` marks only drive the state.
    """
    network, signature = require_int8(model.network), model.signature
    if examples is None or model.solver not in DIRECT_SOLVERS:
        outputs = outputs_of(model, inputs)
        examples = Goals(inputs, outputs, np.zeros(len(outputs), np.int8), len(signature.classes or ()) or 1)
        signature = replace(signature, pool=None)
        model = replace(model, signature=signature, task=replace(model.task, pool=None))
    rows = inputs.inner_rows(signature.washout)
    rows = rows[~is_held[rows]]
    is_left_out = is_held[inputs.bounds[:-1]] if signature.pool else is_held
    span = known_span(network.output_scaling.apply(examples.targets[~is_left_out if signature.pool else rows]))
    if signature.classes:
        span = Span(*(np.resize(limit, network.outputs) for limit in vars(span.whole().widened(1)).values()))

    layers = Int8Layers(network, inputs, signature.washout, is_held, span)
    start = Training.of(model, readouts.Ridge(), np.random.default_rng(0))
    with opened(layers.features_step()) as device:
        training = _Int8Training(**vars(start), layers=layers, device=device, opened=opened)
        strata = np.where(is_left_out, examples.blank, examples.strata.astype(np.int64))
        solution = training.solved(readouts.Ridge(), replace(examples, strata=strata)).solution
        assert solution is not None
        if signature.classes and not network.has_feedback:
            return layers.step(solution.readout, training.score_coding(solution.readout, inputs, rows))
    return layers.step(solution.readout)


@dataclass(frozen=True, kw_only=True)
class _Int8Training(Training):
    """`device` runs the step that gives the features."""

    layers: Int8Layers
    device: Driver
    opened: Opener

    def score_coding(self, readout: Dense, inputs: Sequences, rows: Array) -> Scaling:
        """Pooled scores swing far from step to step, so their range is measured. One coding serves all classes."""
        blocks = self._features(inputs, self.state, None)
        scores = np.vstack([values @ readout.weights.T + readout.bias for _, (values,) in blocks])
        coding = filling(Span.of(scores[rows]).whole())
        return Scaling(coding.offset.repeat(readout.width), coding.scale.repeat(readout.width))

    def precision(self) -> readouts.Grid:
        return self.layers.grid()

    def _features(self, inputs: Sequences, state: Array, teacher: Any) -> Iterator[tuple[slice, list[Array]]]:
        values, size = inputs.values, max(1, _BLOCK_VALUES // self.network.readout.inputs)
        if self.network.has_feedback:
            previous = np.roll(teacher, 1, axis=0)
            begins, middle = self.network.start, self.layers.output_coding.offset
            previous[inputs.bounds[:-1]] = middle if begins is None else begins[-len(middle) :]
            values = np.hstack([values, self.network.output_scaling.invert(previous)])
        starts = set(inputs.bounds.tolist())
        for first in range(0, len(values), size):
            rows, parts = slice(first, min(first + size, len(values))), []
            cuts = inputs.bounds[(inputs.bounds > first) & (inputs.bounds < rows.stop)]
            for start, part in zip([first, *cuts], np.split(values[rows], cuts - first), strict=True):
                if start in starts:
                    self.device.reset()
                parts.append(self.device.run(part))
            progress.report(rows.stop, len(values))
            yield rows, [np.vstack(parts)]

    def _run_free(self, readout: Dense, inputs: Array) -> Array:
        with self.opened(self.layers.step(readout)) as device:
            return device.run(inputs)
