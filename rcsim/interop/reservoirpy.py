"""A trained ReservoirPy model as a fitted Regressor."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from rcsim import checks, progress
from rcsim.data.sequences import Sequences, as_inputs, require_rows
from rcsim.estimators.estimator import holding
from rcsim.estimators.regressor import Regressor
from rcsim.interop.graph import Graph
from rcsim.interop.nodes import kind_of, title_of
from rcsim.network import PRECISIONS, Array, Dense, Network
from rcsim.network.statistics import ROWS, Seen
from rcsim.readouts import Ridge
from rcsim.readouts.validation import rounding_tolerance
from rcsim.simulate import Stepper
from rcsim.trained import running
from rcsim.trained.record import Trained
from rcsim.training.parameters import encoded
from rcsim.training.plan import automatic_washout

# So few that a chaotic model's rounding errors stay small. A wrong weight or link shows by the second.
_COMPARED_STEPS = 5


def from_reservoirpy(
    model: Any, X: Any = None, *, washout: int | str = "auto", precision: str = "float64"
) -> Regressor:
    """A Regressor with the same weights, whose `predict` equals the model's `run` after its `reset`.

    The model is left as it was. Whatever rcsim cannot compute exactly is refused by name: docs/reservoirpy.md has more.

    Parameters
    ----------
    X : inputs like those of the training. Exports are checked on them, and their column names are kept.
        Without them, noise between -1 and 1 stands in, with a warning.
    washout : ReservoirPy does not remember its `warmup`. "auto" is a tenth of the shortest sequence, at most 200.
    precision : "float64", as in ReservoirPy, or "float32", as in the exports.
    """
    graph, precision = Graph(model), checks.choice("precision", precision, PRECISIONS, also="use quantize")
    if isinstance(X, dict) or (X is None and len(model.inputs) > 1):
        raise ValueError(
            f"The model takes its data at {', '.join(map(title_of, model.inputs))}, and an rcsim model has one input. "
            "If they all get the same array, give that as X."
        )
    noise = np.random.default_rng(0).uniform(-1, 1, (ROWS, graph.inputs))
    inputs = as_inputs(noise if X is None else X, graph.inputs, None)
    layer, direct, weights = graph.converted()

    # A fit to two rows of zeros draws the network.
    drawn = Regressor(layer, Ridge(1.0), washout=0, direct=direct, scale=False, precision=precision)
    blank = drawn.fit(np.zeros((2, graph.inputs)), np.zeros((2, graph.outputs))).trained_
    assert isinstance(blank.network, Network)
    network = blank.network.with_readout(Dense(weights, graph.intercepts))
    _require_agreement(model, network, inputs.values[:_COMPARED_STEPS], graph)

    # The penalty of its RLS has the same meaning as a ridge's, and its LMS has none.
    penalty = {"Ridge": "ridge", "RLS": "alpha"}.get(kind_of(graph.readout))
    alpha = float(getattr(graph.readout, penalty)) if penalty else None
    first, seen = _washout(washout, inputs, layer.has_state, is_given=X is not None), Seen.of(inputs.values)
    spread = _spread(network, inputs, first, is_given=X is not None)
    tolerance = float(rounding_tolerance(0.0))
    trained = Trained(
        network,
        replace(blank.signature, inputs=inputs.names, washout=first, spread=spread, tolerance=tolerance),
        blank.task,
        blank.parameters | encoded({"washout": washout, "readout": Ridge("auto" if alpha is None else alpha)}),
        blank.direct,
        Seen(None, seen.statistics) if X is None else seen,
        solver=f"ReservoirPy {kind_of(graph.readout)}",
        alpha=alpha,
    )
    if X is None:
        progress.warn(
            UserWarning(
                "Without X, exports are checked on noise between -1 and 1. "
                "The predictions are not affected. To deploy the model, give its training inputs as X."
            )
        )
    return holding(drawn, trained)


def _washout(washout: int | str, inputs: Sequences, has_state: bool, is_given: bool) -> int:
    if checks.is_auto(washout):
        return automatic_washout(inputs.lengths) if has_state else 0
    first = checks.integer("washout", washout, 0, also="'auto'")
    if is_given:
        require_rows(inputs, first, 0, "measure the outputs on")
    return first


def _spread(network: Network, inputs: Sequences, washout: int, is_given: bool) -> tuple[float, ...]:
    """The targets are gone, so errors are judged by the predictions."""
    try:
        outputs = running.outputs(network, inputs, washout)
    except ValueError as error:
        raise ValueError(f"{error} Give inputs like those of the training as X.") from None
    settled = outputs[inputs.inner_rows(washout if is_given else min(washout, ROWS // 2))]
    spread = np.where(np.ptp(settled, axis=0) > 0, settled.std(axis=0), np.maximum(np.abs(settled[0]), 1))
    return tuple(spread.tolist())


def _require_agreement(model: Any, network: Network, inputs: Array, graph: Graph) -> None:
    """Names do not show a patched method, nor an equation that another version has changed."""
    original, readout = deepcopy((model, graph.readout))
    if not original.initialized:
        original.initialize(inputs)
    original.reset()
    stepper, features = Stepper(replace(network, precision="float64")), np.empty((len(inputs), network.readout.inputs))
    outputs = stepper.run(inputs, features)
    sizes = np.abs(features) @ np.abs(network.readout.weights.T) + np.abs(network.readout.bias)
    for step, (row, output, size) in enumerate(zip(inputs, outputs, sizes, strict=True)):
        original.step(row)
        if not (np.abs(readout.state["out"] - output) <= 1e-6 * size).all():
            raise ValueError(
                f"At step {step} the model gives {readout.state['out']}, and its weights give {output} in rcsim. "
                "A node must have been changed, or computes something else than in ReservoirPy 0.4."
            )
