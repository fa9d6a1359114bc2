"""Why an export cannot agree with the simulator, and what the user can do about it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rcsim import checks, devices, simulate
from rcsim.data.sequences import Sequences, bounds_of
from rcsim.network import IntegerNetwork
from rcsim.trained.record import Trained

_ROWS_A_WEIGHT = 3


def int8_advice(model: Trained, inputs: Sequences) -> str:
    rows = len(inputs.inner_rows(model.signature.washout))
    weights = model.network.float_readout().inputs
    if rows < _ROWS_A_WEIGHT * weights:
        return (
            f"The data has only {rows:,} steps after the washout for a readout of {weights:,} weights: "
            f"give more with {checks.option('data')}."
        )
    return (
        "A larger input gain usually helps: tune in 8-bit fixed point, and train the float model with those settings."
    )


def require_resolution(model: Trained, inputs: Sequences, tolerance: float, is_generated: bool) -> None:
    """The export takes and gives raw units in float32, whose steps may be coarser than the signal."""
    network, signature = model.network, model.signature
    real = inputs.values
    if is_generated:  # Generated values may lie between those that the input ever takes.
        real = model.seen.statistics.quantiles if model.seen.first_rows is None else model.seen.first_rows
    input_spread = np.maximum(inputs.values.std(axis=0), network.input_scaling.scale)
    # A channel that never varies has nothing to resolve.
    input_spread[np.ptp(inputs.values, axis=0) == 0] = np.inf
    outputs = simulate.outputs(network, inputs.values, inputs.bounds, network.start_state())
    sides = (
        ("input", signature.input_names(network.inputs), real, input_spread),
        ("output", signature.output_names(), outputs, np.array(signature.spread)),
    )
    for side, names, values, spread in sides:
        # Medians, since the outputs of the washout can be anywhere.
        with np.errstate(over="ignore"):
            lost = 2 * np.median(np.abs(values.astype(np.float32) - values), axis=0)
        for channel in np.flatnonzero(lost > max(tolerance, 1e-5) * spread)[:1]:
            level = np.median(values[:, channel])
            raise ValueError(
                f"float32 cannot resolve the {side} {names[channel]!r}: it lies near {level:.7g} "
                f"and varies by {spread[channel]:.2g}, and rounding moves it by up to {lost[channel]:.2g}. "
                "Subtract an offset or change the unit before training, and do the same on the device."
            )


def cause(model: Trained, inputs: Sequences, check: devices.Verification, simulator_nmse: float) -> str:
    network = model.network
    if isinstance(network, IntegerNetwork):
        return "Fixed point must be exact, so this is a fault of rcsim or of this version of the toolchain."
    if check.is_rms and simulator_nmse > 0.5:
        return (
            f"The readout is fitted to the targets, on which the model itself has an NMSE of {simulator_nmse:.2g}. "
            "Check that they are those of fit, not shifted by the horizon."
        )
    if check.is_rms:
        return f"Eight bits cost this model too much. {int8_advice(model, inputs)} Or give a larger tolerance."
    if check.relative_error <= model.signature.tolerance:
        return (
            f"The tolerance is finer than float32 allows this model, whose default is {model.signature.tolerance:.2g}."
        )
    nudge = np.random.default_rng(0).normal(0, 1e-9, network.state_size)
    exact = replace(network, precision="float64")
    sequence = max(inputs.parts(), key=len)[:2000]
    ends = [exact.start_state(), exact.start_state() + nudge]
    for state in ends:
        simulate.outputs(exact, sequence, bounds_of([len(sequence)]), state)
    if np.linalg.norm(ends[0] - ends[1]) > 10 * np.linalg.norm(nudge):
        return (
            "This model amplifies small differences from step to step, so no two runtimes can agree on it. "
            "Lower spectral_radius, feedback_gain or feedback_scaling, or with output feedback raise alpha."
        )
    if network.precision == "float64":
        return 'The export computes in float32, which this readout does not survive. Train with precision="float32".'
    return (
        "The readout amplifies the rounding of float32. Train with a larger alpha or with the automatic one or, if "
        "this error is small enough for you, give a larger tolerance."
    )
