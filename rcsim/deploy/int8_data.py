"""The data of an int8 export: whether it will do, and which fifth of it is kept back to judge the result."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rcsim import checks, progress, simulate
from rcsim.data.examples import Goals
from rcsim.data.pooling import pooling
from rcsim.data.sequences import Sequences, require_rows
from rcsim.export.int8.activations import HEADROOM
from rcsim.fixed import Span
from rcsim.network import Array
from rcsim.network.rows import ages, bounds_of
from rcsim.trained.record import Trained

# In the training inputs' standard deviations: how far the data's mean may lie, and how little it may vary.
_FARTHEST_MEAN, _LEAST_SPREAD = 0.5, 0.5
# Twice that of the targets' own mean.
_HOPELESS_NMSE = 2.0
_PARTS = 5
# In the target's standard deviations. Eight bits resolve no less.
_FORGOTTEN = 0.01


def first_rows(model: Trained) -> Array:
    """Generated inputs will not do: they have neither the ranges nor the states that real ones give."""
    if model.seen.first_rows is None:
        raise ValueError(
            "An int8 export takes its ranges and its readout from real data, of which this model holds none. "
            f"{_advice()}"
        )
    if model.signature.pool:
        raise ValueError(f"An int8 export of a pooled classifier is fitted on whole sequences. {_advice()}")
    return model.seen.first_rows


def with_short_washout(model: Trained, inputs: Sequences) -> Trained:
    """The model's washout could take most of some short data. A tenth does, if the model has forgotten its start."""
    network, signature, rows = model.network, model.signature, inputs.values[: model.signature.washout]
    if signature.pool or (tenth := int(inputs.lengths.min()) // 10) >= signature.washout:
        return model
    state = network.start_state()
    cold, warm = (simulate.outputs(network, rows, bounds_of([len(rows)]), state) for _ in range(2))
    remembers = np.flatnonzero((np.abs(cold - warm) > _FORGOTTEN * np.array(signature.spread)).any(axis=1))
    return replace(model, signature=replace(signature, washout=max([tenth, *(remembers[-1:] + 1).tolist()])))


def require_representative(model: Trained, inputs: Sequences, examples: Goals | None, is_given: bool) -> None:
    """The user may mean other data than the training's, but cannot mean that of its first rows."""
    signature = model.signature
    require_rows(inputs, signature.washout, 0, "fit the int8 readout on", _advice()[:-1], "the data")
    if examples and signature.classes:
        has_example = (examples.targets == 1).any(axis=0)
        if absent := [label for label, has in zip(signature.classes, has_example, strict=True) if not has]:
            raise ValueError(
                f"The data has no example of the classes {absent}, which the int8 readout would never give. {_advice()}"
            )
    if lack := _lack(model, inputs):
        if not is_given:
            raise ValueError(
                f"Without data an int8 export takes its ranges from the first training rows, where {lack}. {_advice()}"
            )
        progress.warn(RuntimeWarning(f"In this data {lack}. The int8 export is good only for data like it."))


def require_fitting_targets(simulator_nmse: float) -> None:
    if simulator_nmse > _HOPELESS_NMSE:
        raise ValueError(
            f"The model itself has an NMSE of {simulator_nmse:.3g} on this data, so that is not what it was trained "
            "for. Check the units and the columns; the targets are those of fit, not shifted by the horizon."
        )


def held_out(model: Trained, inputs: Sequences, examples: Goals | None) -> Array:
    """Whether each row is kept back: a fifth of each class, in one stretch, since neighbours give each other away.

    That is a fifth of the sequences where there are enough, and else of each sequence's rows. It is the last fifth,
    unless that holds extremes of the data which the export would then not reach.
    """
    signature, sequence = model.signature, np.repeat(np.arange(len(inputs)), inputs.lengths)
    is_pooled = bool(signature.pool and (examples or len(inputs) >= _PARTS))
    targets = examples.targets if examples else outputs_of(model, inputs)
    if signature.pool and is_pooled:
        targets = (targets if examples else pooling(inputs, signature.pool, signature.washout) @ targets)[sequence]
    is_scored = (ages(inputs.bounds, slice(0, len(sequence))) >= signature.washout) & ~np.isnan(targets).all(axis=1)
    classes = targets.argmax(axis=1) if signature.classes else np.zeros_like(sequence)
    last = classes[inputs.bounds[1:] - 1]
    fewest = np.unique(last, return_counts=True)[1].min()
    if is_pooled or (fewest >= _PARTS - 1 and inputs.lengths.max() * (_PARTS - 1) <= len(sequence)):
        parts = _parts(np.where(np.bincount(sequence, is_scored) > 0, last, -1))[sequence]
    else:
        parts = _parts(np.where(is_scored, classes * len(inputs) + sequence, -1))
    candidates = [parts == part for part in np.unique(parts[parts >= 0])]
    if not candidates:
        raise ValueError(f"The data has too few examples to keep some back for the int8 export's check. {_advice()}")
    values = inputs.values if signature.classes else np.hstack([inputs.values, targets])
    return min(candidates, key=lambda is_held: _overshoot(values[is_scored & is_held], values[is_scored & ~is_held]))


def outputs_of(model: Trained, inputs: Sequences) -> Array:
    return simulate.outputs(model.network, inputs.values, inputs.bounds, model.network.start_state())


def known_span(values: Array) -> Span:
    """Without the values that are NaN."""
    return Span(np.fmin.reduce(values), np.fmax.reduce(values))


def _parts(strata: Array) -> Array:
    """Each item's fifth of its stratum, counted from the end. It is -1 in the stratum -1, and for an only item."""
    order = np.argsort(strata, kind="stable")
    first, stop = (np.searchsorted(strata[order], strata[order], side) for side in ("left", "right"))
    parts = np.empty(len(strata), np.int64)
    parts[order] = np.where(stop - first > 1, (stop - 1 - np.arange(len(strata))) * _PARTS // (stop - first), -1)
    return np.where(strata < 0, -1, parts)


def _overshoot(held: Array, others: Array) -> float:
    """How far the held values lie beyond codes that fit the others, as shares of each column's range."""
    inner, outer = known_span(held), known_span(others).widened(HEADROOM)
    beyond = np.maximum(np.maximum(outer.low - inner.low, inner.high - outer.high), 0)
    return float(np.nansum(beyond / np.where(beyond > 0, (inner | outer).reach, 1)))


def _lack(model: Trained, inputs: Sequences) -> str | None:
    network, signature = model.network, model.signature
    scaled = network.input_scaling.apply(inputs.values)
    is_off = (np.abs(scaled.mean(axis=0)) > _FARTHEST_MEAN) | (scaled.std(axis=0) < _LEAST_SPREAD)
    # A scale of 1 is that of a channel that was not scaled, of which nothing is known.
    for channel in np.flatnonzero(is_off & (network.input_scaling.scale != 1) & ~network.input_scaling.is_muted)[:1]:
        return f"the input {signature.input_names(network.inputs)[channel]!r} has another range than in training"
    is_by_step = signature.classes and not signature.pool
    if is_by_step and len(np.unique(outputs_of(model, inputs).argmax(axis=1))) < network.outputs:
        return "some classes never occur"
    return None


def _advice() -> str:
    return f"Give the training data, with its targets, with {checks.option('data')}."
