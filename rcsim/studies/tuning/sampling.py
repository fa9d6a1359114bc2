"""Which point of a space to try next, as Optuna's Parzen estimator sees it."""

from __future__ import annotations

import logging
import math
from bisect import insort
from typing import Any

import numpy as np

from rcsim import toolchains
from rcsim.studies.tuning.spaces import Between, Point, Space

# Optuna looks near the best tenth of the trials that have a value. The errors here have few valleys, so three will do.
_BEST, _OTHERS = 3, 60
_STUDY = "rcsim's own study"


class Sampler:
    """A point depends only on the seed and on what was asked and told before, so a search can be played again."""

    def __init__(self, space: Space, seed: int) -> None:
        self._optuna, self._seed = toolchains.package("optuna", ValueError), seed
        logging.getLogger("optuna.storages._in_memory").addFilter(_is_about_another_study)
        self._distributions = {name: self._distribution(limits) for name, limits in space.items()}
        self._axes = {name: axis for name, limits in space.items() if (axis := _axis(limits)) is not None}
        self._asked: list[Point] = []
        self._tried: set[frozenset[tuple[str, Any]]] = set()
        # The logarithm of the error, and the number, of each trial within the space that has ended. The best is first.
        self._ranked: list[tuple[float, int]] = []
        self._told, self._shown = 0, 0
        self._study: Any = None

    def ask(self, given: Point | None) -> Point:
        """A new point, or else the `given` one. An empty one stands for settings outside the space."""
        point = self._new(np.random.default_rng([self._seed, len(self._asked)])) if given is None else given
        self._asked.append(point)
        self._tried.add(frozenset(point.items()))
        return point

    def tell(self, error: float) -> None:
        """Of the earliest point that has none yet."""
        if self._asked[self._told]:
            insort(self._ranked, (math.log(min(max(error, 1e-300), 1e300)), self._told))
        self._told, self._study = self._told + 1, None

    def _new(self, random: np.random.Generator) -> Point:
        if self._study is None:
            self._study, self._shown = self._summary(), self._told
        self._study.add_trials(self._trial(point) for point in self._asked[self._shown :] if point)
        self._study.sampler = self._optuna.samplers.TPESampler(
            seed=int(random.integers(2**32)),
            multivariate=True,
            constant_liar=True,
            n_startup_trials=8,
            n_ei_candidates=100,
        )
        trial = self._study.ask(self._distributions)
        self._study.tell(trial, state=self._optuna.trial.TrialState.FAIL)
        point, self._shown = dict(trial.params), len(self._asked)
        # A search has no more trials than its space has points, so one is left.
        while len(self._axes) == len(self._distributions) and frozenset(point.items()) in self._tried:
            point = {name: int(random.integers(axis.start, axis.stop)) for name, axis in self._axes.items()}
        return point

    def _summary(self) -> Any:
        """The best trials and a sample of the others, so that the last point costs what an early one does."""
        others = range(_BEST, len(self._ranked))
        random = np.random.default_rng([self._seed, self._told, 1])
        places = _BEST + random.choice(len(others), min(len(others), _OTHERS), replace=False)
        study = self._optuna.create_study(study_name=_STUDY, sampler=self._optuna.samplers.RandomSampler())
        chosen = [*self._ranked[:_BEST], *(self._ranked[each] for each in places)]
        values = {number: value if place < 10 * _BEST else None for place, (value, number) in enumerate(chosen)}
        # In their order, since Optuna gives the later ones more weight.
        study.add_trials(self._trial(self._asked[number], values[number]) for number in sorted(values))
        return study

    def _trial(self, point: Point, value: float | None = None) -> Any:
        """Without a value, it counts as one that is under way, which the estimator keeps away from."""
        trials = self._optuna.trial
        state = trials.TrialState.RUNNING if value is None else trials.TrialState.COMPLETE
        return trials.create_trial(state=state, value=value, params=point, distributions=self._distributions)

    def _distribution(self, limits: Between | list[Any]) -> Any:
        kinds = self._optuna.distributions
        if isinstance(limits, list):
            return kinds.CategoricalDistribution(range(len(limits)))
        if limits.is_whole:
            return kinds.IntDistribution(limits.low, limits.high, log=limits.is_logarithmic)
        return kinds.FloatDistribution(limits.low, limits.high + limits.beyond, log=limits.is_logarithmic)


def points_in(space: Space) -> float:
    """Infinity, unless every setting is a choice or a whole number."""
    return math.prod(math.inf if axis is None else axis.stop - axis.start for axis in map(_axis, space.values()))


def _axis(limits: Between | list[Any]) -> range | None:
    if isinstance(limits, list):
        return range(len(limits))
    return range(int(limits.low), int(limits.high) + 1) if limits.is_whole else None


def _is_about_another_study(record: logging.LogRecord) -> bool:
    return _STUDY not in record.getMessage()
