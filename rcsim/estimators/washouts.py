"""The steps at the start of each sequence that are left out, and whether any others are left."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rcsim.data.sequences import Sequences
from rcsim.network import Array
from rcsim.network.rows import are_lazy, bounds_of, spans, taken

_LONGEST_WASHOUT = 200


def automatic_washout(lengths: Array) -> int:
    """A tenth of the shortest sequence. Stubs do not count, unless they hold a fifth of the steps between them."""
    ordered = np.sort(lengths)
    steps = np.cumsum(ordered)
    usual = ordered[np.searchsorted(steps, steps[-1] / 2)]
    is_stub = (5 * ordered < min(usual, 10 * _LONGEST_WASHOUT)) & (5 * steps <= steps[-1])
    return min(int(ordered[~is_stub][0]) // 10, _LONGEST_WASHOUT)


def longer_than(steps: int, inputs: Sequences, targets: Array) -> tuple[Sequences, Array]:
    """Only the sequences with more steps, if there are any, and their rows of the targets."""
    is_kept = inputs.lengths > steps
    if is_kept.all() or not is_kept.any():
        return inputs, targets
    rows = spans(inputs.bounds[:-1][is_kept], inputs.lengths[is_kept], are_lazy(inputs.values))
    kept = inputs.rearranged(taken(inputs.values, rows), bounds_of(inputs.lengths[is_kept]))
    folds = None if inputs.folds is None else inputs.folds[is_kept]
    return replace(kept, folds=folds), taken(targets, rows)


def require_rows(
    inputs: Sequences,
    washout: int,
    horizon: int,
    purpose: str = "train on",
    advice: str | None = None,
    name: str = "X",
    *,
    in_each: bool = False,
) -> None:
    """Up to a fifth of the steps may be in sequences that are too short, unless there must be rows `in_each`."""
    lengths, shortest = inputs.lengths, int(np.argmin(inputs.lengths))
    is_short = lengths <= washout + horizon
    if is_short.any() and (in_each or 5 * lengths[is_short].sum() > lengths.sum()):
        causes = {name: value for name, value in (("washout", washout), ("horizon", horizon)) if value}
        settings = " with ".join(f"{name}={value}" for name, value in causes.items())
        which, other = (
            (name, "give more steps") if len(inputs) == 1 else (f"sequence {shortest} of {name}", "leave it out")
        )
        advice = advice or f"Lower {' or '.join(causes)}, or {other}"
        raise ValueError(f"{settings} leaves nothing to {purpose}: {which} has {lengths[shortest]} steps. {advice}.")
