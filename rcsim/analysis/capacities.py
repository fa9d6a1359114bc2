"""How well a linear readout recalls the input's past (Jaeger 2001), and polynomials of it (Dambre et al. 2012)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from rcsim import checks, progress
from rcsim.analysis import runs
from rcsim.network import Array, Scaling

_MOST_TERMS = 200_000
_VALUES_AT_ONCE = 2**23
_FEWEST_TEST_ROWS = 20
# The capacity that a system without memory may get from the input's own.
_MOST_OWN_MEMORY = 0.1


@dataclass(frozen=True)
class MemoryCapacity:
    """`by_delay[k - 1]` is r squared for u[n - k]. `chance` is what noise alone would add to the total."""

    by_delay: Array
    chance: float

    @property
    def total(self) -> float:
        return float(self.by_delay.sum())


@dataclass(frozen=True)
class ProcessingCapacity:
    """`by_term` has the capacities above `threshold`. A term lists the delay of each factor, such as (0, 2, 2)."""

    by_term: dict[runs.Term, float]
    by_degree: dict[int, float]
    threshold: float

    @property
    def total(self) -> float:
        return sum(self.by_degree.values())


def memory_capacity(
    states: Any, u: Any, *, max_delay: int = 30, washout: int | str = "auto", test: float = 0.3
) -> MemoryCapacity:
    """The sum over k = 1 ... max_delay of r squared between u[n - k] and its estimate from the states at n.

    The readouts are plain least squares, and r is taken on the last share `test` of the steps. The first `washout`
    steps are left out: by default a tenth, at most 200, and at least `max_delay`. `u` must be independent noise.
    """
    recall = _Recall(states, u, checks.integer("max_delay", max_delay), 1, washout, test)
    correlations = recall.correlations([(delay,) for delay in range(1, max_delay + 1)], 1)
    return MemoryCapacity(correlations**2, max_delay / recall.test_rows)


def processing_capacity(
    states: Any,
    u: Any,
    *,
    max_degree: int = 3,
    max_delay: int = 10,
    significance: float = 0.05,
    washout: int | str = "auto",
    test: float = 0.3,
) -> ProcessingCapacity:
    """As `memory_capacity`, for every product of orthogonal polynomials of u[n] ... u[n - max_delay].

    Each of the thousands of terms gets some r squared by chance. So one counts only above a threshold, which noise
    would pass in any of them with the probability `significance`.
    """
    degree, delay = checks.integer("max_degree", max_degree, 1, 20), checks.integer("max_delay", max_delay, 0)
    if (count := math.comb(delay + 1 + degree, degree) - 1) > _MOST_TERMS:
        raise ValueError(
            f"max_degree={degree} with max_delay={delay} gives {count:,} terms, over the limit of {_MOST_TERMS:,}. "
            "Lower either."
        )
    significance = checks.number("significance", significance, 0, 1, above=True)
    recall = _Recall(states, u, delay, degree, washout, test)
    chosen = list(runs.terms(delay, range(1, degree + 1), len(np.unique(recall.u)) - 1))
    least = max(0.0, -ndtri(significance / len(chosen))) / math.sqrt(recall.test_rows)
    found = zip(chosen, recall.correlations(chosen, degree).tolist(), strict=True)
    by_term = {term: r**2 for term, r in found if r > least}
    by_degree = {each: sum(c for term, c in by_term.items() if len(term) == each) for each in range(1, degree + 1)}
    return ProcessingCapacity(by_term, {each: float(total) for each, total in by_degree.items()}, float(least**2))


class _Recall:
    def __init__(self, states: Any, u: Any, max_delay: int, degree: int, washout: int | str, test: float) -> None:
        states, self.u = runs.run_of(states, u)
        self._first = runs.first_row(washout, len(states), max_delay)
        states = states[self._first :]
        self.test_rows = round(len(states) * checks.number("test", test, 0, 0.9, above=True))
        self._end = len(states) - self.test_rows
        if self._end <= states.shape[1] + 1 or self.test_rows < _FEWEST_TEST_ROWS:
            raise ValueError(
                f"{len(self.u)} steps are too few: after the first {self._first}, they leave {self._end} to fit "
                f"{states.shape[1]} states on, and {self.test_rows} to test. Give more steps, or a smaller max_delay."
            )
        _require_independent(self.u, max_delay, degree)
        scaled = Scaling.standardising(states[: self._end]).apply(states)
        left, sizes, right = np.linalg.svd(scaled[: self._end], full_matrices=False)
        kept = sizes > sizes[0] * np.finfo(float).eps * states.shape[1]
        self._fitted, self._tested = left[:, kept], scaled[self._end :] @ (right[kept].T / sizes[kept])

    def correlations(self, terms: list[runs.Term], degree: int) -> Array:
        basis, size, parts = runs.polynomials(self.u, degree), max(1, _VALUES_AT_ONCE // len(self.u)), []
        for start in range(0, len(terms), size):
            values = runs.values_of(terms[start : start + size], basis, self._first)
            known, wanted = (part - part.mean(axis=0) for part in np.split(values, [self._end]))
            estimates = self._tested @ (self._fitted.T @ known)
            estimates -= estimates.mean(axis=0)
            norms = np.linalg.norm(estimates, axis=0) * np.linalg.norm(wanted, axis=0)
            parts.append((estimates * wanted).sum(axis=0) / np.where(norms > 0, norms, 1))
            progress.report(min(start + size, len(terms)), len(terms))
        return np.concatenate(parts)


def _require_independent(u: Array, max_delay: int, degree: int) -> None:
    """By the capacity of a cubic in u[n] alone. It is taken of the ranks, on which an outlier has no weight."""
    _, places, counts = np.unique(u, return_inverse=True, return_counts=True)
    basis = runs.polynomials((np.cumsum(counts) - counts / 2)[places], 3)[1:]
    spectra, delays = np.fft.rfft(basis, 2 * len(u)), slice(1, max(1, max_delay) + 1)
    squares = (
        np.array([np.fft.irfft(now * then.conj())[delays] ** 2 for now in spectra for then in spectra[:degree]])
        / len(u) ** 2
    )
    own = squares.sum() - squares.size / len(u)
    if own > _MOST_OWN_MEMORY + 6 * math.sqrt(2 * squares.size) / len(u):
        raise ValueError(
            f"The input depends on its own past, most at the delay {1 + squares.sum(axis=0).argmax()}, so even a "
            f"system without memory would get a capacity of {own:.2g}. Drive the reservoir with independent random "
            "values. If each value is held for several rows, give one row for each."
        )
