"""A real readout as the readout of an integer network."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rcsim import readouts
from rcsim.fixed import signals, sums
from rcsim.fixed.ranges import Span
from rcsim.fixed.settings import Fixed, asked_for
from rcsim.network import FEEDBACK, Array, Coding, Dense, Format, IntegerNetwork


def with_readout(network: IntegerNetwork, fixed: Fixed, readout: Dense, scores: Span | None = None) -> IntegerNetwork:
    """Rounds the weights to the nearest, which leaves those on `readout_grid` as they are.

    `scores` is the range of a classifier's outputs under this readout, where that has only now become known.
    """
    output, coding = network.codings[FEEDBACK], network.output_coding
    if scores is not None:
        held_in, coding = signals.for_scores(fixed, scores, network.output_scaling, keeps_zero=False)
        output = Coding.of_end(held_in, coding, network.output_scaling)
    sources = [network.codings[signal] for signal in network.readout_reads]
    products, added = _products(sources, fixed, readout.weights, output)
    bias = (readout.bias - output.offset) / output.scale * output.format.step + added
    last = sums.exact_sum(products, _formats(products, output.format), bias, output.format)
    stages = (*network.hidden, last, *network.stages[network.readout_index + 1 :])
    if fixed.accumulator is not None:
        stages = sums.in_accumulator(stages, fixed.accumulator)
    return replace(network, stages=stages, output_coding=coding)


def readout_grid(network: IntegerNetwork, fixed: Fixed, least_alpha: float = 0.0) -> readouts.Grid:
    """The real weights that `with_readout` keeps exactly."""
    output, asked = network.codings[FEEDBACK], asked_for(fixed, "readout")
    sources = [network.codings[signal] for signal in network.readout_reads]

    def steps(weights: Array, finer: int) -> Array:
        products, _ = _products(sources, fixed, weights, output)
        formats = _formats(products, output.format, finer)
        columns = [each.step * source.format.step / source.scale for each, source in zip(formats, sources, strict=True)]
        return np.outer(output.scale / output.format.step, np.concatenate(columns))

    if isinstance(asked, Format):
        return readouts.Grid(steps, asked.lowest, asked.highest, (0,), output.scale**2 / 12, least_alpha)
    highest = Format(asked, 0).highest
    return readouts.Grid(steps, -highest, highest, (0, 1), output.scale**2 / 12, least_alpha)


def _products(sources: list[Coding], fixed: Fixed, weights: Array, output: Coding) -> tuple[list[sums.Product], Array]:
    in_steps = weights * (output.format.step / output.scale)[:, None]
    return sums.folded(in_steps, sources, "readout", asked_for(fixed, "readout"))


def _formats(products: list[sums.Product], result: Format, finer: int = 0) -> list[Format]:
    """No product is finer than that on the widest signal, whose rounding dominates: it would only widen the sum."""
    formats = sums.weight_formats(products, result)
    widest = int(np.argmax([product.weights.shape[1] for product in products]))
    main = replace(formats[widest], fraction=formats[widest].fraction + finer)
    finest = main.fraction + products[widest].operand.fraction - products[widest].operand.word
    for index, product in enumerate(products):
        limited = product.natural_format(finest + product.operand.word)
        formats[index] = main if index == widest else min(formats[index], limited, key=lambda each: each.fraction)
    return formats
