"""What every export says about its inputs and outputs: as metadata in a graph, and as a JSON file in a folder."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from rcsim.network import AnyNetwork, Format, IntegerNetwork, Scaling, Signature


def describe(network: AnyNetwork, signature: Signature) -> dict[str, Any]:
    description: dict[str, Any] = {
        "inputs": signature.input_names(network.inputs),
        "outputs": signature.output_names(),
        "targets": signature.target_names(),
        "horizons": signature.horizons,
        "classes": signature.classes,
        "pool": signature.pool,
        "washout": signature.washout,
    }
    if signature.categories:
        description["categories"] = signature.categories
    if isinstance(network, IntegerNetwork):
        description["input_coding"] = coding(network.input_format, network.input_coding)
        description["output_coding"] = coding(network.readout.result, network.output_coding)
    return description


def coding(held_in: Format, scaling: Scaling) -> dict[str, Any]:
    """raw = offset + scale code."""
    return asdict(held_in) | {"offset": scaling.offset.tolist(), "scale": scaling.scale.tolist()}
