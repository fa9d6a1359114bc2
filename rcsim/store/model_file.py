"""Where a network and its settings go in the file. docs/model-file.md describes the layout."""

from __future__ import annotations

import json
from dataclasses import Field, fields, is_dataclass
from itertools import count, takewhile
from typing import Any, get_args

import numpy as np
from scipy.sparse import csr_array

from rcsim.files import PathLike
from rcsim.network import (
    AnyNetwork,
    Array,
    Factor,
    Format,
    IntegerNetwork,
    IntegerStage,
    Mix,
    Network,
    Scaling,
    Stage,
    Table,
    Term,
)
from rcsim.network.arrays import require_array
from rcsim.store.container import Contents, declared, plain, refusing, scalar, sparse_arrays, sparse_matrix
from rcsim.store.migrations import migrated

_RECORDS = {
    kind.__name__: kind for kind in (*get_args(Stage | IntegerStage), Term, Table, Mix, Factor, Format, Scaling)
}
# The one that follows the readout.
_POOL = "network/pool"
_WORDS = "tuple[str, ...]"
_SCALINGS = ("input_scaling", "output_scaling")
_CODINGS = ("input_format", "input_coding", "output_coding")


def contents_of(network: AnyNetwork, settings: dict[str, Any], arrays: dict[str, Array]) -> Contents:
    contents = Contents({f"arrays/{name}": array for name, array in arrays.items()})
    contents.datasets["settings"] = scalar(json.dumps(settings, indent=1, allow_nan=False))
    contents.attributes["network@precision"] = scalar(network.precision)
    for name in _SCALINGS:
        _put(contents, f"network/{name}", getattr(network, name))
    if network.start is not None:
        contents.datasets["network/start"] = network.start
    if isinstance(network, Network) and network.limits is not None:
        contents.datasets["network/limits"] = network.limits
    groups = [*(f"network/stages/{index}" for index in range(len(network.hidden))), "network/readout", _POOL]
    for group, stage, reads in zip(groups, network.stages, network.wiring, strict=False):
        contents.datasets[f"{group}/reads"] = np.array(reads, np.int64)
        _put_record(contents, group, stage)
    for name in _CODINGS if isinstance(network, IntegerNetwork) else ():
        _put_record(contents, f"network/{name}", getattr(network, name))
    return contents


def parts_of(contents: Contents, version: int, path: PathLike) -> tuple[AnyNetwork, dict[str, Any], dict[str, Array]]:
    """The contents of any version, as the newest would hold them. Errors name `path`."""
    network: AnyNetwork
    with refusing(f"{path} does not hold a network that this rcsim can run"):
        settings = migrated(contents, version)
        groups = [*_numbered(contents, "network/stages"), "network/readout"]
        groups += [_POOL] if f"{_POOL}@kind" in contents.attributes else []
        parts = {name: _get(contents, f"network/{name}", Scaling) for name in _SCALINGS}
        parts["stages"] = tuple(_get_record(contents, group) for group in groups)
        parts["wiring"] = tuple(_reads(contents, group) for group in groups)
        parts["start"] = contents.datasets.get("network/start")
        if (precision := plain(contents.attributes["network@precision"])) == IntegerNetwork.precision:
            codings = {name: _get_record(contents, f"network/{name}") for name in _CODINGS}
            network = IntegerNetwork(**parts, **declared(IntegerNetwork, codings))
        else:
            network = Network(**parts, precision=precision, limits=contents.datasets.get("network/limits"))
    arrays = {
        name.removeprefix("arrays/"): array for name, array in contents.datasets.items() if name.startswith("arrays/")
    }
    return network, settings, arrays


def _reads(contents: Contents, group: str) -> tuple[int, ...]:
    require_array(f"{group}/reads", reads := contents.datasets[f"{group}/reads"], None, dtype=np.int64)
    return tuple(reads.tolist())


def _put_record(contents: Contents, group: str, record: Any) -> None:
    contents.attributes[f"{group}@kind"] = scalar(type(record).__name__)
    _put(contents, group, record)


def _get_record(contents: Contents, group: str) -> Any:
    return _get(contents, group, _RECORDS[plain(contents.attributes[f"{group}@kind"])])


def _numbered(contents: Contents, group: str) -> list[str]:
    members = (f"{group}/{index}" for index in count())
    return list(takewhile(lambda member: f"{member}@kind" in contents.attributes, members))


def _put(contents: Contents, group: str, record: Any) -> None:
    """A dataclass as a group: arrays are datasets, numbers and names attributes, records groups, and None nothing."""
    for field in _stored(record):
        value, path = getattr(record, field.name), f"{group}/{field.name}"
        if isinstance(value, csr_array):
            contents.datasets |= sparse_arrays(f"{path}/", value)
            contents.datasets[f"{path}/shape"] = np.array(value.shape, np.int64)
        elif isinstance(value, np.ndarray):
            contents.datasets[path] = value
        elif is_dataclass(value):
            _put_record(contents, path, value)
        elif field.type == _WORDS:
            contents.attributes[f"{group}@{field.name}"] = scalar(" ".join(value))
        elif isinstance(value, tuple):
            for index, member in enumerate(value):
                _put_record(contents, f"{path}/{index}", member)
        elif value is not None:
            contents.attributes[f"{group}@{field.name}"] = scalar(value)


def _get(contents: Contents, group: str, kind: Any) -> Any:
    values: dict[str, Any] = {}
    for field in _stored(kind):
        path = f"{group}/{field.name}"
        if f"{path}/indptr" in contents.datasets:
            values[field.name] = sparse_matrix(f"{path}/", contents.datasets, contents.datasets[f"{path}/shape"])
        elif path in contents.datasets:
            values[field.name] = contents.datasets[path]
        elif f"{path}@kind" in contents.attributes:
            values[field.name] = _get_record(contents, path)
        elif field.type == _WORDS:
            values[field.name] = tuple(str(plain(contents.attributes[f"{group}@{field.name}"])).split())
        elif members := _numbered(contents, path):
            values[field.name] = tuple(_get_record(contents, member) for member in members)
        elif f"{group}@{field.name}" in contents.attributes or not str(field.type).endswith("| None"):
            values[field.name] = plain(contents.attributes[f"{group}@{field.name}"])
        else:
            values[field.name] = None
    declared(kind, values)  # They stay as they are: a whole number made a float would change the network's hash.
    return kind(**values)


def _stored(record: Any) -> list[Field[Any]]:
    return [field for field in fields(record) if field.metadata.get("is_stored", True)]
