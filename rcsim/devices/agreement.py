"""Whether a device still answers as in a recording, within the noise that shows when it is asked twice."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import fdtri

from rcsim.network import Array

STEPS = 50
# A difference that passes without any noise, as a share of the outputs' spread: over all of them, and in any one.
_OF_ALL, _OF_ONE = 0.03, 0.1
# That noise alone gets a device refused.
_CHANCE = 1e-6
# For each this many steps, the worst is left out, since it may be a glitch.
_GLITCH = 25


def stretch(inputs: Array, history: int | None) -> tuple[slice, slice]:
    """The steps of a run to play, and those to compare: where the input moves, and the start is forgotten."""
    lead = STEPS if history is None else int(history)
    first = max(lead, int(np.argmax((inputs != inputs[0]).any(axis=1))))
    first = min(first, max(len(inputs) - STEPS, len(inputs) // 2))
    end = min(first + STEPS, len(inputs))
    return slice(0 if history is None else max(0, first - lead), end), slice(first, end)


def difference(recorded: Array, measure: Callable[[], Array], whole_run: Array) -> str:
    """In words, or nothing if they agree. The device is measured a second time only if its noise must be known."""
    first = measure()
    spread = np.maximum(*((each - each[0]).std(axis=0) for each in (whole_run[len(whole_run) // 10 :], first)))
    # An output that never moved is judged beside the others, or else by its size.
    spread = np.where(spread > 0, spread, spread.max() or np.abs([recorded, first]).max() or 1)
    misses = _power((first - recorded) / spread)
    if misses.mean() <= _OF_ALL**2 and misses.max() <= _OF_ONE**2:
        return ""
    second = measure()
    # Noise alone gives these two the same variance.
    scatter = (first - second) / spread * 0.75**0.5
    misses, noise = _power(((first + second) / 2 - recorded) / spread), _power(scatter)
    steps, outputs = _independent(scatter)
    # The noise of a real device is not steady, so a factor of 2 always passes.
    of_all, of_one = (max(2, fdtri(n, n, 1 - _CHANCE)) for n in (steps * outputs, steps))
    if misses.mean() > _OF_ALL**2 + of_all * noise.mean():
        subject, miss, usual = "the outputs differ", misses.mean(), noise.mean()
    elif (excess := misses - _OF_ONE**2 - of_one * np.maximum(noise, noise.mean())).max() > 0:
        worst = int(np.argmax(excess))
        subject, miss, usual = f"output {worst} differs", misses[worst], noise[worst]
    else:
        return ""
    return f"{subject} by {miss**0.5:.0%} of the spread, where noise explains {usual**0.5:.0%}"


def _power(differences: Array) -> Array:
    return np.sort(differences**2, axis=0)[: len(differences) - len(differences) // _GLITCH].mean(axis=0)


def _independent(noise: Array) -> tuple[float, float]:
    """How many steps and outputs it is worth. Slow noise, and noise that the outputs share, count for fewer."""
    if not (total := np.square(noise).sum()):
        return len(noise), 1
    kept = ((noise[1:] * noise[:-1]).sum() / total) ** 2
    steps = max(1, len(noise) * (1 - kept) / (1 + kept))
    return steps, total**2 / np.square(noise @ noise.T).sum()
