"""What a writer hands back, and what that costs on its target."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Costs:
    """The bytes of constants and of working memory, and the multiplications of a step, in the target's own form."""

    constants: int
    memory: int
    operations: int
    cycles: int | None = None


@dataclass(frozen=True)
class Artifact:
    """A file's bytes, or those of a folder's files by name. `details` are further fields of the report."""

    content: bytes | dict[str, bytes]
    costs: Costs
    notes: tuple[str, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def files(self) -> dict[str, bytes]:
        return {"": self.content} if isinstance(self.content, bytes) else self.content

    @property
    def size(self) -> int:
        return sum(map(len, self.files.values()))


def peak_memory(
    operations: Sequence[tuple[Sequence[Hashable], Sequence[Hashable]]], sizes: Mapping[Any, int], kept: Iterable[Any]
) -> int:
    """The most bytes of tensors that are alive at once, as operations (reads, writes) run in order."""
    first: dict[Hashable, int] = {}
    last: dict[Hashable, int] = {}
    for time, (reads, writes) in enumerate(operations):
        for tensor in (*reads, *writes):
            first.setdefault(tensor, time if tensor in writes else 0)
            last[tensor] = time
    last |= dict.fromkeys(kept, len(operations))
    changes = np.zeros(len(operations) + 2, np.int64)
    for tensor in first.keys() & sizes.keys():
        changes[first[tensor]] += sizes[tensor]
        changes[last[tensor] + 1] -= sizes[tensor]
    return int(changes.cumsum().max())
