"""A model with output feedback is trained on the teacher, but has to run on its own outputs."""

from __future__ import annotations

import warnings

import numpy as np

from rcsim import readouts, simulate
from rcsim.data.sequences import Sequences
from rcsim.network import Array, Network

_TRIAL_STEPS = 3000
# A generator that is merely out of phase with its target has an NMSE of 2.
_UNSTABLE = 3.0


def steadied(
    network: Network, solution: readouts.Solution, inputs: Sequences, targets: Array, washout: int, may_change: bool
) -> readouts.Solution:
    """Tries the loop on the training data and, if it `may_change`, takes a larger alpha that runs far better.

    Held-out folds cannot see this: a tiny alpha fits the teacher best, and amplifies the model's own errors.
    """
    longest = int(np.argmax(inputs.lengths))
    rows = np.arange(*inputs.bounds[longest : longest + 2])[: washout + _TRIAL_STEPS]
    variance = np.where(solution.spread > 0, solution.spread * network.output_scaling.scale, 1) ** 2

    def free_error(candidate: readouts.Solution) -> float:
        try:
            outputs = simulate.Stepper(network.with_readout(candidate.readout)).run(inputs.values[rows])
        except ValueError:  # It ran away.
            return np.inf
        with np.errstate(over="ignore"):
            return float((np.square(outputs - targets[rows])[washout:] / variance).mean())

    error = free_error(solution)
    if may_change:
        candidates = list(readouts.stiffer(solution, network.precision))
        errors = [free_error(candidate) for candidate in candidates]
        if min(errors, default=np.inf) < (error if error > _UNSTABLE else min(0.8 * error, 0.9)):
            solution, error = candidates[int(np.argmin(errors))], min(errors)
    if error > _UNSTABLE:
        warnings.warn(
            f"On its own outputs the model runs away from its training targets (NMSE {error:.3g}). "
            "Raise alpha or input_scaling, or lower feedback_scaling.",
            RuntimeWarning,
            stacklevel=4,
        )
    return solution
