"""A model with output feedback is trained on the teacher, but has to run on its own outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from rcsim import progress, readouts
from rcsim.data.sequences import Sequences
from rcsim.network import Array, Dense

_TRIAL_STEPS = 3000
# A generator that is merely out of phase with its target has an NMSE of 2.
_UNSTABLE = 3.0


def steadied(
    run_free: Callable[[Dense, Array], Array],
    scale: Array,
    solution: readouts.Solution,
    stiffer: Iterable[readouts.Solution],
    inputs: Sequences,
    targets: Array,
    washout: int,
) -> readouts.Solution:
    """Tries the loop on the training data and takes one of the `stiffer` solutions if that runs far better.

    Held-out folds cannot see this: a tiny alpha fits the teacher best, and amplifies the model's own errors.
    """
    longest = int(np.argmax(inputs.lengths))
    start = inputs.bounds[longest]
    rows = slice(start, start + min(inputs.lengths[longest], washout + _TRIAL_STEPS))
    spread = np.where(solution.spread > 0, solution.spread * scale, 1)

    def free_error(candidate: readouts.Solution) -> float:
        try:
            outputs = run_free(candidate.readout, inputs.values[rows])
        except ValueError:  # It ran away.
            return np.inf
        with np.errstate(over="ignore"):
            return float(np.square((outputs - targets[rows])[washout:] / spread).mean())

    error = free_error(solution)
    candidates = list(stiffer)
    errors = [free_error(candidate) for candidate in candidates]
    if min(errors, default=np.inf) < (error if error > _UNSTABLE else min(0.8 * error, 0.9)):
        solution, error = candidates[int(np.argmin(errors))], min(errors)
    # The folds saw only the teacher, so this is the error that a search must judge the loop by.
    solution = replace(solution, held_out=max(error, solution.held_out or 0))
    if error > _UNSTABLE:
        progress.warn(
            RuntimeWarning(
                f"On its own outputs the model runs away from its training targets (NMSE {error:.3g}). "
                "Raise alpha or input_scaling, or lower feedback_scaling."
            )
        )
    return solution
