"""An estimator as a network, a JSON document and arrays. `loading` is the way back."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from sklearn.base import is_classifier

from rcsim import store
from rcsim.estimators.parameters import encode_all
from rcsim.files import PathLike
from rcsim.overwriting import require_replaceable


def save(model: Any, path: PathLike, force: bool) -> None:
    require_replaceable(path, store.MODEL, force)
    arrays = {"probe": model.probe_} | ({"measured": model.measured_} if model.network_.externals else {})
    if model.learner_ is not None:
        arrays |= {f"learner.{name}": array for name, array in model.learner_.arrays().items()}
    fitted = {"direct": model.direct_, "alpha": model.alpha_, "solver": model.solver_}
    if is_classifier(model):
        fitted["label_type"] = model.classes_.dtype.str
    settings = {
        "estimator": "Classifier" if is_classifier(model) else "Regressor",
        "parameters": encode_all(model, arrays),
        "signature": {name: value for name, value in asdict(model.signature_).items() if value != {}},
        "fitted": fitted,
    }
    store.write(path, model.network_, settings, arrays)
