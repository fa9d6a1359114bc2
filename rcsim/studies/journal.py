"""The trials of searches in a file, from which a search goes on after it was stopped."""

from __future__ import annotations

import hashlib
import json
import math
import secrets
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from rcsim import checks, progress
from rcsim.estimators.parameters import encode, encode_all
from rcsim.estimators.training import Examples
from rcsim.files import PathLike, replacing, require_writable
from rcsim.network import Array
from rcsim.studies.scoring import Model
from rcsim.studies.spaces import Point, Space
from rcsim.studies.trials import Verdict

_FORMAT, _VERSION = "rcsim search journal", 1
_LONGEST_HEADER = 1000


class Journal:
    """The file is made with the first trial. `seed` serves a model that has none, so that it draws the same again."""

    def __init__(self, path: PathLike) -> None:
        if not isinstance(path, str) and not hasattr(path, "__fspath__"):
            raise ValueError(f"journal={path!r} is not allowed: give the name of a file, or None.")
        self._name, self._path, self.seed = path, require_writable(path), secrets.randbits(32)
        self._trials: dict[str, list[tuple[Point, Verdict]]] = defaultdict(list)
        self._size = 0
        if self._path.exists() and self._path.stat().st_size:
            self._read(self._path)

    def trials(self, key: str) -> list[tuple[Point, Verdict]]:
        return list(self._trials.get(key, ()))

    def warn_unless_it_knows(self, keys: Collection[str]) -> None:
        if self._trials and self._trials.keys().isdisjoint(keys):
            message = (
                f"{self._name} has only trials with another model, seed, space, objective or data. "
                "They are kept, and this search starts from its first trial."
            )
            progress.warn(UserWarning(message))

    def add(self, key: str, number: int, point: Point, verdict: Verdict) -> None:
        if not self._size:
            with replacing(self._path) as temporary:
                self._size = temporary.write_bytes(_line(format=_FORMAT, version=_VERSION, seed=self.seed))
        fields = vars(verdict) | {"error": verdict.error if math.isfinite(verdict.error) else None}
        with self._path.open("ab") as file:
            file.write(b"\n" * self._is_cut_short() + _line(search=key, trial=number, point=point, **fields))

    def _is_cut_short(self) -> bool:
        with self._path.open("rb") as file:
            file.seek(-1, 2)
            return file.read() != b"\n"

    def _read(self, path: Path) -> None:
        with path.open("rb") as file:
            match _parsed(file.readline(_LONGEST_HEADER)):
                case {"format": name, "version": int(version), "seed": int(seed)} if name == _FORMAT:
                    if version > _VERSION:
                        raise ValueError(f"{self._name} is a journal of version {version}. It needs a newer rcsim.")
                    self.seed = checks.integer(f"the seed in {self._name}", seed, 0)
                case _:
                    raise ValueError(
                        f"{self._name} is not the journal of a search, and is left alone. Name a new file."
                    )
            for line in file:
                self._take(_parsed(line))
            self._size = file.tell()

    def _take(self, record: Any) -> None:
        """A line that a kill cut short is passed over, and its trial is done again."""
        match record:
            case {
                "search": str(key),
                "trial": int(number),
                "point": dict(point),
                "error": float() | int() | None as error,
                "alpha": float() | int() | None as alpha,
                "seconds": float() | int() as seconds,
                "failure": str(failure),
            } if number == len(self._trials[key]):
                self._trials[key].append(
                    (point, Verdict(math.inf if error is None else error, alpha, seconds, failure))
                )


def key_of(model: Model, space: Space, objective: str, examples: Examples) -> str:
    """A digest of all that a trial's error depends on."""
    arrays: dict[str, Array] = {}
    try:
        parameters = encode_all(model, arrays)
        limits = {
            name: encode(each, arrays, name) if isinstance(each, list) else repr(each) for name, each in space.items()
        }
    except ValueError as error:
        raise ValueError(f"A journal knows a model as a model file would. {error}") from None
    digest = hashlib.sha256(json.dumps([type(model).__name__, parameters, limits, objective]).encode())
    for array in (*arrays.values(), examples.inputs.values, examples.inputs.bounds, examples.targets):
        digest.update(np.ascontiguousarray(array, "<f8").data)
    return digest.hexdigest()[:16]


def _line(**fields: Any) -> bytes:
    return json.dumps(fields).encode() + b"\n"


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
