"""The steps at the start of each sequence that are left out, and whether any others are left."""

from __future__ import annotations

import numpy as np

from rcsim import progress
from rcsim.data.sequences import Sequences
from rcsim.network import Array

_LONGEST_WASHOUT = 200


def automatic_washout(lengths: Array) -> int:
    washout, usual = (min(int(length) // 10, _LONGEST_WASHOUT) for length in (lengths.min(), np.median(lengths)))
    if washout < usual // 5:
        message = (
            f"Sequence {np.argmin(lengths)} has only {lengths.min()} steps, which cuts the washout of every sequence "
            f"from {usual} to {washout}. Leaving it out may give a far better model."
        )
        progress.warn(UserWarning(message))
    return washout


def require_rows(
    inputs: Sequences, washout: int, horizon: int, purpose: str = "train on", advice: str | None = None, name: str = "X"
) -> None:
    shortest = int(np.argmin(inputs.lengths))
    if inputs.lengths[shortest] <= washout + horizon:
        causes = {name: value for name, value in (("washout", washout), ("horizon", horizon)) if value}
        settings = " with ".join(f"{name}={value}" for name, value in causes.items())
        which, other = (
            (name, "give more steps") if len(inputs) == 1 else (f"sequence {shortest} of {name}", "leave it out")
        )
        advice = advice or f"Lower {' or '.join(causes)}, or {other}"
        raise ValueError(
            f"{settings} leaves nothing to {purpose}: {which} has {inputs.lengths[shortest]} steps. {advice}."
        )
