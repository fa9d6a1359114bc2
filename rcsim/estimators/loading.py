"""Estimators for models that no `fit` of theirs has trained: those from a file, and the average of several."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from rcsim.estimators.classifier import Classifier
from rcsim.estimators.detector import Detector
from rcsim.estimators.holder import holding
from rcsim.estimators.regressor import Regressor
from rcsim.files import PathLike
from rcsim.store.container import refusing
from rcsim.trained import files
from rcsim.training.averaging import averaged
from rcsim.training.parameters import built, decoded

Model = TypeVar("Model", Regressor, Classifier)


def load(path: PathLike) -> Regressor | Classifier | Detector:
    """The saved estimator, with the same parameters and identical predictions. Loading runs no code."""
    trained = files.load(path)
    with refusing(f"{path} has settings that this rcsim cannot use"):
        kinds = {kind.__name__: kind for kind in (Regressor, Classifier, Detector)}
        model = built(kinds[trained.task.name], trained.given)
        decoded(trained.parameters)  # A layer that was chosen is checked too.
    model.trained_ = trained
    return model


def average(models: Iterable[Model]) -> Model:
    """One fitted estimator whose outputs, or class scores, are the mean of these models'.

    They may differ in layer, readout and training data, but must have the same inputs and outputs. Its parameters are
    a `Parallel` of their layers under one `Ridge`, which is what `fit`, `refit` and `quantize` with `y` then train.
    A member's `ManifoldRidge` takes that place, so that rows can still be unlabelled.
    """
    members = list(models) if isinstance(models, Iterable) else []
    if not members:
        raise ValueError(f"average takes a list of one or more fitted models, but got {models!r}.")
    for index, model in enumerate(members):
        if not isinstance(model, Regressor | Classifier):
            raise ValueError(f"average takes rcsim's Regressors or Classifiers, but model {index} is {model!r}.")
    members = [holding(model, model._record) for model in members]
    trained, changes = averaged(
        [model.trained_ for model in members],
        [model.plan().changed(layer=model.layer_, pool=model.pool_) for model in members],
    )
    return holding(members[0].set_params(**changes), trained)
