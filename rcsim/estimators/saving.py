"""A fitted estimator as a network, a JSON document and arrays, and back. Its parameters are stored beside them."""

from __future__ import annotations

from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from rcsim import checks, limits, progress, store
from rcsim.data.pooling import POOLS
from rcsim.estimators.parameters import encode_all
from rcsim.files import PathLike, require_replaceable
from rcsim.network import INPUT, AnyNetwork, Array, Signature
from rcsim.network.arrays import require_array
from rcsim.network.statistics import Seen, Statistics
from rcsim.readouts import Learner
from rcsim.store import container

HOLDS_ROWS = (
    "This file holds rows of the training data, which are the points of the model's kernel. Share it as you would "
    "that data, or use Nystroem with far fewer features than there are rows."
)


def save(model: Any, path: PathLike, force: bool) -> None:
    require_replaceable(path, store.MODEL, force)
    arrays: dict[str, Array] = {}
    contents = contents_of(model, encode_all(model, arrays), arrays)
    if model.signature_.holds_rows:
        progress.warn(UserWarning(HOLDS_ROWS))
    container.write(path, contents, store.FORMAT_VERSION)


def contents_of(model: Any, parameters: dict[str, Any], arrays: dict[str, Array]) -> store.Contents:
    """Of the model's file, with these encoded parameters and their arrays."""
    records = {"inputs": model.seen_.statistics, "measured": model.measured_ and model.measured_.statistics}
    if (learner := model.learner_) is not None:
        # A gradient rule carries the last row, which the first step of a stream replaces.
        records["learner"] = learner if len(learner.factor) else replace(learner, carried=0 * learner.carried)
    own = {f"{name}.{key}": array for name, record in records.items() if record for key, array in vars(record).items()}
    fitted = {"direct": model.direct_, "alpha": model.alpha_, "solver": model.solver_}
    if is_classifier(model):
        fitted["label_type"] = model.classes_.dtype.str
    settings = {
        "estimator": "Classifier" if is_classifier(model) else "Regressor",
        "parameters": parameters,
        "signature": asdict(model.signature_),
        "fitted": fitted,
    }
    return store.contents_of(model.network_, settings, arrays | own)


def restore(model: Any, network: AnyNetwork, settings: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Gives the estimator all that `contents_of` holds but its parameters, and checks that it fits together."""
    given = container.declared(Signature, settings["signature"])
    signature, fitted = Signature(**{field.name: given[field.name] for field in fields(Signature)}), settings["fitted"]
    _require_sound(signature, network, is_classifier(model))
    model.network_, model.signature_ = network, signature
    model.direct_, model.alpha_, model.solver_ = fitted["direct"], fitted["alpha"], fitted["solver"]
    model.seen_ = _seen(_named("inputs", arrays), network.inputs)
    model.measured_ = _seen(_named("measured", arrays), network.readout.inputs) if network.externals else None
    model.learner_ = _learner(_named("learner", arrays), network)
    if is_classifier(model):
        model.classes_ = _classes(signature, np.dtype(fitted["label_type"]))
    names = len(signature.input_names(network.inputs)), len(signature.output_names())
    if names != (network.inputs, network.outputs):
        raise ValueError("its names do not fit its network")
    _require_fitting(model)


def _named(record: str, arrays: dict[str, Array]) -> dict[str, Array]:
    return {name.removeprefix(f"{record}."): array for name, array in arrays.items() if name.startswith(f"{record}.")}


def _seen(own: dict[str, Array], width: int) -> Seen:
    """Only a file from before version 6 brings rows."""
    if (rows := own.pop("first_rows", None)) is not None:
        require_array("first_rows", rows, None, width)
    require_array("rest", own["rest"], width)
    return Seen(rows, Statistics(**own))


def _require_sound(signature: Signature, network: AnyNetwork, has_classes: bool) -> None:
    for name in ("inputs", "targets", "horizons", "classes"):
        if getattr(signature, name) == ():
            raise ValueError(f"its list of {name} is empty.")
    checks.integer("washout", signature.washout, 0, limits.STEPS)
    checks.number("tolerance", signature.tolerance, 0)
    for horizon in signature.horizons:
        checks.integer("horizon", horizon, 0, limits.STEPS)
    for spread in signature.spread:
        checks.number("spread", spread, 0, above=True)
    for steps in signature.window or ():
        checks.integer("window", steps, 1, limits.STEPS)
    if signature.pool is not None:
        checks.choice("pool", signature.pool, POOLS * has_classes)
    if signature.fill is not None:
        checks.choice("fill", signature.fill, ["previous"])
    for twin in signature.twins or ():
        checks.integer("twins", twin, -1, network.inputs - 1)
    if (
        has_classes != bool(signature.classes)
        or (has_classes and signature.horizons != (0,))
        or (signature.is_flat and network.outputs > 1)
        or len(signature.spread) != network.outputs
        or (signature.twins is not None and len(signature.twins) != len(signature.target_names()))
        or len(signature.classes or signature.target_names()) * len(set(signature.horizons)) != network.outputs
    ):
        raise ValueError("its targets, horizons or classes do not fit its network.")


def _classes(signature: Signature, kind: np.dtype) -> Array:
    labels = list(signature.classes or ())
    # Labels keep the width of the array that they came in, which a file could claim to be anything.
    if kind.kind not in "biufUO" or kind.itemsize * len(labels) > limits.STEP_VALUES:
        raise ValueError(f"labels cannot be of the type {kind}.")
    classes = np.array(labels, kind)
    if classes.tolist() != labels or len(labels) < 2 or np.unique(classes).tolist() != labels:
        raise ValueError(f"its classes are not two or more sorted labels of the type {kind}.")
    return classes


def _require_fitting(model: Any) -> None:
    network = model.network_
    if checks.flag("direct", model.direct_) and network.wiring[-1][-1] != INPUT:
        raise ValueError("it has direct links that its network lacks.")
    if len(network.wiring[-1]) <= model.direct_:
        raise ValueError("its readout reads no layer.")
    if model.alpha_ is not None:
        checks.number("alpha", model.alpha_, 0)
    if not isinstance(model.solver_, str):
        raise ValueError("its solver has no name.")


def _learner(own: dict[str, Array], network: AnyNetwork) -> Learner | None:
    if not own:
        return None
    learner = Learner(**own)
    readout = network.float_readout()
    if not np.array_equal(learner.weights, np.column_stack([readout.bias, readout.weights])):
        raise ValueError("its online readout does not fit its network")
    return learner
