"""An ensemble as one network: the members' stages side by side, under the mean of their readouts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rcsim import checks
from rcsim.layers import Parallel
from rcsim.network import INPUT, Array, Dense, Network, Scaling, Stage, with_pool
from rcsim.readouts import Ridge
from rcsim.trained.record import Trained
from rcsim.training.parameters import encoded
from rcsim.training.plan import Plan


def averaged(members: Sequence[Trained], plans: Sequence[Plan]) -> tuple[Trained, dict[str, Any]]:
    """The ensemble, and those of its parameters that are not the first member's."""
    networks, first = [_network(model, index) for index, model in enumerate(members)], members[0]
    for index, model in enumerate(members):
        for (what, ours), theirs in zip(_terms(first).items(), _terms(model).values(), strict=True):
            if ours != theirs:
                raise ValueError(f"The models must agree in their {what}: model 0 has {ours}, model {index} {theirs}.")

    network = _merged(networks, [model.direct for model in members])
    signatures = [model.signature for model in members]
    signature = replace(
        first.signature,
        washout=max(each.washout for each in signatures),
        holds_rows=any(each.holds_rows for each in signatures),
        tolerance=max(each.tolerance for each in signatures),
        spread=tuple(np.mean([each.spread for each in signatures], axis=0).tolist()),
    )
    network = with_pool(network, signature.pool, signature.washout)
    plan = next((each for each in plans if each.readout.uses_unlabelled), None)
    changes = {
        "layer": Parallel([each.layer for each in plans]),
        "readout": plan.readout if plan else Ridge(),
        "direct": any(model.direct for model in members),
        "scale": not network.input_scaling.is_identity,
        "washout": signature.washout,
        "precision": network.precision,
    }
    task, parameters = (
        replace(first.task, unlabelled=plan and plan.task.unlabelled),
        first.parameters | encoded(changes),
    )
    return Trained(network, signature, task, parameters, bool(changes["direct"]), first.seen, solver="average"), changes


def _network(model: Trained, index: int) -> Network:
    network = model.network
    if not isinstance(network, Network):
        raise ValueError(f"Model {index} is in fixed point. Average the float models, and quantize the result.")
    if network.has_feedback:
        raise ValueError(
            f"Model {index} has output feedback, and one network has only one output to feed back. "
            "Average the models' predictions instead."
        )
    if network.externals:
        raise ValueError(f"Model {index} has a Hardware layer. Average the models' over_states() instead.")
    return network.without_pool()


def _terms(model: Trained) -> dict[str, Any]:
    signature = model.signature
    return {
        "kind": model.task.name,
        "inputs": signature.input_names(model.network.inputs),
        "horizons": list(signature.horizons),
        model.task.title.lower(): signature.output_names(),
        "pool": signature.pool,
        "washout, from which scores are pooled": model.network.pool.washout if model.network.pool else 0,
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
        stages += network.hidden
        wiring += moved[: network.readout_index]
        read += moved[network.readout_index][: len(network.readout_reads) - has_links]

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
