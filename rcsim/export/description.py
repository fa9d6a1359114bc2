"""What every export says about its inputs and outputs: as metadata in a graph, and as a JSON file in a folder."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from rcsim.network import AnyNetwork, Format, IntegerNetwork, Scaling, Signature
from rcsim.network.formats import codes_of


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
    description |= {name: value for name in ("categories", "units", "fill") if (value := getattr(signature, name))}
    if isinstance(network, IntegerNetwork):
        ends = (network.input_format, network.input_coding), (network.readout.result, network.output_coding)
        description |= describe_codes(network, signature, *ends)
    return description


def describe_codes(
    network: AnyNetwork, signature: Signature, inputs: tuple[Format, Scaling], outputs: tuple[Format, Scaling]
) -> dict[str, Any]:
    """For a target that takes and gives codes. No code stands for a gap, so filling is the caller's."""
    description = {"input_coding": _coding(*inputs), "output_coding": _coding(*outputs)}
    if signature.fill:
        first = codes_of(inputs[1].apply(network.input_scaling.offset[None]), inputs[0])[0]
        rule = "Where an input is missing, give its last code again. Before it has had one, give its first code."
        description["fill_by_caller"] = {"rule": rule, "first_codes": first[0].tolist()}
    return description


def _coding(held_in: Format, scaling: Scaling) -> dict[str, Any]:
    """raw = offset + scale code."""
    return asdict(held_in) | {"offset": scaling.offset.tolist(), "scale": scaling.scale.tolist()}
