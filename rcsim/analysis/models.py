"""What the analysis takes from a fitted model, and how it says that a measure has no meaning for one."""

from __future__ import annotations

from typing import Any, Protocol

from rcsim.data.sequences import as_inputs
from rcsim.network import AnyNetwork, Array, Network, Signature, without_bench


class NotApplicable(ValueError):
    """The measure is not defined for this model, or cannot be taken on this input."""


class Model(Protocol):
    """A fitted estimator."""

    network_: AnyNetwork
    signature_: Signature
    probe_: Array

    def transform(self, X: Any) -> Any: ...


def simulated(model: Model) -> AnyNetwork:
    if not hasattr(model, "network_"):
        found = "not fitted yet: call fit first" if hasattr(model, "fit") else f"a {type(model).__name__}"
        raise ValueError(f"The model must be a fitted Regressor or Classifier, but it is {found}.")
    if model.network_.externals:
        raise NotApplicable(
            "The reservoir is hardware, whose weights and state cannot be read or set. "
            "state_entropy and the capacities take its measured states."
        )
    return model.network_


def dynamical(model: Model) -> Network:
    """The network, without the bench around a delay line, if it has a state of real numbers."""
    network = without_bench(simulated(model))
    if not network.state_size:
        raise NotApplicable("The model has no state: each output depends on its own input alone.")
    if not isinstance(network, Network):
        raise NotApplicable(
            "The model is in fixed point, where rounding can keep two runs apart for ever. Analyse the float model."
        )
    return network


def drive(model: Model, X: Any) -> Array:
    """The raw inputs, by default the model's generated ones. Several sequences are joined end to end."""
    return as_inputs(model.probe_ if X is None else X, model.network_.inputs, model.signature_).values
