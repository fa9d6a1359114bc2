"""An ensemble as one network: the members' stages side by side, under the mean of their readouts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from rcsim import checks
from rcsim.estimators import unlabelled
from rcsim.estimators.classifier import Classifier
from rcsim.estimators.regressor import Regressor
from rcsim.layers import Parallel
from rcsim.network import INPUT, Array, Dense, Network, Scaling, Stage
from rcsim.readouts import Ridge

Model = TypeVar("Model", Regressor, Classifier)


def average(models: Iterable[Model]) -> Model:
    """One fitted estimator whose outputs, or class scores, are the mean of these models'.

    They may differ in layer, readout and training data, but must have the same inputs and outputs. Its parameters are
    a `Parallel` of their layers under one `Ridge`, which is what `fit`, `refit` and `quantize` with `y` then train.
    A member's `ManifoldRidge` takes that place, so that rows can still be unlabelled.
    """
    members = list(models) if isinstance(models, Iterable) else []
    if not members:
        raise ValueError(f"average takes a list of one or more fitted models, but got {models!r}.")
    networks = [_network(model, index) for index, model in enumerate(members)]
    first = members[0]
    for index, model in enumerate(members):
        for (what, ours), theirs in zip(_terms(first).items(), _terms(model).values(), strict=True):
            if ours != theirs:
                raise ValueError(f"The models must agree in their {what}: model 0 has {ours}, model {index} {theirs}.")

    network = _merged(networks, [model.direct_ for model in members])
    signatures = [model.signature_ for model in members]
    new = first._twin()
    new.signature_ = replace(
        first.signature_,
        washout=max(each.washout for each in signatures),
        holds_rows=any(each.holds_rows for each in signatures),
        tolerance=max(each.tolerance for each in signatures),
        spread=tuple(np.mean([each.spread for each in signatures], axis=0).tolist()),
    )
    new.network_, new.direct_ = network, any(model.direct_ for model in members)
    new.alpha_, new.solver_, new.learner_ = None, "average", None
    return new.set_params(
        layer=Parallel([clone(model._layer()) for model in members]),
        readout=next((clone(model.readout) for model in members if unlabelled.are_allowed(model.readout)), Ridge()),
        direct=new.direct_,
        scale=not network.input_scaling.is_identity,
        washout=new.washout_,
        precision=network.precision,
    )


def _network(model: Any, index: int) -> Network:
    if not isinstance(model, Regressor | Classifier):
        raise ValueError(f"average takes rcsim's Regressors or Classifiers, but model {index} is {model!r}.")
    model._require_fitted()
    network = model.network_
    if not isinstance(network, Network):
        raise ValueError(f"Model {index} is in fixed point. Average the float models, and quantize the result.")
    if network.has_feedback:
        raise ValueError(
            f"Model {index} has output feedback, and one network has only one output to feed back. "
            "Average the models' predictions instead."
        )
    if network.externals:
        raise ValueError(f"Model {index} has a Hardware layer. Average the models' over_states() instead.")
    return network


def _terms(model: Regressor | Classifier) -> dict[str, Any]:
    signature = model.signature_
    return {
        "kind": type(model).__name__,
        "inputs": signature.input_names(model.network_.inputs),
        "horizons": list(signature.horizons),
        "classes" if signature.classes else "outputs": signature.output_names(),
        "pool": signature.pool,
        "washout, from which scores are pooled": signature.washout * (signature.pool == "mean"),
    }


def _merged(networks: Sequence[Network], direct: Sequence[bool]) -> Network:
    # Standardised inputs keep their digits in float32, and raw ones may not.
    leader = next((each for each in networks if not each.input_scaling.is_identity), networks[0])
    inputs, outputs = leader.input_scaling, leader.output_scaling
    stages: list[Stage] = []
    wiring: list[tuple[int, ...]] = []
    read: list[int] = []
    columns: list[Array] = []
    links, bias = np.zeros((len(outputs), len(inputs))), np.zeros(len(outputs))
    for network, has_links in zip(networks, direct, strict=True):
        gain, shift = _between(inputs, network.input_scaling)
        own_input = INPUT
        if (gain != 1).any() or shift.any():
            # A stage of its own, since not every kind of stage could take the map into its weights.
            checks.require_memory(
                16 * len(gain) ** 2 * len(networks),
                f"Rescaling {len(gain):,} inputs for each model",
                "Train the models on the same rows, or with scale=False.",
            )
            stages.append(Dense(np.diag(gain), shift))
            wiring.append((INPUT,))
            own_input = len(stages)
        moved = [tuple(own_input if s == INPUT else s + len(stages) for s in signals) for signals in network.wiring]
        stages += network.stages[:-1]
        wiring += moved[:-1]
        read += moved[-1][: len(moved[-1]) - has_links]

        scale, offset = _between(network.output_scaling, outputs)
        weights = scale[:, None] * network.readout.weights
        width = weights.shape[1] - has_links * len(inputs)
        columns.append(weights[:, :width])
        bias += scale * network.readout.bias + offset
        if has_links:
            links += weights[:, width:] * gain
            bias += weights[:, width:] @ shift
    if any(direct):
        read.append(INPUT)
        columns.append(links)
    readout = Dense(np.hstack(columns) / len(networks), bias / len(networks))
    precision = "float64" if any(each.precision == "float64" for each in networks) else "float32"
    start = np.concatenate([each.start_state() for each in networks], dtype=np.float64)
    merged = Network((*stages, readout), (*wiring, tuple(read)), inputs, outputs, precision)
    return replace(merged, start=start) if start.any() else merged


def _between(source: Scaling, target: Scaling) -> tuple[Array, Array]:
    """The gain and shift that take a value scaled by `source` to the same one scaled by `target`."""
    return source.scale / target.scale, (source.offset - target.offset) / target.scale
