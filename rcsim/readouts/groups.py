"""Outputs whose targets are known in the same rows. Each such group is a problem of its own."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol, Self, TypeVar

import numpy as np

from rcsim.network import Array

# Alpha is one for all outputs, and so many of them tell it as well as thousands do.
_TELLING = 32


class Divisible(Protocol):
    def only(self, outputs: Array) -> Self:
        """A copy for some of its outputs."""


Held = TypeVar("Held", bound=Divisible)


def alike(columns: Array) -> list[Array]:
    """The numbers of the columns, with those that are equal together."""
    if (columns == columns[:, :1]).all():
        return [np.arange(columns.shape[1])]
    groups: dict[bytes, list[int]] = {}
    for number, column in enumerate(np.ascontiguousarray(columns.T)):
        groups.setdefault(column.tobytes(), []).append(number)
    return list(map(np.array, groups.values()))


def divided(groups: Iterable[tuple[Array, Held]], columns: Array) -> Iterable[tuple[Array, Held]]:
    """Each group, cut into those of its outputs whose columns are equal."""
    for outputs, held in groups:
        parts = alike(columns[:, outputs])
        yield from [(outputs, held)] if len(parts) == 1 else ((outputs[part], held.only(part)) for part in parts)


def telling(count: int, most: int = _TELLING) -> Array:
    """The numbers of all, or of some that are spread evenly."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def require_target(has_target: Array) -> None:
    for output in np.flatnonzero(~has_target)[:1]:
        which = f" for output {output}" * (len(has_target) > 1)
        raise ValueError(f"y has no target{which} in the rows that are trained on, which are those after the washout.")
