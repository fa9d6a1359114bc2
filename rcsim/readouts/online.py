"""Readouts that take the rows one by one, in the order given, and go on doing so in a stream."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from rcsim import checks, progress
from rcsim.network import Array
from rcsim.readouts.folds import FOLDS
from rcsim.readouts.learner import Learner
from rcsim.readouts.readout import Problem, Readout, Solution, Tally, other_readout
from rcsim.readouts.ridge import Ridge
from rcsim.readouts.rounding import Grid, on_grid
from rcsim.readouts.sums import LEFT_OUT, Batch, Grams
from rcsim.readouts.validation import rounding_tolerance

# The features that are copied at a time.
_PIECE_VALUES = 2**19

ONLINE_SOLVERS = ("rls", "lms", "bpdc")


class Online(Readout):
    """Its held-out error is that on each fifth of the rows but the first, by the weights learnt before that fifth."""

    shuffle = False

    @abstractmethod
    def _learner(self, problem: Problem, before: Learner | None) -> Learner:
        """One that has learnt nothing yet, with the settings to go on from `before`."""

    @property
    def _forgets(self) -> bool:
        return True

    @property
    def trains_in_pieces(self) -> bool:
        return True

    def solve(self, problem: Problem) -> Solution:
        solution = self.update(None, problem)
        assert solution is not None
        return solution

    def update(self, before: Solution | None, problem: Problem) -> Solution | None:
        if before is not None and before.solver != self.name.lower():
            raise other_readout(self.name)
        if not problem.rows:
            list(problem.batches())  # The state must still run through the washout.
            return before
        earlier = before.learner if before else None
        fresh = self._learner(problem, earlier)
        learner = fresh if earlier is None else replace(earlier.copy(), settings=fresh.settings)
        zeros = np.zeros(problem.outputs)
        tally = (before and before.tally) or Tally(0, zeros, zeros, 0, zeros)
        sums = (before and before.sums) or Grams(False, {})
        fifth, frozen, changes, latest = -(-problem.rows // FOLDS), None, 0, -1
        for done, features, targets in _pieces(problem.batches(), fifth, max(1, _PIECE_VALUES // problem.width)):
            if done % fifth == 0 and tally.rows:
                frozen = learner.readout()
            learner.learn(features, targets)
            errors = None if frozen is None else features @ frozen.weights.T + frozen.bias - targets
            tally = _counted(tally, targets, errors)
            if isinstance(problem.precision, Grid):
                sums = sums.added([Batch([features], targets, np.zeros(len(targets), np.int8))])
            classes = targets.argmax(axis=1)
            changes, latest = changes + len(np.flatnonzero(np.diff(classes, prepend=latest))), classes[-1]
        if problem.classes and self._forgets and before is None and 1 < changes <= problem.outputs < fifth:
            progress.warn(
                UserWarning(
                    f"The rows are sorted by class, and {self.name} favours the latest. Shuffle them, or use Ridge."
                )
            )

        spread, readout = np.sqrt(tally.scatter / tally.rows), learner.readout()
        error = float(np.mean(tally.misses / np.where(spread > 0, spread, 1) ** 2)) / max(tally.tested, 1)
        alpha, residual, unrounded = float(learner.settings[0]) if len(learner.factor) else None, error, None
        if isinstance(problem.precision, Grid):
            exact, readout = readout, on_grid(readout, sums.as_grams(), alpha or 0.0, problem.precision)
            unrounded, residual = sums.nmse(exact), sums.nmse(readout)
        kept, held_out = sums if sums.parts else None, error if tally.tested else None
        tolerance = float(rounding_tolerance(error))
        return Solution(
            readout, alpha, self.name.lower(), spread, tolerance, kept, held_out, residual, unrounded, learner, tally
        )


class RLS(Online):
    """Recursive least squares: after row n it minimises sum_i forgetting^(n-i) |w h_i + c - y_i|^2 + alpha |w|^2.

    Without forgetting that is `Ridge`. It updates a triangular factor by rotations, and never a covariance matrix, so
    rounding errors do not build up.

    Parameters
    ----------
    alpha : the penalty, above 0; or "auto" for the one that `Ridge` chooses on the first rows that it is given.
    forgetting : in (0, 1]. About 1 / (1 - forgetting) rows are remembered. Each weight's penalty then stays between
        alpha / 2 and alpha, so inputs that stop varying do no harm.
    """

    chooses_alpha = True

    def __init__(self, alpha: float | str = "auto", *, forgetting: float = 1.0) -> None:
        self.alpha = alpha
        self.forgetting = forgetting

    @property
    def _forgets(self) -> bool:
        return self.forgetting < 1

    def check(self) -> None:
        if not checks.is_auto(self.alpha):
            checks.number("alpha", self.alpha, 0, above=True, also="'auto'")
        checks.number("forgetting", self.forgetting, 0, 1, above=True)

    def _learner(self, problem: Problem, before: Learner | None) -> Learner:
        checks.require_memory(
            8 * 3 * (problem.width + 1) * (problem.width + 1 + problem.outputs),
            f"RLS on {problem.width:,} columns",
            'Use LMS, Ridge(solver="cg") or a narrower layer.',
        )
        if not checks.is_auto(self.alpha):
            alpha = float(self.alpha)
        else:
            alpha = (Ridge().solve(problem).alpha or 1.0) if before is None else before.settings[0]
        if before is not None and alpha != before.settings[0]:
            raise ValueError(f"RLS began with alpha={before.settings[0]:g}, which cannot change on the way. Call fit.")
        return Learner.least_squares(problem.width, problem.outputs, alpha, float(self.forgetting))


class LMS(Online):
    """Normalised least mean squares: with z = [1, h], each row adds rate (y - w z) z / |z|^2 to w.

    Parameters
    ----------
    rate : in (0, 2). At 1 the latest row is fitted exactly; a lower rate averages over more noise.
    """

    def __init__(self, rate: float = 0.1) -> None:
        self.rate = rate

    def check(self) -> None:
        _require_rate(self.rate)

    def _learner(self, problem: Problem, before: Learner | None) -> Learner:
        return Learner.gradient(problem.width, problem.outputs, self.rate, 1.0, 0.0)


class BPDC(Online):
    """Backpropagation-decorrelation (Steil 2004), for linear output units with no weights among themselves.

    An output is a leaky unit, o[n] = (1 - dt) o[n-1] + dt w g[n], whose drive g[n] = (z[n] - (1 - dt) z[n-1]) / dt
    makes it w z[n] for fixed weights, with z = [1, h]. With its error e = o - y, each row adds to w

        rate / dt * g[n] / (|g[n]|^2 + epsilon) * ((1 - dt) e[n-1] - e[n])

    Parameters
    ----------
    rate : in (0, 2).
    time_step : dt, in (0, 1]. At 1 no error is carried from step to step, which leaves `LMS`.
    epsilon : added to the squared norm.
    """

    def __init__(self, rate: float = 0.1, *, time_step: float = 0.5, epsilon: float = 0.002) -> None:
        self.rate = rate
        self.time_step = time_step
        self.epsilon = epsilon

    def check(self) -> None:
        _require_rate(self.rate)
        checks.number("time_step", self.time_step, 1e-6, 1)
        checks.number("epsilon", self.epsilon, 0)

    def _learner(self, problem: Problem, before: Learner | None) -> Learner:
        return Learner.gradient(problem.width, problem.outputs, self.rate, self.time_step, self.epsilon)


def _require_rate(rate: float) -> None:
    if checks.number("rate", rate, 0, above=True) >= 2:
        raise ValueError(f"rate={rate!r} is not allowed: from 2 on, a step leaves a larger error than it found.")


def _pieces(batches: Iterable[Batch], fifth: int, longest: int) -> Iterator[tuple[int, Array, Array]]:
    """The rows before each piece, its features and its targets. No piece spans two fifths."""
    done = 0
    for batch in batches:
        used = np.flatnonzero(batch.folds != LEFT_OUT)
        while len(used):
            rows, used = np.split(used, [min(longest, fifth - done % fifth)])
            yield done, np.hstack([signal[rows] for signal in batch.features]), batch.targets[rows]
            done += len(rows)


def _counted(tally: Tally, targets: Array, errors: Array | None) -> Tally:
    rows, shift = tally.rows + len(targets), targets.mean(axis=0) - tally.mean
    scatter = tally.scatter + len(targets) * ((targets - targets[0]).var(axis=0) + shift**2 * tally.rows / rows)
    tally = replace(tally, rows=rows, mean=tally.mean + shift * (len(targets) / rows), scatter=scatter)
    if errors is None:
        return tally
    return replace(tally, tested=tally.tested + len(errors), misses=tally.misses + np.square(errors).sum(axis=0))
