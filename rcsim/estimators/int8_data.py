"""Whether some data will do for an int8 export, which takes its ranges and its readout from nothing else."""

from __future__ import annotations

import numpy as np

from rcsim import progress, simulate
from rcsim.data.sequences import Sequences
from rcsim.devices.driver import Model
from rcsim.estimators.training import Examples

# In the training inputs' standard deviations: how far the data's mean may lie, and how little it may vary.
_FARTHEST_MEAN, _LEAST_SPREAD = 0.5, 0.5
_ROWS_A_WEIGHT = 3
# Twice that of the targets' own mean.
_HOPELESS_NMSE = 2.0


def require_representative(model: Model, inputs: Sequences, examples: Examples | None, is_stored: bool) -> None:
    """The user may mean other data than the training's, but cannot mean that of the stored inputs."""
    network, signature = model.network_, model.signature_
    if examples and signature.classes:
        absent = [
            label for label, column in zip(signature.classes, examples.targets.T, strict=True) if not column.any()
        ]
        if absent:
            raise ValueError(
                f"The data has no example of the classes {absent}, which the int8 readout would never give. "
                "Give the training data."
            )
    if lack := _lack(model, inputs):
        if is_stored:
            raise ValueError(
                f"The inputs stored in the model are only the start of its training data, and {lack}. An int8 export "
                "takes its ranges from its data: give the training data, as data=(X, y) or --data."
            )
        progress.warn(RuntimeWarning(f"In this data {lack}. The int8 export is good only for data like it."))
    rows, weights = len(inputs.inner_rows(signature.washout)), network.readout.inputs
    if 0 < rows < _ROWS_A_WEIGHT * weights:
        progress.warn(
            RuntimeWarning(
                f"The int8 readout's {weights:,} weights are fitted on only {rows:,} steps after the washout, so it "
                "will do far worse on other data than on this. Give the training data."
            )
        )


def require_fitting_targets(simulator_nmse: float) -> None:
    if simulator_nmse > _HOPELESS_NMSE:
        raise ValueError(
            f"The model itself has an NMSE of {simulator_nmse:.3g} on this data, so that is not what it was trained "
            "for. Check the units and the columns; the targets are those of fit, not shifted by the horizon."
        )


def _lack(model: Model, inputs: Sequences) -> str | None:
    network, signature = model.network_, model.signature_
    scaled = network.input_scaling.apply(inputs.values)
    # A scale of 1 is that of a channel that was constant or was not scaled, of which nothing is known.
    is_off = (np.abs(scaled.mean(axis=0)) > _FARTHEST_MEAN) | (scaled.std(axis=0) < _LEAST_SPREAD)
    for channel in np.flatnonzero(is_off & (network.input_scaling.scale != 1))[:1]:
        return f"the input {signature.input_names(network.inputs)[channel]!r} has another range than in training"
    if signature.classes and not signature.pool:
        scores = simulate.outputs(network, inputs.values, inputs.bounds, network.start_state())
        if len(np.unique(scores.argmax(axis=1))) < len(signature.classes):
            return "some classes never occur"
    return None
