"""A model without its delay lines' bench, as it is deployed."""

from __future__ import annotations

import numpy as np
from sklearn.base import clone

from rcsim import simulate
from rcsim.data.sequences import Sequences
from rcsim.layers import DelayLine, Layer
from rcsim.network import BENCH_NOTE, AnyNetwork, Signature, without_bench

_SETTINGS = ("noise", "gain_drift", "dac_bits", "dac_range", "scope_bits", "scope_range")


def layer_without(layer: Layer) -> Layer:
    layer, defaults = clone(layer), DelayLine().get_params()
    for each in (layer, *layer.get_params().values()):
        if isinstance(each, DelayLine):
            each.set_params(**{name: defaults[name] for name in _SETTINGS})
    return layer


def note(network: AnyNetwork, signature: Signature, inputs: Sequences) -> str:
    """What leaving the bench out does to the outputs for these inputs."""
    with_it, without = (
        simulate.outputs(each, inputs.values, inputs.bounds, each.start_state())
        for each in (network, without_bench(network))
    )
    rows = inputs.inner_rows(min(signature.washout, int(inputs.lengths.min()) - 1))
    change = np.sqrt(np.mean(np.square((without - with_it)[rows] / signature.spread)))
    return (
        f"{BENCH_NOTE} On this data, that moves the outputs by {change:.2g} of the target's standard deviation (RMS)."
    )
