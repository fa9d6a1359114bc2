"""From a model file to the estimator that `saving` wrote."""

from __future__ import annotations

from rcsim import store
from rcsim.estimators import saving
from rcsim.estimators.classifier import Classifier
from rcsim.estimators.parameters import built
from rcsim.estimators.regressor import Regressor
from rcsim.files import PathLike
from rcsim.store import container

_ESTIMATORS: dict[str, type[Regressor | Classifier]] = {"Regressor": Regressor, "Classifier": Classifier}


def load(path: PathLike) -> Regressor | Classifier:
    """The saved estimator, with the same parameters and identical predictions. Loading runs no code."""
    network, settings, arrays = store.parts_of(*container.read(path, store.FORMAT_VERSION), path)
    with container.refusing(f"{path} has settings that this rcsim cannot use"):
        model = built(_ESTIMATORS[settings["estimator"]], settings["parameters"], arrays)
        saving.restore(model, network, settings, arrays)
    return model
