"""From a fitted float model to a fixed-point one, and between raw units and its codes."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from rcsim import checks, simulate
from rcsim import fixed as fixed_point
from rcsim.data.sequences import Sequences, as_inputs
from rcsim.estimators import overflows, running
from rcsim.fixed import Fixed, Span
from rcsim.fixed.settings import SHORT_WORD
from rcsim.network import (
    AnyNetwork,
    Array,
    Dense,
    Format,
    IntegerNetwork,
    Network,
    Recurrent,
    Scaling,
    Signature,
    require_supported,
)
from rcsim.network.formats import codes_of
from rcsim.network.moments import Moments
from rcsim.network.rows import ages, mapped, taken

# A mean squared error of rounding, as a share of the square of the outputs' reach. It is an NMSE of about 0.01.
_NOTICEABLE = 1e-3


class Trace(dict[str, Any]):
    """Every signal's codes by name, (steps, values) each. `overflows` counts, by signal, those that did not fit."""

    overflows: dict[str, int]


def rounded(network: Network, signature: Signature, fixed: Fixed, inputs: Sequences) -> IntegerNetwork:
    """The same weights in integers, in formats that fit what the float model does on these inputs.

    Most of what rounding does to an output is a constant, which the intercept takes back.
    """
    require_supported(network, "fixed")
    values, bounds, washout = inputs.values, inputs.bounds, signature.washout
    outputs = mapped(network.output_scaling.apply, running.outputs(network, inputs, washout))
    ranges = fixed_point.measure(network, values, bounds, outputs, washout)
    span, are_scores = Span.of(taken(outputs, inputs.inner_rows(washout))), bool(signature.classes)

    def attempt(settings: Fixed) -> tuple[float, IntegerNetwork]:
        layers = fixed_point.integer_network(network, settings, ranges, span, are_scores)
        readout = fixed_point.with_readout(layers, settings, network.readout).float_readout()
        blocks = simulate.features(layers, values, bounds, layers.start_state(), outputs)
        parts = ((outputs[rows] - read @ readout.weights.T)[ages(bounds, rows) >= washout] for rows, (read,) in blocks)
        misses = reduce(Moments.__add__, map(Moments.of, filter(len, parts)))
        corrected = Dense(readout.weights, misses.mean)
        return np.square(misses.spread).sum(), fixed_point.with_readout(layers, settings, corrected)

    error, result = attempt(fixed)
    if checks.is_auto(fixed.centre) and any(
        coding.offset.any() for signal, coding in result.codings.items() if signal > 0
    ):
        # Centred states start elsewhere, which this readout was not trained on and a short washout does not hide.
        error, result = min((error, result), attempt(fixed._changed(centre=False)), key=lambda tried: tried[0])
    is_roomy = fixed._room(fixed._word("states")) > fixed._room(SHORT_WORD)
    if is_roomy and error > _NOTICEABLE * np.square(span.reach).sum():
        # A readout that is not fitted again can amplify the last bits of the states beyond what headroom is worth.
        tighter, other = attempt(fixed._changed(headroom=fixed._room(SHORT_WORD) - 1))
        result = other if tighter < error / 2 else result
    overflows.warn_of(result, overflows.counted(result, washout, inputs))
    return result


def without_readout(network: AnyNetwork) -> AnyNetwork:
    """In fixed point with a readout of zeros, so that the old one's overflows do not count in a new training."""
    if not isinstance(network, IntegerNetwork):
        return network
    terms = tuple(replace(term, codes=0 * term.codes) for term in network.readout.terms)
    return replace(
        network, stages=(*network.stages[:-1], replace(network.readout, terms=terms, bias=0 * network.readout.bias))
    )


def rescaled(network: AnyNetwork, inputs: Scaling) -> AnyNetwork:
    """With another scale for some inputs. In fixed point each code keeps the value that it stands for."""
    if not isinstance(network, IntegerNetwork):
        return replace(network, input_scaling=inputs)
    coding = network.input_coding
    steps = coding.scale * (inputs.scale / network.input_scaling.scale)
    return replace(network, input_scaling=inputs, input_coding=Scaling(coding.offset, steps))


def exact_means(network: AnyNetwork, means: Array, counts: Array) -> Array:
    """Means of outputs over so many steps. In fixed point equal sums of codes give equal means, as on a device."""
    if not isinstance(network, IntegerNetwork):
        return means
    return network.output_coding.invert(np.rint(network.output_coding.apply(means) * counts) / counts)


def encode(network: IntegerNetwork, inputs: Sequences) -> Any:
    with np.errstate(over="ignore"):
        codes, count = codes_of(network.input_coding.apply(inputs.values), network.input_format)
    overflows.warn_of(network, {"inputs": count})
    return inputs.like(codes.astype(np.int32 if network.input_format.highest < 2**31 else np.int64))


def decode(network: IntegerNetwork, signature: Signature, codes: Any) -> Any:
    given = as_inputs(codes, network.outputs, None, "codes", "decode")
    _require_codes(given.values, network.readout.result)
    return given.like(signature.shaped(network.output_coding.invert(given.values)))


def trace(network: IntegerNetwork, inputs: Sequences) -> Trace:
    stepper = simulate.IntegerStepper(network)
    result = Trace({name: inputs.like(codes) for name, codes in stepper.trace(inputs.values, inputs.bounds).items()})
    result.overflows = stepper.tally.counts
    return result


def _require_codes(values: Array, held_in: Format) -> None:
    wrong = values[(values != np.rint(values)) | (values < held_in.lowest) | (values > held_in.highest)]
    if len(wrong):
        raise ValueError(
            f"codes has {wrong[0]:.10g}, but the outputs' codes are whole numbers "
            f"from {held_in.lowest} to {held_in.highest}."
        )


def require_no_noise(network: AnyNetwork) -> None:
    if any(isinstance(stage, Recurrent) and stage.noise for stage in network.stages):
        raise ValueError(
            "noise cannot be used with precision=Fixed(...): between encode and decode there are only the integers "
            "that a device has. Set noise=0, or train in floats and call quantize."
        )
