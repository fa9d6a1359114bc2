"""From a model file to the estimator that `saving` wrote."""

from __future__ import annotations

from typing import Any

import numpy as np

from rcsim import checks, limits, store
from rcsim.data.pooling import POOLS
from rcsim.estimators.classifier import Classifier
from rcsim.estimators.parameters import decode_all
from rcsim.estimators.regressor import Regressor
from rcsim.files import PathLike
from rcsim.network import INPUT, AnyNetwork, Array, Signature
from rcsim.network.arrays import require_array
from rcsim.readouts import Learner
from rcsim.store.container import refusing
from rcsim.store.kinds import require_declared

_ESTIMATORS: dict[str, type[Regressor | Classifier]] = {"Regressor": Regressor, "Classifier": Classifier}


def load(path: PathLike) -> Regressor | Classifier:
    """The saved estimator, with the same parameters and identical predictions. Loading runs no code."""
    network, settings, arrays = store.read(path)
    with refusing(f"{path} has settings that this rcsim cannot use"):
        model = _ESTIMATORS[settings["estimator"]](**decode_all(settings["parameters"], arrays))
        fields: dict[str, Any] = settings["signature"]
        fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
        require_declared(Signature, fields)
        signature = Signature(**fields)
        _require_sound(signature, network, isinstance(model, Classifier))
        fitted = settings["fitted"]
        model.network_, model.signature_, model.probe_ = network, signature, arrays["probe"]
        model.direct_, model.alpha_, model.solver_ = fitted["direct"], fitted["alpha"], fitted["solver"]
        model.measured_ = arrays["measured"] if network.externals else None
        model.learner_ = _learner(arrays, network)
        if isinstance(model, Classifier):
            model.classes_ = _classes(signature, np.dtype(fitted["label_type"]))
        names = len(signature.input_names(network.inputs)), len(signature.output_names())
        if names != (network.inputs, network.outputs):
            raise ValueError("its names do not fit its network")
        _require_fitting(model)
    return model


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
    if (
        has_classes != bool(signature.classes)
        or (has_classes and signature.horizons != (0,))
        or (signature.is_flat and network.outputs > 1)
        or len(signature.spread) != network.outputs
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


def _require_fitting(model: Regressor | Classifier) -> None:
    network = model.network_
    require_array("probe", model.probe_, None, network.inputs)
    if model.measured_ is not None:
        require_array("measured", model.measured_, None, network.readout.inputs)
    if checks.flag("direct", model.direct_) and network.wiring[-1][-1] != INPUT:
        raise ValueError("it has direct links that its network lacks.")
    if len(network.wiring[-1]) <= model.direct_:
        raise ValueError("its readout reads no layer.")
    if model.alpha_ is not None:
        checks.number("alpha", model.alpha_, 0)
    if not isinstance(model.solver_, str):
        raise ValueError("its solver has no name.")


def _learner(arrays: dict[str, Array], network: AnyNetwork) -> Learner | None:
    own = {name.removeprefix("learner."): array for name, array in arrays.items() if name.startswith("learner.")}
    if not own:
        return None
    learner = Learner(**own)
    readout = network.float_readout()
    if not np.array_equal(learner.weights, np.column_stack([readout.bias, readout.weights])):
        raise ValueError("its online readout does not fit its network")
    return learner
