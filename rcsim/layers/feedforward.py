"""Layers in which nothing is fed back."""

from __future__ import annotations

import math

import numpy as np

from rcsim import checks, limits, network
from rcsim.layers.draft import Draft, Signals
from rcsim.layers.layer import Layer, require_weights


class RandomLayer(Layer):
    """h = f(A u + b), with A and b uniform. With direct links it is an RVFL, without them an ELM.

    Parameters
    ----------
    units : the width of h.
    activation : f: "sigmoid", "tanh", "relu", "sine", "sign" or "identity".
    scaling : A lies in plus and minus this. "auto" is 2 / sqrt(inputs), which keeps the spread of A u the
        same for any number of standardised inputs.
    bias_scaling : b lies in plus and minus this.
    """

    def __init__(
        self,
        units: int = 200,
        *,
        activation: str = "sigmoid",
        scaling: float | str = "auto",
        bias_scaling: float = 2.0,
    ) -> None:
        self.units = units
        self.activation = activation
        self.scaling = scaling
        self.bias_scaling = bias_scaling

    def draw(self, draft: Draft, sources: Signals) -> Signals:
        units = checks.integer("units", self.units, 1, limits.UNITS)
        weights, bias = uniform_weights(draft, (units, draft.width(sources)), self.scaling, self.bias_scaling)
        activation = checks.choice("activation", self.activation, network.ACTIVATIONS)
        return draft.add(network.Dense(weights, bias, activation), sources)


def uniform_weights(
    draft: Draft, shape: tuple[int, ...], scaling: float | str, bias_scaling: float
) -> tuple[network.Array, network.Array]:
    """Weights with the units along the first axis, and their biases. "auto" is 2 / sqrt(a unit's weights)."""
    require_weights(shape[0], math.prod(shape[1:]))
    limit = 2 / math.sqrt(math.prod(shape[1:]))
    if not checks.is_auto(scaling):
        limit = checks.number("scaling", scaling, 0, above=True, also="'auto'")
    (random,) = draft.random.spawn(1)
    weights = limit * random.uniform(-1, 1, shape)
    return weights, checks.number("bias_scaling", bias_scaling, 0) * random.uniform(-1, 1, shape[0])


class RandomProjection(Layer):
    """h = A u, with A normal, and scaled so that distances are kept on average. It compresses a wide layer."""

    def __init__(self, features: int = 50) -> None:
        self.features = features

    def draw(self, draft: Draft, sources: Signals) -> Signals:
        features = checks.integer("features", self.features, 1, limits.UNITS)
        require_weights(features, draft.width(sources))
        weights = draft.random.spawn(1)[0].normal(0, 1 / math.sqrt(features), (features, draft.width(sources)))
        return draft.add(network.Dense(weights, np.zeros(features)), sources)


class Taps(Layer):
    """h[n] = [u[n], u[n - stride], ..., u[n - (delays - 1) stride]]. With the readout, a linear filter."""

    def __init__(self, delays: int, *, stride: int = 1) -> None:
        self.delays = delays
        self.stride = stride

    @property
    def has_state(self) -> bool:
        return self.delays != 1

    def draw(self, draft: Draft, sources: Signals) -> Signals:
        delays = checks.integer("delays", self.delays, 1, limits.UNITS)
        stride = checks.integer("stride", self.stride)
        return draft.add(network.Taps(draft.width(sources), delays, stride), sources)


class Identity(Layer):
    """h = u. With the readout, linear regression; in a `Parallel`, a path around the other layers."""

    def draw(self, draft: Draft, sources: Signals) -> Signals:
        return sources
