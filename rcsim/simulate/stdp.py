"""Spike-timing-dependent plasticity of a Spiking stage's synapses."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from rcsim.kernels import spiking
from rcsim.network import Array, Spiking
from rcsim.simulate.programs import stage_program


def after_stdp(
    stage: Spiking, pieces: Iterable[tuple[Array, Array]], is_plastic: Array, change: float, time: float, largest: float
) -> Spiking:
    """The stage after one run over the pieces, in float64. Each has the inputs' currents, and the rows that reset.

    A synapse from a plastic neuron gains `change` exp(-lag / time) for each spike of its target that follows one of
    its source by `lag` steps, and loses as much for each that comes as long before. It stays from 0 to `largest`.
    """
    # A copy of the stage has a program of its own, whose weights may change.
    program, synapses = stage_program(replace(stage), "float64"), stage.weights.tocsc()
    sources = np.repeat(np.arange(stage.width), np.diff(synapses.indptr))
    places = np.flatnonzero(is_plastic[sources])
    places = places[np.argsort(synapses.indices[places], kind="stable")]
    incoming = np.searchsorted(synapses.indices[places], np.arange(stage.width + 1)), places, sources[places]
    machine = program.operations, program.integers, program.reals, program.new_work()
    traces, rule = np.zeros(stage.width), (change, math.exp(-1 / (time * stage.substeps)), largest)
    for drives, resets in pieces:
        spiking.learn(*machine, drives + stage.bias, resets, traces, incoming, is_plastic, rule)
    synapses.data = program.reals[program.operations[0]["values"] + spiking.CONSTANTS :][: synapses.nnz]
    return replace(stage, weights=csr_array(synapses))
