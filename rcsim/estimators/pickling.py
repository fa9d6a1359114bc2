"""An estimator's pickle: its parameters, the contents of its model file, and what `partial_fit` goes on from.

No inner class is named by its module, so they are free to move. The contents stay plain arrays, since HDF5's bytes
are slow to make and carry the time, which would defeat joblib's and Dask's caches. Version 1 was the estimator's
attributes as they stood.
"""

from __future__ import annotations

from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from rcsim import network, readouts, simulate, store
from rcsim.estimators import saving
from rcsim.estimators.bases import Bases
from rcsim.estimators.starting import LateStart
from rcsim.estimators.training import Training
from rcsim.fixed import Span
from rcsim.network.statistics import Seen
from rcsim.readouts import readout, sums
from rcsim.store.container import refusing
from rcsim.store.migrations import signature_of_5

VERSION = 2

_IN_THE_FILE = {"network_", "signature_", "direct_", "alpha_", "solver_", "learner_", "seen_", "measured_"}
_TRAINING = (
    Training,
    Bases,
    LateStart,
    Span,
    simulate.Noise,
    readouts.Folds,
    readouts.Solution,
    readouts.Learner,
    readout.Tally,
)


def state_of(model: Any) -> dict[str, Any]:
    is_fitted = model.__sklearn_is_fitted__()
    own = {name: value for name, value in vars(model).items() if name not in _IN_THE_FILE}
    if training := own.pop("_training", None):
        training = _plain(training, model.network_.stages if is_fitted else ())
    content = (store.FORMAT_VERSION, vars(saving.contents_of(model, {}, {}))) if is_fitted else None
    return {"pickle_version": VERSION, "attributes": own, "model": content, "training": training}


def restore(model: Any, state: dict[str, Any]) -> None:
    if "pickle_version" not in state:
        _restore_version_1(model, state)
        return
    version, contents = state["model"] or (0, None)
    if state["pickle_version"] > VERSION or version > store.FORMAT_VERSION:
        raise ValueError("This pickle was made by a newer rcsim: upgrade to load it.")
    vars(model).update(state["attributes"])
    stages = ()
    if contents:
        parts = store.parts_of(store.Contents(**contents), version, "The pickle")
        with refusing("The pickle has settings that this rcsim cannot use"):
            saving.restore(model, *parts)
        stages = model.network_.stages
    if state["training"]:
        model._training = _built(state["training"], stages)


def _restore_version_1(model: Any, state: dict[str, Any]) -> None:
    vars(model).update(state)
    for old, new in (("probe_", "seen_"), ("measured_", "measured_")):
        rows = vars(model).pop(old, None)
        setattr(model, new, None if rows is None else Seen.of(rows))
    solution = model._training.solution if "_training" in state else None
    if solution and isinstance(held := solution.sums, sums.Grams):
        held.parts.update({fold: sums.packed(part, held.width) for fold, part in held.parts.items()})
    if model.__sklearn_is_fitted__():
        layers = [(type(each).__name__, vars(each)) for each in model.get_params().values() if hasattr(each, "draw")]
        model.signature_ = replace(model.signature_, holds_rows=signature_of_5({}, layers)["holds_rows"])


@cache
def _classes() -> dict[str, type]:
    records = (kind for kind in vars(network).values() if isinstance(kind, type) and is_dataclass(kind))
    return {kind.__name__: kind for kind in (*records, *_TRAINING, sums.Grams, sums.Factors)}


def _plain(value: Any, stages: tuple[Any, ...]) -> Any:
    """A record as its class's name and its fields, and one of the model's own stages as its index."""
    if isinstance(value, tuple):
        return tuple(_plain(member, stages) for member in value)
    if _classes().get(type(value).__name__) is not type(value):
        return value
    if value in stages:
        return {"stage": stages.index(value)}
    held = dict(vars(value))
    if is_dataclass(value):
        held = {each.name: getattr(value, each.name) for each in fields(value) if each.metadata.get("is_stored", True)}
    if isinstance(value, Training):
        held |= dict.fromkeys(("measured", "features", "client", "tally", "early_rows"))
    if isinstance(value, sums.Factors):  # While they are few, a factor is the rows themselves.
        held["parts"] = {fold: np.linalg.qr(part, mode="r") for fold, part in value.parts.items()}
    return {"class": type(value).__name__, "fields": {name: _plain(each, stages) for name, each in held.items()}}


def _built(value: Any, stages: tuple[Any, ...]) -> Any:
    match value:
        case tuple():
            return tuple(_built(member, stages) for member in value)
        case {"stage": int(index)}:
            return stages[index]
        case {"class": str(name), "fields": dict(held)}:
            record: Any = object.__new__(_classes()[name])
            vars(record).update({field: _built(each, stages) for field, each in held.items()})
            return record
    return value
