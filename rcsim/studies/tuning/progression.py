"""One search as it goes: the points that were proposed, and the verdicts that have come back."""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from rcsim import checks
from rcsim.component import clone
from rcsim.estimators import Estimator
from rcsim.fixed import Fixed
from rcsim.studies.evaluation.fits import choosing_alpha
from rcsim.studies.tuning import spaces
from rcsim.studies.tuning.default_spaces import default_space
from rcsim.studies.tuning.journal import Journal
from rcsim.studies.tuning.sampling import Sampler, points_in
from rcsim.studies.tuning.spaces import Between, Point
from rcsim.studies.tuning.trials import Verdict


class Search:
    """Of a seeded model. `trials` is fewer than was asked for where the space has no more points."""

    def __init__(self, model: Estimator, space: Mapping[str, Any] | None, trials: int) -> None:
        self.space = default_space(model) if space is None else spaces.checked_space(model, space)
        self.model = choosing_alpha(model)
        if isinstance(model.precision, Fixed) and checks.is_auto(model.precision.centre):
            # A readout that is trained on the integer states does not mind where they start.
            self.model.set_params(precision__centre=True)
        self.points: list[Point] = []
        self.verdicts: list[Verdict] = []
        self._own = spaces.point_of(self.model, self.space)
        # A space of the user's is a limit, which the model's own settings may not pass.
        self._planned = [self._own] if self._own or space is None else []
        is_own_outside = bool(self.space) and self._planned == [{}]
        self.trials = int(min(trials, points_in(self.space) + is_own_outside))
        self._recorded: list[Verdict] = []
        self._outdated: set[int] = set()
        self._journal: tuple[Journal, str] | None = None
        self._sampler = Sampler(self.space, model.random_state)

    def keep_in(self, journal: Journal, keys: Sequence[str]) -> None:
        """Before the first proposal. The trials that the journal has are proposed again, and not run."""
        known = journal.trials(keys)[: self.trials]
        if not all(spaces.has_point(self.space, each.point) for each in known):
            raise ValueError("The journal has a trial outside its space, so it was changed by hand. Name a new file.")
        points, self._recorded = [each.point for each in known], [each.verdict for each in known]
        self._outdated = {number for number, each in enumerate(known) if not each.is_current}
        self._planned = points + [point for point in self._planned if point not in points]
        self._journal = journal, keys[0]

    def propose(self, count: int) -> tuple[list[Verdict], list[dict[str, Any]]]:
        """Up to `count` more trials: the verdicts of those that are known, and the settings of the rest."""
        first = len(self.points)
        for number in range(first, min(first + count, self.trials)):
            self.points.append(self._sampler.ask(self._planned[number] if number < len(self._planned) else None))
        known = self._recorded[first : len(self.points)]
        return known, [self._settings(point) for point in self.points[first + len(known) :]]

    def record(self, verdicts: Sequence[Verdict]) -> None:
        """Of the next trials, in the order of their proposal."""
        for number, verdict in enumerate(verdicts, len(self.verdicts)):
            self._sampler.tell(verdict.error)
            self.verdicts.append(verdict)
            if number >= len(self._recorded):
                self._note(number)

    def doubtful(self, count: int) -> dict[int, dict[str, Any]]:
        """The settings of those among the `count` best trials whose errors an earlier rcsim measured."""
        leaders = heapq.nsmallest(count, range(len(self.verdicts)), key=self._rank)
        return {number: self._settings(self.points[number]) for number in leaders if number in self._outdated}

    def revise(self, number: int, verdict: Verdict) -> None:
        self.verdicts[number] = verdict
        self._outdated.remove(number)
        self._note(number)

    def _note(self, number: int) -> None:
        if self._journal:
            self._journal[0].add(self._journal[1], number, self.points[number], self.verdicts[number])

    def _rank(self, number: int) -> tuple[bool, float]:
        return bool(self.verdicts[number].failure), self.verdicts[number].error

    @property
    def may_stop(self) -> bool:
        return len(self.verdicts) >= max(1, len(self._recorded))

    def best(self) -> tuple[Estimator, Verdict]:
        """Unfitted. A candidate that cannot be fitted is a bad trial, unless none can."""
        number = min(range(len(self.verdicts)), key=self._rank)
        if (verdict := self.verdicts[number]).failure:
            raise ValueError(verdict.failure + " Every trial of the search failed." * (len(self.verdicts) > 1))
        return clone(self.model, **self._settings(self.points[number])), verdict

    def table(self, objective: str) -> pd.DataFrame:
        own = {name: value for name, value in self.model.get_params().items() if name in self.space}
        table = pd.DataFrame(
            {"trial": number} | own | self._settings(point) | vars(verdict)
            for number, (point, verdict) in enumerate(zip(self.points, self.verdicts, strict=False))
        )[["trial", *self.space, "error", "alpha", "seconds", "failure"]]
        table["alpha"] = [math.nan if verdict.alpha is None else verdict.alpha for verdict in self.verdicts]
        logarithmic = [name for name, each in self.space.items() if isinstance(each, Between) and each.is_logarithmic]
        table.attrs = {"objective": objective, "logarithmic": logarithmic}
        return table

    def _settings(self, point: Point) -> dict[str, Any]:
        return {} if point == self._own else spaces.settings_at(self.space, point)
