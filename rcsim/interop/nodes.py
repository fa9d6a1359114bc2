"""The arrays of ReservoirPy's nodes, in the terms of rcsim's equations.

Classes and functions are known by their full names, so ReservoirPy is never imported, and a subclass, which may
compute anything, is not taken for its parent.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from rcsim import checks
from rcsim.network import Array

RESERVOIRS = ("Reservoir", "HAGReservoir", "IPReservoir", "LocalPlasticityReservoir")
READOUTS = ("Ridge", "RLS", "LMS")
WIRES = ("Input", "Output", "Identity")

_OWN_ACTIVATIONS = {f"reservoirpy.activationsfunc.{name}": name for name in ("tanh", "sigmoid", "relu", "identity")}
_NUMPY_ACTIVATIONS = ((np.tanh, "tanh"), (np.sin, "sine"), (np.sign, "sign"), (special.expit, "sigmoid"))


@dataclass(frozen=True, eq=False)
class Reservoir:
    """x[n] = (1 - leak) x[n-1] + leak f(weights x[n-1] + input_weights u[n] + bias)."""

    weights: sparse.csr_array
    input_weights: Array
    bias: Array
    leak: float
    activation: str


def full_name(thing: Any) -> str:
    return f"{getattr(thing, '__module__', None)}.{getattr(thing, '__qualname__', thing)}"


def kind_of(node: Any) -> str:
    """The class of one of ReservoirPy's own NumPy nodes, or the full name of any other."""
    name = full_name(type(node))
    return type(node).__name__ if name.startswith("reservoirpy.nodes.") else name


def title_of(node: Any) -> str:
    return kind_of(node) + (f" {node.name!r}" if getattr(node, "name", None) else "")


def reservoir_of(node: Any) -> Reservoir:
    kind, title, units = kind_of(node), title_of(node), node.output_dim
    weights = sparse.csr_array(node.W, copy=True)
    weights.data = checks.array(f"W of {title}", weights.data, entries=len(weights.data))
    drive = checks.array(f"Win of {title}", node.Win, units=units, inputs=node.input_dim)
    bias, leaks = _each(node, "bias"), _each(node, "lr")
    if kind == "LocalPlasticityReservoir":  # Its leak acts inside f, where it is part of the weights.
        weights = sparse.diags_array(1 - leaks) + sparse.diags_array(leaks) @ weights
        drive, bias, leaks = leaks[:, None] * drive, leaks * bias, np.ones(units)
    elif kind == "IPReservoir":
        if (leaks != 1).any():
            raise ValueError(f"{title} leaks before its activation, which rcsim's units do not. Only lr=1 converts.")
        gain = _each(node, "a")
        weights, drive, bias = sparse.diags_array(gain) @ weights, gain[:, None] * drive, gain * bias + _each(node, "b")
    if np.ptp(leaks):
        raise ValueError(
            f"{title} has an lr for each unit, from {leaks.min():g} to {leaks.max():g}, and an rcsim reservoir has "
            "one leak. Give it one lr, or use a reservoir for each."
        )
    if not 0 < leaks[0] <= 1:
        raise ValueError(f"{title} has lr={leaks[0]:g}, and rcsim's leak is above 0 and at most 1.")
    return Reservoir(sparse.csr_array(weights), drive, bias, float(leaks[0]), _activation_of(node))


def readout_of(node: Any) -> tuple[Array, Array]:
    """The weights, (outputs, inputs), and the intercepts."""
    title = title_of(node)
    if node.Wout is not None and node.bias is not None:
        weights = checks.array(f"Wout of {title}", node.Wout, inputs=node.input_dim, outputs=node.output_dim).T
        bias = _each(node, "bias")
        if weights.any() or bias.any():
            return weights, bias
    raise ValueError(f"{title} is not trained yet: call the model's fit first.")


def _each(node: Any, attribute: str) -> Array:
    """A value for each output, where the node may hold one for all."""
    value = getattr(node, attribute)
    values = np.ravel(value.toarray() if sparse.issparse(value) else value)
    values = np.repeat(values, node.output_dim) if len(values) == 1 else values
    return checks.array(f"{attribute} of {title_of(node)}", values, values=node.output_dim)


def _activation_of(node: Any) -> str:
    function = node.activation
    known = next((name for each, name in _NUMPY_ACTIVATIONS if each is function), None)
    if name := known or _OWN_ACTIVATIONS.get(full_name(function)):
        return name
    raise ValueError(
        f"{title_of(node)} has the activation {getattr(function, '__name__', function)}, which rcsim lacks. These "
        "convert: 'tanh', 'sigmoid', 'relu', 'identity', np.tanh, np.sin, np.sign and scipy.special.expit."
    )
