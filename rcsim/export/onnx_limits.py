"""What an int32 graph cannot carry, and what it carries only slowly."""

from __future__ import annotations

from dataclasses import replace

from rcsim.export.onnx_integers import LARGEST_CODE
from rcsim.network import AnyNetwork, Format, IntegerDelayLoop, IntegerNetwork, names

# Weights and sums are split into parts, and can have any width.
_WHOLE = ("inputs", "preactivation", "table", "states", "outputs")


def too_wide(network: IntegerNetwork) -> dict[str, tuple[Format, Format]]:
    """By name, each format that is too wide, and the nearest one of the same range that is not."""
    found = {}
    for name, held_in in names.named_formats(network).items():
        excess = held_in.word - held_in.signed - (LARGEST_CODE.bit_length() - 1)
        if excess > 0 and name.split(".", name.startswith("stage"))[-1] in _WHOLE:
            plain = held_in._without_modes()
            found[name] = plain, replace(plain, word=plain.word - excess, fraction=plain.fraction - excess)
    return found


def require_exact(network: IntegerNetwork) -> None:
    if found := too_wide(network):
        listed = "; ".join(
            f"{name} {given}, where the nearest is {nearest}" for name, (given, nearest) in found.items()
        )
        raise ValueError(
            "An int32 graph is exact in every runtime only for signals of up to 24 bits, or 23 unsigned. "
            f"This model has {listed}. Words of up to 20 bits always export."
        )


def notes(network: AnyNetwork) -> tuple[str, ...]:
    if any(isinstance(stage, IntegerDelayLoop) and stage.mix.keep for stage in network.stages):
        return (
            "The delay line's filter is a Scan over its points, which is slow and for hosts only. "
            "With spacing=inf it has none.",
        )
    return ()
