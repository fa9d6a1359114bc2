"""What only a model with a `Hardware` layer needs: its devices again, and its readout without them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from rcsim import progress
from rcsim.layers import Hardware, Layer
from rcsim.network import INPUT, AnyNetwork, Array, Device, Network, Scaling, Signature, require_supported
from rcsim.network.device import info_of, require_alike, require_device
from rcsim.network.rows import mapped


def layers_in(layer: Layer) -> list[Hardware]:
    """In the order in which they are drawn."""
    return [each for each in (layer, *layer.get_params().values()) if isinstance(each, Hardware)]


def require_none(network: AnyNetwork) -> None:
    if network.externals:
        require_supported(network, "fixed")


def attached(network: AnyNetwork, layer: Layer, devices: Sequence[Device]) -> tuple[Network, Layer]:
    if not isinstance(network, Network) or not devices or len(devices) != len(network.externals):
        raise ValueError(
            f"attach takes a device for each Hardware layer: this model has {len(network.externals)}, "
            f"and {len(devices)} were given."
        )
    stages, layer = list(network.stages), clone(layer)
    for (index, stage), member, device in zip(network.externals.items(), layers_in(layer), devices, strict=True):
        advice = "Connect it with the settings of then, or fit again."
        require_alike(stage.described, require_device(device), "This model's readout", advice, "settings")
        if stage.described.get("settings") and not info_of(device).get("settings"):
            progress.warn(
                RuntimeWarning("This device states no settings, so they cannot be compared with the model's.")
            )
        stages[index], member.device = replace(stage, device=device), device
    return replace(network, stages=tuple(stages)), layer


def readout_alone(network: AnyNetwork, signature: Signature) -> tuple[Network, Signature]:
    """Its inputs are what the readout reads: the measured states and, with direct links, the raw inputs."""
    if not isinstance(network, Network) or not network.externals:
        raise ValueError("over_states is for a model with a Hardware layer, and this one has none.")
    for signal in network.wiring[-1]:
        if signal != INPUT and signal - 1 not in network.externals:
            raise ValueError(
                f"This readout reads stage {signal - 1} ({type(network.stages[signal - 1]).__name__}), and not only "
                "measured states. Measure the states with Hardware alone, and train the other layers on those."
            )
    alone = Network((network.readout,), ((INPUT,),), _scaling(network), network.output_scaling, network.precision)
    return alone, replace(signature, inputs=None, categories={}, sequence_column=None, window=None)


def raw_features(network: AnyNetwork, features: Array | None) -> Array:
    """What the readout read, as the inputs of `readout_alone`."""
    assert features is not None
    return _scaling(network).invert(features)


def as_measured(network: AnyNetwork, signals: Array) -> Array:
    """The first columns of what the readout reads, in float64 with their offsets where a device has any."""
    if all(stage.offset is None for stage in network.externals.values()):
        return signals
    offset = np.concatenate([_offset(network, signal) for signal in network.wiring[-1]])
    return mapped(lambda rows: rows + offset[: rows.shape[1]], signals)


def _scaling(network: AnyNetwork) -> Scaling:
    parts = [
        network.input_scaling if signal == INPUT else Scaling(_offset(network, signal), np.ones(network.width(signal)))
        for signal in network.wiring[-1]
    ]
    return Scaling(np.concatenate([part.offset for part in parts]), np.concatenate([part.scale for part in parts]))


def _offset(network: AnyNetwork, signal: int) -> Array:
    stage = network.externals.get(signal - 1)
    return np.zeros(network.width(signal)) if stage is None or stage.offset is None else stage.offset
