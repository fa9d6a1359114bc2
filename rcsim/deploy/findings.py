"""What an export's report says of the data: scores, and notes."""

from __future__ import annotations

from typing import Any

import numpy as np

from rcsim import devices
from rcsim.data.examples import Goals
from rcsim.data.pooling import pooling
from rcsim.data.sequences import Sequences
from rcsim.deploy import faults as export_faults
from rcsim.devices.driver import Driver
from rcsim.network import Array, IntegerNetwork
from rcsim.trained import running
from rcsim.trained.record import Trained


def scores_of(model: Trained, device: Driver, examples: Goals, is_held: Array | None) -> dict[str, Any]:
    """Of the device and of the simulator."""
    exact = simulator_score(model, examples, is_held)
    return _score(model, device, examples, is_held) | {f"simulator_{name}": value for name, value in exact.items()}


def simulator_score(model: Trained, examples: Goals, is_held: Array | None = None) -> dict[str, float]:
    with devices.connect("simulator", model) as simulator:
        return _score(model, simulator, examples, is_held)


def _score(model: Trained, device: Driver, examples: Goals, is_held: Array | None) -> dict[str, float]:
    """On the rows that `score` counts, or the held ones among them. An NMSE divides by the variance of them all."""
    inputs, signature, parts = examples.inputs, model.signature, []
    for sequence in inputs.parts():
        device.reset()
        parts.append(device.run(sequence))
    outputs, targets = np.vstack(parts), examples.targets
    if signature.pool:
        outputs, rows = pooling(inputs, signature.pool, signature.washout) @ outputs, inputs.bounds[:-1]
    else:
        rows = inputs.inner_rows(signature.washout)
        outputs, targets = outputs[rows], targets[rows]
    known = np.ma.masked_invalid(targets)
    is_counted = known.count(axis=1) > 0
    is_counted &= True if is_held is None else is_held[rows]
    if not is_counted.any():
        raise ValueError("The data has no target in the steps that are scored.")
    if signature.classes:
        return {"accuracy": float(np.mean((outputs.argmax(axis=1) == targets.argmax(axis=1))[is_counted]))}
    spread = np.where(known.ptp(axis=0).filled(0) > 0, known.std(axis=0), signature.spread)
    return {"nmse": float(np.square((outputs - known) / spread)[is_counted].mean(axis=0).mean())}


def overflow_notes(model: Trained, inputs: Sequences) -> tuple[str, ...]:
    if not isinstance(network := model.network, IntegerNetwork):
        return ()
    found = running.in_words(network, running.overflows(network, model.signature.washout, inputs))
    return (f"On this data {found}, in the simulator as in the export.",) if found else ()


def int8_notes(model: Trained, inputs: Sequences, scores: dict[str, Any]) -> tuple[str, ...]:
    if not scores:
        return ("Without targets, the readout was fitted to the simulator's outputs. It does better with them.",)
    nmse, exact = scores.get("nmse", 0), scores.get("simulator_nmse", 0)
    if (
        nmse > min(exact + 0.05, max(3 * exact, 0.02))
        or scores.get("accuracy", 1) < scores.get("simulator_accuracy", 0) - 0.05
    ):
        return (f"Eight bits cost this model much. {export_faults.int8_advice(model, inputs)}",)
    return ()
