"""Which point of a space to try next, as Optuna's Parzen estimator sees it."""

from __future__ import annotations

import math
from itertools import product
from typing import Any

import numpy as np

from rcsim.studies.spaces import Between, Point, Space


def require_optuna() -> Any:
    try:
        import optuna
    except ImportError:
        raise ValueError("A search needs Optuna. Install it with: pip install optuna") from None
    return optuna


class Sampler:
    """A point depends only on the seed and on what was asked and told before, so a search can be played again."""

    def __init__(self, space: Space, seed: int) -> None:
        self._optuna, self._seed = require_optuna(), seed
        self._distributions = {name: self._distribution(limits) for name, limits in space.items()}
        self._study = self._optuna.create_study(sampler=self._optuna.samplers.RandomSampler())
        self._asked: list[Any] = []

    def ask(self, given: Point | None) -> Point:
        """A new point, or else the `given` one. An empty one stands for settings outside the space."""
        if given == {}:
            self._asked.append(None)
            return given
        if given is None:
            self._study.sampler = self._parzen(
                int(np.random.default_rng([self._seed, len(self._asked)]).integers(2**32))
            )
        else:
            self._study.enqueue_trial(given)
        self._asked.append(self._study.ask(self._distributions))
        return dict(self._asked[-1].params)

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


def every_point(space: Space, most: int) -> list[Point] | None:
    """Of a space that has no more than `most`."""
    axes = []
    for limits in space.values():
        if isinstance(limits, Between) and not (limits.is_whole and limits.high - limits.low < most):
            return None
        axes.append(range(len(limits)) if isinstance(limits, list) else range(int(limits.low), int(limits.high) + 1))
    if math.prod(map(len, axes)) > most:
        return None
    return [dict(zip(space, values, strict=True)) for values in product(*axes)]
