"""Where a network and its settings go in the file. docs/model-file.md describes the layout."""

from __future__ import annotations

import json
from dataclasses import fields
from itertools import count, takewhile
from typing import Any, get_args

import numpy as np
from scipy.sparse import csr_array

from rcsim.files import PathLike
from rcsim.network import Array, Network, Scaling, Stage
from rcsim.store import container
from rcsim.store.container import Contents, ModelFileError

FORMAT_VERSION = 1

_STAGES = {kind.__name__: kind for kind in get_args(Stage)}
_SPARSE_PARTS = ("data", "indices", "indptr")
_SCALINGS = ("input_scaling", "output_scaling")


def write(path: PathLike, network: Network, settings: dict[str, Any], arrays: dict[str, Array]) -> None:
    contents = Contents({f"arrays/{name}": array for name, array in arrays.items()})
    contents.datasets["settings"] = _scalar(json.dumps(settings, indent=1, allow_nan=False))
    contents.attributes["network@precision"] = _scalar(network.precision)
    for name in _SCALINGS:
        _put(contents, f"network/{name}", getattr(network, name))
    groups = [*(f"network/stages/{index}" for index in range(len(network.stages) - 1)), "network/readout"]
    for group, stage, reads in zip(groups, network.stages, network.wiring, strict=True):
        contents.attributes[f"{group}@kind"] = _scalar(type(stage).__name__)
        contents.datasets[f"{group}/reads"] = np.array(reads, np.int64)
        _put(contents, group, stage)
    container.write(path, contents, FORMAT_VERSION)


def read(path: PathLike) -> tuple[Network, dict[str, Any], dict[str, Array]]:
    contents, _ = container.read(path, FORMAT_VERSION)
    numbered = (f"network/stages/{index}" for index in count())
    groups = [*takewhile(lambda group: f"{group}@kind" in contents.attributes, numbered), "network/readout"]
    try:
        kinds = [_STAGES[_plain(contents.attributes[f"{group}@kind"])] for group in groups]
        network = Network(
            stages=tuple(_get(contents, group, kind) for group, kind in zip(groups, kinds, strict=True)),
            wiring=tuple(tuple(contents.datasets[f"{group}/reads"].tolist()) for group in groups),
            precision=_plain(contents.attributes["network@precision"]),
            **{name: _get(contents, f"network/{name}", Scaling) for name in _SCALINGS},
        )
        settings = json.loads(_plain(contents.datasets["settings"]))
    except (KeyError, TypeError, ValueError) as error:
        raise ModelFileError(f"{path} does not hold a network that this rcsim can run: {error}") from None
    arrays = {
        name.removeprefix("arrays/"): array for name, array in contents.datasets.items() if name.startswith("arrays/")
    }
    return network, settings, arrays


def _put(contents: Contents, group: str, record: Any) -> None:
    """A dataclass as a group: its arrays are datasets, and its numbers and names attributes."""
    for field in fields(record):
        value, path = getattr(record, field.name), f"{group}/{field.name}"
        if isinstance(value, csr_array):
            contents.datasets |= {f"{path}/{part}": getattr(value, part) for part in _SPARSE_PARTS}
            contents.datasets[f"{path}/shape"] = np.array(value.shape, np.int64)
        elif isinstance(value, np.ndarray):
            contents.datasets[path] = value
        else:
            contents.attributes[f"{group}@{field.name}"] = _scalar(value)


def _get(contents: Contents, group: str, kind: Any) -> Any:
    values: dict[str, Any] = {}
    for field in fields(kind):
        path = f"{group}/{field.name}"
        if f"{path}/indptr" in contents.datasets:
            parts = tuple(contents.datasets[f"{path}/{part}"] for part in _SPARSE_PARTS)
            values[field.name] = csr_array(parts, shape=tuple(contents.datasets[f"{path}/shape"]))
        elif path in contents.datasets:
            values[field.name] = contents.datasets[path]
        else:
            values[field.name] = _plain(contents.attributes[f"{group}@{field.name}"])
    return kind(**values)


def _scalar(value: str | float) -> Array:
    return np.asarray(value.encode() if isinstance(value, str) else value)


def _plain(scalar: Array) -> Any:
    value = scalar.item()
    return value.decode() if isinstance(value, bytes) else value
