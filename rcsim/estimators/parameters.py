"""Parameters as JSON and named arrays, and back by a fixed table of classes, so that loading runs no code."""

from __future__ import annotations

import inspect
import math
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from rcsim.component import Component, one_line
from rcsim.fixed import Fixed
from rcsim.layers import LAYERS, Hardware
from rcsim.network import Array, Format
from rcsim.readouts import READOUTS
from rcsim.readouts.scikit import Described, linear_models
from rcsim.store.container import sparse_arrays, sparse_matrix

_KINDS: tuple[type, ...] = (*LAYERS, Hardware, *READOUTS, Described, Fixed)
CLASSES = {kind.__name__: kind for kind in _KINDS}

_SPARSE = {"csr_array": sparse.csr_array, "csr_matrix": sparse.csr_matrix}


def encode_all(component: Any, arrays: dict[str, Array], prefix: str = "") -> dict[str, Any]:
    """The component's own parameters. Their arrays are added to `arrays`."""
    if isinstance(component, Hardware):
        return {"device": None}
    return {name: encode(value, arrays, prefix + name) for name, value in component.get_params(deep=False).items()}


def built(kind: Any, encoded: dict[str, Any], arrays: dict[str, Array]) -> Any:
    """One of rcsim's own classes. No parameter takes its default, which may have changed since the file was written."""
    for name in set(kind._defaults()) - set(encoded):
        raise KeyError(name)
    return kind(**_decode_all(encoded, arrays))


def _decode_all(encoded: dict[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    return {name: _decode(value, arrays) for name, value in encoded.items()}


def encode(value: Any, arrays: dict[str, Array], name: str) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # It has moved on since the draw, and could not repeat it.
    if type(value) in CLASSES.values():
        return {"class": type(value).__name__, "parameters": encode_all(value, arrays, f"{name}.")}
    if name == "readout" and isinstance(value, BaseEstimator) and not isinstance(value, Component):
        return _encode_linear_model(value, arrays)
    if isinstance(value, dict):
        return {"dict": encode([list(pair) for pair in value.items()], arrays, name)}
    if isinstance(value, Format):
        return {"format": asdict(value)}
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
    if isinstance(value, list | tuple):
        items = [encode(item, arrays, f"{name}.{index}") for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if sparse.issparse(value):
        arrays |= sparse_arrays(f"{name}.", value.tocsr())
        kind = "csr_matrix" if sparse.isspmatrix(value) else "csr_array"
        return {"sparse": name, "type": kind, "shape": list(map(int, value.shape))}
    if (array := np.asarray(value)).dtype.kind in "biuf":
        arrays[name] = array
        return {"array": name}
    raise ValueError(f"{name}={value!r} cannot be saved: a model file holds only rcsim's own classes and plain data.")


def _encode_linear_model(model: Any, arrays: dict[str, Array]) -> dict[str, Any]:
    """Only what differs from the defaults, whose names another scikit-learn may not know."""
    kind, own = type(model), dict[str, Array]()
    described = {"description": one_line(model)}
    if linear_models().get(kind.__name__) is not kind:
        return described
    defaults = {name: each.default for name, each in inspect.signature(kind).parameters.items()}
    changed = {
        name: value for name, value in model.get_params(deep=False).items() if repr(value) != repr(defaults[name])
    }
    try:
        parameters = {name: encode(value, own, f"readout.{name}") for name, value in changed.items()}
    except ValueError:  # Such as a splitter or a function.
        return described
    arrays |= own
    return described | {"scikit-learn": kind.__name__, "parameters": parameters}


def _decode(value: Any, arrays: dict[str, Array]) -> Any:
    match value:
        case list():
            return [_decode(item, arrays) for item in value]
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"dict": pairs}:
            return dict(_decode(pairs, arrays))
        case {"description": description}:
            try:
                return linear_models()[value["scikit-learn"]](**_decode_all(value["parameters"], arrays))
            except (KeyError, TypeError):
                return Described(description)
        case {"format": fields}:
            return Format(**fields)
        case {"range": limits}:
            return range(*limits)
        case {"float": text}:
            return float(text)
        case {"array": name}:
            return arrays[name]
        case {"sparse": name, "type": kind, "shape": shape}:
            return _SPARSE[kind](sparse_matrix(f"{name}.", arrays, shape))
        case {"class": name, "parameters": parameters}:
            return built(CLASSES[name], parameters, arrays)
    return value
