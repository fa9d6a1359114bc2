"""A device's inputs and answers in an HDF5 file that grows block by block. docs/hardware.md describes the layout."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rcsim import checks
from rcsim.files import PathLike, replacing
from rcsim.network import Array
from rcsim.network.device import as_json

FORMAT, FORMAT_VERSION = "rcsim-recording", 1
_COLUMNS = ("inputs", "outputs", "sequence")
_CHECKS = ("clipped", "drift")
_CHUNK_VALUES = 2**11
_KINDS = {"info": "S", "steps": "iu", "sequence": "iu"}


@dataclass(frozen=True)
class Recording:
    """The device's `info`, and for each run from a reset its inputs and outputs, (steps, channels) each.

    Of a bench, `clipped` is the largest share of clipped samples in any block, and `drift` the largest of the gain.
    """

    info: dict[str, Any]
    inputs: list[Array]
    outputs: list[Array]
    clipped: float = 0.0
    drift: float = 0.0

    def longest(self) -> tuple[Array, Array]:
        if not self.inputs:
            raise ValueError("The recording has no steps.")
        return max(zip(self.inputs, self.outputs, strict=True), key=lambda run: len(run[0]))


def create(path: PathLike, info: dict[str, Any], inputs: int, outputs: int) -> None:
    with replacing(path) as temporary, h5py.File(temporary, "w") as file:
        file.attrs.update(format=np.bytes_(FORMAT), format_version=FORMAT_VERSION)
        file["info"], file["steps"] = np.bytes_(as_json(info).encode()), 0
        file.update(dict.fromkeys(_CHECKS, 0.0))
        for name, row, kind in zip(_COLUMNS, ((inputs,), (outputs,), ()), ("f8", "f8", "i8"), strict=True):
            chunk = (max(1, _CHUNK_VALUES // max(inputs, outputs)), *row)
            file.create_dataset(name, (0, *row), kind, chunks=chunk, maxshape=(None, *row))


def append(path: PathLike, sequence: int, inputs: Array, outputs: Array, info: dict[str, Any]) -> None:
    """The rows count only once they are all on the disk, so a run that is killed leaves whole blocks."""
    with h5py.File(path, "r+", locking=False) as file:
        start = int(file["steps"][()])
        for name, rows in zip(_COLUMNS, (inputs, outputs, sequence), strict=True):
            file[name].resize(start + len(inputs), axis=0)
            file[name][start:] = rows
        for name in _CHECKS:
            if isinstance(info.get(name), float):
                file[name][()] = max(file[name][()], info[name], key=abs)
        file.flush()
        file["steps"][()] = start + len(inputs)


def read_recording(path: PathLike) -> Recording:
    """What `devices.record` wrote."""
    size = Path(path).stat().st_size
    try:
        with h5py.File(path, "r", locking=False) as file:
            if file.attrs.get("format") != FORMAT.encode():
                raise ValueError(f"it lacks format = {FORMAT!r}")
            if (version := int(file.attrs["format_version"])) > FORMAT_VERSION:
                raise ValueError(f"its format_version is {version}, and this rcsim reads up to {FORMAT_VERSION}")
            for name in ("info", "steps", *_COLUMNS, *_CHECKS):
                if not isinstance(file.get(name, getlink=True), h5py.HardLink):
                    raise ValueError(f"it does not hold {name}")
                if file[name].external or file[name].is_virtual:
                    raise ValueError(f"{name} lies in another file")
                if (
                    file[name].dtype.kind not in _KINDS.get(name, "fiu")
                    or file[name].id.get_create_plist().get_nfilters()
                ):
                    raise ValueError(f"{name} is compressed, or of the wrong type")
            if any(file[name].shape for name in ("info", "steps", *_CHECKS)):
                raise ValueError("it has an array in place of a single value")
            steps, checked = int(file["steps"][()]), [float(file[name][()]) for name in _CHECKS]
            if file["info"].nbytes + steps * sum(8 * math.prod(file[name].shape[1:]) for name in _COLUMNS) > size:
                raise ValueError(f"it claims {steps:,} steps, which {size:,} bytes cannot hold")
            columns = [file[name] for name in _COLUMNS]
            if [each.ndim for each in columns] != [2, 2, 1] or not all(
                0 <= steps <= len(each) and all(each.shape[1:]) for each in columns
            ):
                raise ValueError("its arrays do not fit together")
            info, (inputs, outputs, sequence) = _info(file["info"][()]), (each[:steps] for each in columns)
            if not all(np.isfinite(values).all() for values in (inputs, outputs, checked)):
                raise ValueError("it holds NaN or infinity")
            info |= {"inputs": inputs.shape[1], "outputs": outputs.shape[1]}
    except (AttributeError, KeyError, OSError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a recording that rcsim can read: {str(error).rstrip('.')}.") from None
    order = np.argsort(sequence, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(sequence[order])) + 1) if steps else []
    return Recording(info, [inputs[rows] for rows in runs], [outputs[rows] for rows in runs], *checked)


def _info(text: bytes) -> dict[str, Any]:
    if not isinstance(info := checks.document(json.loads, text.decode()), dict):
        raise ValueError("its info is no JSON object")
    return info
