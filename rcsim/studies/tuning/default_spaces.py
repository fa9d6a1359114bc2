"""What a search tries for each kind of layer, unless the user says otherwise."""

from __future__ import annotations

import numpy as np

from rcsim.estimators import Estimator
from rcsim.layers import (
    ESN,
    NVAR,
    AdditiveChi2,
    DelayLine,
    Fastfood,
    Kernel,
    Layer,
    Liquid,
    Nystroem,
    RadialBasis,
    RandomAutoencoder,
    RandomConv,
    RandomFourier,
    RandomLayer,
    RandomMaclaurin,
    Taps,
)
from rcsim.studies.tuning.spaces import Between, Space


def default_space(model: Estimator) -> Space:
    """The settings that decide the accuracy, for every layer in the model."""
    parameters = {"layer": ESN()} if model.layer is None else model.get_params()
    layers = {name: value for name, value in parameters.items() if isinstance(value, Layer)}
    return {f"{path}__{name}": limits for path, layer in layers.items() for name, limits in _of_layer(layer).items()}


def _of_layer(layer: Layer) -> dict[str, Between]:
    """A setting is left alone where an array stands in its place."""
    match layer:
        case ESN():
            free = {
                "spectral_radius": layer.weights is None,
                "input_scaling": layer.input_weights is None and np.ndim(layer.input_scaling) == 0,
                "bias_scaling": layer.bias is None,
                "leak": True,
                "feedback_scaling": layer.feedback_weights is None and bool(layer.feedback_scaling),
                "jump_weight": layer.weights is None and layer.topology == "jumps",
            }
            limits = {
                "spectral_radius": Between(0.1, 1.5),
                "input_scaling": Between(1e-3, 4.0, True),
                "bias_scaling": Between(0.02, 3.0, True),
                # Slow systems want the low end. No leak at all is often the best, and the cheapest in hardware.
                "leak": Between(0.02, 1.0, True, beyond=4.0),
                "feedback_scaling": Between(1e-3, 3.0, True),
                "jump_weight": Between(0.05, 2.0, True),
            }
            return {name: limits[name] for name in limits if free[name]}
        case DelayLine():
            return {
                "feedback_gain": Between(0.1, 1.2),
                "input_gain": Between(1e-3, 3.0, True),
                "phase": Between(0.0, 1.5),
            }
        case Liquid():
            return {
                "input_scaling": Between(0.1, 30.0, True),
                "weight_scaling": Between(0.01, 3.0, True),
                "bias_scaling": Between(0.5, 10.0, True),
                "membrane_time": Between(0.3, 10.0, True),
                "filter_time": Between(0.3, 30.0, True),
            }
        case RandomLayer() | RandomConv():
            return {"scaling": Between(0.01, 10.0, True), "bias_scaling": Between(0.1, 5.0, True)}
        case RandomAutoencoder():
            return {"spread": Between(0.1, 10.0, True), "penalty": Between(1e-3, 1e3, True)}
        case Kernel(kind="linear") | Nystroem(kind="linear"):
            return {}
        case RandomFourier() | Fastfood() | RandomMaclaurin() | RadialBasis() | Nystroem() | Kernel():
            return {} if np.ndim(layer.gamma) else {"gamma": Between(1e-4, 30.0, True)}
        case AdditiveChi2():
            return {"interval": Between(0.1, 1.0)}
        case NVAR() | Taps():
            return {"stride": Between(1, 8)}
    return {}
