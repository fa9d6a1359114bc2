"""Which point of a space to try next, as Optuna's Parzen estimator sees it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rcsim.studies.spaces import Between, Point, Space


def require_optuna() -> Any:
    try:
        import optuna
    except ImportError:
        raise ValueError("A search needs Optuna (in rcsim's extra tune). Run: pip install optuna") from None
    return optuna


class Sampler:
    """A point depends only on the seed and on what was asked and told before, so a search can be played again."""

    def __init__(self, space: Space, seed: int) -> None:
        self._optuna, self._seed = require_optuna(), seed
        self._distributions = {name: self._distribution(limits) for name, limits in space.items()}
        self._study = self._optuna.create_study(sampler=self._optuna.samplers.RandomSampler())
        self._asked: list[Any] = []
        self._axes = {name: axis for name, limits in space.items() if (axis := _axis(limits)) is not None}
        self._tried: set[frozenset[tuple[str, Any]]] = set()

    def ask(self, given: Point | None) -> Point:
        """A new point, or else the `given` one. An empty one stands for settings outside the space."""
        if given == {}:
            self._asked.append(None)
            return given
        random = np.random.default_rng([self._seed, len(self._asked)])
        if given is None:
            self._study.sampler = self._parzen(int(random.integers(2**32)))
        else:
            self._study.enqueue_trial(given)
        trial = self._study.ask(self._distributions)
        if given is None and len(self._axes) == len(self._distributions) and self._was_tried(trial.params):
            self._study.tell(trial, state=self._optuna.trial.TrialState.FAIL)
            return self.ask(self._untried(random))
        self._asked.append(trial)
        self._tried.add(frozenset(trial.params.items()))
        return dict(trial.params)

    def _was_tried(self, point: Point) -> bool:
        return frozenset(point.items()) in self._tried

    def _untried(self, random: np.random.Generator) -> Point:
        """A search has no more trials than its space has points, so there is one."""
        while True:
            point = {name: int(random.integers(axis.start, axis.stop)) for name, axis in self._axes.items()}
            if not self._was_tried(point):
                return point

    def tell(self, number: int, error: float) -> None:
        if self._asked[number] is not None:
            self._study.tell(self._asked[number], math.log(min(max(error, 1e-300), 1e300)))

    def _parzen(self, seed: int) -> Any:
        """Greedier than Optuna's defaults, which are for many more trials: the errors here have few valleys."""
        return self._optuna.samplers.TPESampler(
            seed=seed,
            multivariate=True,
            constant_liar=True,
            n_startup_trials=8,
            n_ei_candidates=100,
            gamma=lambda done: min(math.ceil(done / 10), 3),
        )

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
